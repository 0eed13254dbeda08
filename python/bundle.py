"""Installs the extension into the wheel, with its shared libraries and their licences.

Usage: bundle.py EXTENSION PACKAGE_FOLDER
"""

import importlib.metadata
import re
import shutil
import subprocess
import sys
from pathlib import Path

# Every Linux has these, and a second copy of one would break the process.
SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so")
# Debian's packages of the libraries that are compiled in from their headers.
HEADER_PACKAGES = ["libcli11-dev", "nlohmann-json3-dev"]


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def needed_libraries(extension: Path) -> dict[str, Path]:
    found = re.findall(r"^\s*(\S+) => (/.*) \(0x", run("ldd", extension), re.MULTILINE)
    return {name: Path(path).resolve() for name, path in found if not SYSTEM.search(name)}


def private(name: str) -> str:
    """The loader tells libraries apart by name alone, and the process may have other versions."""
    return "libheadrace-" + name.removeprefix("lib")


def install(source: Path, target: Path, names: list[str], search_path: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
    renames = [word for name in names for word in ("--replace-needed", name, private(name))]
    run("patchelf", *renames, "--set-soname", target.name, target)
    run("patchelf", "--force-rpath", "--set-rpath", search_path, target)


def copy_debian_licences(libraries: list[Path], folder: Path) -> None:
    owners = [
        subprocess.run(["dpkg-query", "-S", f"*/{path.name}"], capture_output=True, text=True)
        for path in libraries
    ]
    packages = [owner.stdout.partition(":")[0] for owner in owners if owner.returncode == 0]
    for package in packages + HEADER_PACKAGES:
        source = Path("/usr/share/doc", package, "copyright")
        if not source.exists():
            continue
        version = run("dpkg-query", "-W", "-f=${Version}\n", package).split()[0]
        shutil.copy(source, folder / f"{package}_{version.replace(':', '.')}.txt")
    lesser_gpl = Path("/usr/share/common-licenses/LGPL-2.1")
    if lesser_gpl.exists():
        shutil.copy(lesser_gpl, folder)


def copy_licences(libraries: list[Path], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("NOTICE"), folder)
    for file in importlib.metadata.files("nanobind") or []:
        if file.name == "LICENSE":
            (folder / "nanobind.txt").write_text(file.read_text())
        elif file.name == "robin_map.h":  # Its licence is its first comment.
            (folder / "robin-map.txt").write_text(file.read_text().partition("*/")[0])
    if shutil.which("dpkg-query"):
        copy_debian_licences(libraries, folder)


def main() -> None:
    extension, package = map(Path, sys.argv[1:])
    libraries = needed_libraries(extension)
    install(extension, package / extension.name, list(libraries), "$ORIGIN/lib")
    for name, path in libraries.items():
        install(path, package / "lib" / private(name), list(libraries), "$ORIGIN")
    copy_licences(list(libraries.values()), package / "licenses")


if __name__ == "__main__":
    main()
