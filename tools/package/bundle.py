"""Makes an installation that the pinned toolchain built independent of that toolchain.

Usage: bundle.py TOOLCHAIN PINS INSTALLATION

The libraries that it needs, but for glibc, are copied to lib/polaris/bundled. They and all their symbols get a private
prefix, so that they can share a process with any other copy: a user's gRPC, or the libstdc++ of XRT or of a kernel.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from conda_packages import Package, installed_packages, licence_folder

FOLDER = "lib/polaris/bundled"
GLIBC = re.compile(r"(ld-linux-x86-64|lib(c|dl|m|pthread|resolv|rt|util))\.so\.\d+")
# Exceptions pass between our code and other people's, so a process must have just one unwinder.
UNWINDER = "libgcc_s.so.1"
# These have no library to copy, but their code is in our programs.
COMPILED_IN = ["nlohmann_json", "opencl-headers"]


class Bundler:
    def __init__(self, toolchain: Path, installation: Path) -> None:
        self.toolchain = toolchain
        self.installation = installation
        self.folder = installation / FOLDER

    def run(self, tool: str, *arguments: str | Path) -> str:
        return subprocess.check_output([self.toolchain / "bin" / tool, *arguments], text=True)

    def needs(self, file: Path) -> list[str]:
        return [name for name in self.run("patchelf", "--print-needed", file).split() if not GLIBC.fullmatch(name)]

    def defines(self, file: Path) -> set[str]:
        lines = self.run("nm", "--dynamic", "--defined-only", "--without-symbol-versions", file).splitlines()
        # Those of type A are the names of versions.
        return {name for _, kind, name in map(str.split, lines) if kind != "A"}

    def copy_libraries(self, own: list[Path]) -> dict[str, Path]:
        """Returns the copies, by their former names."""
        self.folder.mkdir(parents=True)
        copies: dict[str, Path] = {}
        wanted = {name for file in own for name in self.needs(file)} - {file.name for file in own}
        while wanted:
            name = wanted.pop()
            copies[name] = self.folder / (name if name == UNWINDER else "libpolaris-" + name.removeprefix("lib"))
            copies[name].write_bytes(self.relocated(name))
            wanted |= set(self.needs(copies[name])) - copies.keys()
        return copies

    def relocated(self, name: str) -> bytes:
        """A library, with the paths in it leading to the machine's files, such as /etc/ssl/openssl.cnf."""
        old = os.fsencode(self.toolchain)
        new = b"/etc" if name.startswith("libcrypto.") else b"/usr"
        return re.sub(
            re.escape(old) + rb"[^\0]*",
            lambda path: path[0].replace(old, new).ljust(len(path[0]), b"\0"),
            (self.toolchain / "lib" / name).read_bytes(),
        )

    def make_private(self, file: Path, copies: dict[str, Path], renames: Path) -> None:
        self.run("strip", "--strip-unneeded", file)
        needs = self.needs(file)
        folders = [self.folder] + [self.installation / "lib" for name in needs if name not in copies]
        run_path = ":".join("$ORIGIN/" + os.path.relpath(folder, file.parent) for folder in folders)
        # This also overwrites the toolchain's.
        self.run("patchelf", "--set-rpath", run_path, file)
        if file.name == UNWINDER:
            return
        changes = [word for name in needs if name in copies for word in ["--replace-needed", name, copies[name].name]]
        if file in copies.values():
            changes += ["--set-soname", file.name]
        if changes:
            self.run("patchelf", *changes, file)
            self.run("patchelf", "--rename-dynamic-symbols", renames, file)

    def bundle(self) -> list[str]:
        """Returns the former names of the libraries."""
        own = [path for path in sorted(self.installation.rglob("*")) if is_elf(path)]
        copies = self.copy_libraries(own)
        symbols = {symbol for name, copy in copies.items() if name != UNWINDER for symbol in self.defines(copy)}
        # Some libraries have stand-ins for functions of glibc, whose users must go on finding glibc's.
        for library in (self.toolchain / "x86_64-conda-linux-gnu/sysroot/lib64").iterdir():
            if GLIBC.fullmatch(library.name):
                symbols -= self.defines(library)
        symbols -= self.defines(copies[UNWINDER])
        with tempfile.NamedTemporaryFile("w") as renames, ThreadPoolExecutor(os.cpu_count()) as pool:
            renames.writelines(f"{symbol} polaris.{symbol}\n" for symbol in sorted(symbols))
            renames.flush()
            list(pool.map(lambda file: self.make_private(file, copies, Path(renames.name)), own + [*copies.values()]))
        return sorted(copies)


def is_elf(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and path.read_bytes().startswith(b"\x7fELF")


def packages_of(libraries: list[str], toolchain: Path) -> list[Package]:
    files = {str((toolchain / "lib" / name).resolve().relative_to(toolchain.resolve())) for name in libraries}
    return [each for each in installed_packages(toolchain) if each.name in COMPILED_IN or files & set(each.files)]


def write_licences(packages: list[Package], toolchain: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    lines = [
        "# Bundled software",
        "",
        f"These packages of conda-forge are in `{FOLDER}`, or are headers compiled into the programs.",
        "Only the names of their files and symbols, and the paths built into them, were changed.",
        "Each one's licence is in `share/doc/polaris/bundled/NAME`, and its recipe in conda-forge names its source.",
        "",
        "| Package | Version | Build | Licence |",
        "|---|---|---|---|",
    ]
    for package in packages:
        shutil.copytree(licence_folder(toolchain, package), folder / package.name)
        lines.append(f"| {package.name} | {package.version} | {package.build} | {package.licence} |")
    (folder / "README.md").write_text("\n".join(lines) + "\n")


def main() -> None:
    toolchain, pins, installation = map(Path, sys.argv[1:])
    packages = packages_of(Bundler(toolchain, installation).bundle(), toolchain)
    pinned = pins.read_text().splitlines()
    unpinned = [pin for package in packages if (pin := f"{package.name}={package.version}") not in pinned]
    if unpinned:
        sys.exit(f"{pins} must name all that is bundled; add {' and '.join(unpinned)}")
    write_licences(packages, toolchain, installation / "share/doc/polaris/bundled")


if __name__ == "__main__":
    main()
