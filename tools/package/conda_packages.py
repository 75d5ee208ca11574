"""What an environment of conda packages records about them.

As a program, with the environment's folder as its argument, it copies their licences into that folder.
"""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    build: str
    licence: str
    files: tuple[str, ...]
    # Where the installer unpacked it.
    cache: Path


def installed_packages(root: Path) -> list[Package]:
    records = [json.loads(path.read_text()) for path in sorted(root.glob("conda-meta/*.json"))]
    return [
        Package(
            name=record["name"],
            version=record["version"],
            build=record["build"],
            licence=record.get("license", ""),
            files=tuple(record["files"]),
            cache=Path(record["extracted_package_dir"]),
        )
        for record in records
    ]


def licence_folder(root: Path, package: Package) -> Path:
    return root / "licences" / package.name


def keep_licences(root: Path) -> None:
    for package in installed_packages(root):
        for source in [package.cache / "info/licenses", package.cache / "share/licenses"]:
            if source.is_dir():
                shutil.copytree(source, licence_folder(root, package), dirs_exist_ok=True)


if __name__ == "__main__":
    keep_licences(Path(sys.argv[1]))
