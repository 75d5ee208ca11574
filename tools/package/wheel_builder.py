"""Makes the Python wheel from the package's tarball. It is also the build back end of pyproject.toml.

Usage: wheel_builder.py TARBALL FOLDER
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import stat
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).absolute().parent.parent.parent
# What only C and C++ programs need.
LEFT_OUT = ("include/", "lib/cmake/", "lib/pkgconfig/")

METADATA = """\
Metadata-Version: 2.1
Name: polarisd
Version: {version}
Summary: Xilinx Alveo cards, local, remote or emulated, from NumPy
Requires-Python: >=3.9
Requires-Dist: numpy>=1.19
"""
WHEEL = """\
Wheel-Version: 1.0
Generator: polarisd
Root-Is-Purelib: false
Tag: {tag}
"""
ENTRY_POINTS = """\
[console_scripts]
polarisctl = polarisd._programs:become_polarisctl
polarisd = polarisd._programs:become_polarisd

[pytest11]
polarisd = polarisd.pytest_plugin
"""
BUILD = """
source tools/toolchain.sh
use_toolchain
# pip's copy of the project is about to go, and what Bazel has built for it would stay for good.
if [[ -e bazel-out ]]; then trap 'bazel shutdown' EXIT; else trap 'bazel clean --expunge' EXIT; fi
bazel build --symlink_prefix=/ //:dist
cp "$(bazel info bazel-bin)/polaris.tar.gz" "$1"
"""


def read_tarball(tarball: Path) -> dict[str, tuple[bytes, int]]:
    """Each file's content and mode."""
    with tarfile.open(tarball) as archive:
        files = {member: archive.extractfile(member) for member in archive if member.isfile()}
        return {member.name: (file.read(), member.mode) for member, file in files.items() if file}


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def write_wheel(tarball: Path, folder: Path) -> str:
    """Returns the wheel's name."""
    package = read_tarball(tarball)
    (version,) = re.findall(r"^Version: (.*)", package["lib/pkgconfig/polaris.pc"][0].decode(), re.MULTILINE)
    is_portable = any(name.startswith("lib/polaris/bundled/") for name in package)
    tag = "py3-none-" + ("manylinux_2_28_x86_64" if is_portable else "linux_x86_64")

    files = {f"polarisd/_prefix/{name}": file for name, file in package.items() if not name.startswith(LEFT_OUT)}
    for path in sorted((ROOT / "python/polarisd").rglob("*")):
        if path.suffix in (".py", ".typed"):
            files[path.relative_to(ROOT / "python").as_posix()] = (path.read_bytes(), 0o644)
    information = f"polarisd-{version}.dist-info/"
    for name, text in (("METADATA", METADATA), ("WHEEL", WHEEL), ("entry_points.txt", ENTRY_POINTS)):
        files[information + name] = (text.format(version=version, tag=tag).encode(), 0o644)
    record = "".join(record_line(name, content) for name, (content, _) in files.items())
    files[information + "RECORD"] = (f"{record}{information}RECORD,,\n".encode(), 0o644)

    wheel = f"polarisd-{version}-{tag}.whl"
    with zipfile.ZipFile(folder / wheel, "w") as archive:
        for name, (content, mode) in files.items():
            entry = zipfile.ZipInfo(name, date_time=(2026, 1, 1, 0, 0, 0))
            entry.external_attr = (stat.S_IFREG | mode) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    # Debian's gRPC cannot share a process with conda's.
    if (Path(sys.base_prefix) / "conda-meta").is_dir():
        os.environ.setdefault("POLARIS_TOOLCHAIN", "pinned")
    with tempfile.TemporaryDirectory() as folder:
        tarball = Path(folder) / "polaris.tar.gz"
        subprocess.run(["bash", "-ec", BUILD, "build", tarball], cwd=ROOT, check=True)
        return write_wheel(tarball, Path(wheel_directory))


if __name__ == "__main__":
    print(write_wheel(*map(Path, sys.argv[1:])))
