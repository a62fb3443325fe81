"""Usage: finish_wheel.py ENVIRONMENT UNPACKED_WHEEL

Adds the licences of the libraries that auditwheel took from a conda environment, and makes those
libraries forget that environment.
"""

import json
import re
import shutil
import sys
from pathlib import Path
from typing import Any

NOTICE = """\
The libraries in flashstore.libs are conda-forge's builds of the packages below, with only their
names and search paths changed. Each is a file of its own, which you may replace. The folders here
hold each package's licence, and the recipe that names its source and holds its patches.
libpsl includes the Public Suffix List (https://publicsuffix.org), which is under the MPL-2.0.

"""


def package_of(library: Path, packages: list[Any]) -> Any:
    # auditwheel adds a hash to each name, and scripts/wheel a word to expat's.
    stem = re.sub(r"(-flashstore)?-[0-9a-f]{8}\.so.*", "", library.name)
    for package in packages:
        if any(file.startswith(f"lib/{stem}.so.") for file in package["files"]):
            return package
    sys.exit(f"{library.name} is not from the environment, so its licence is unknown")


def add_licences(environment: Path, wheel: Path) -> None:
    packages = [json.loads(file.read_text()) for file in environment.glob("conda-meta/*.json")]
    (metadata,) = wheel.glob("*.dist-info")
    folder = metadata / "licenses/bundled"
    lines = []
    for library in sorted(wheel.glob("flashstore.libs/*")):
        package = package_of(library, packages)
        name, info = package["name"], Path(package["extracted_package_dir"], "info")
        if not (info / "licenses").is_dir():
            sys.exit(f"{info} has no licence of {name}: delete {environment}, and try again")
        shutil.copytree(info / "licenses", folder / name, dirs_exist_ok=True)
        shutil.copytree(info / "recipe", folder / name / "recipe", dirs_exist_ok=True)
        lines.append(f"{library.name}: {name} {package['version']}, {package['license']}\n")
    (folder / "README").write_text(NOTICE + "".join(lines))


def forget(environment: Path, wheel: Path) -> None:
    """OpenSSL and Kerberos would load settings and plug-ins from the environment's path, which on
    a user's machine may belong to anybody."""
    old = bytes(environment)
    new = b"/nonexistent".ljust(len(old), b"/")
    for file in wheel.rglob("*"):
        if file.is_file() and (content := file.read_bytes()).startswith(b"\x7fELF"):
            file.write_bytes(content.replace(old, new))


if __name__ == "__main__":
    environment, wheel = map(Path, sys.argv[1:])
    add_licences(environment, wheel)
    forget(environment, wheel)
