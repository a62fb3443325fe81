"""Lets an engine find this build of flashstore, without installing it."""

import os
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PRIVATE = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


def declare_plug_in(folder: Path) -> None:
    """Gives a folder of the Python path the entry points that installing the package would."""
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    record = folder / "flashstore-0.dist-info"
    record.mkdir(parents=True, exist_ok=True)
    (record / "METADATA").write_text("Name: flashstore\nVersion: 0\n")
    lines = (f"[{group}]\nflashstore = {each['flashstore']}\n" for group, each in groups.items())
    (record / "entry_points.txt").write_text("".join(lines))


def environment_with_plug_in(folder: Path) -> dict[str, str]:
    """That of a process in which an engine finds flashstore. It writes to `folder`."""
    declare_plug_in(folder / "site")
    build = Path(os.environ.get("FLASHSTORE_BUILD", ROOT / "build")).resolve()
    path = [str(folder / "site"), str(build / "python"), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | PRIVATE | {"PYTHONPATH": os.pathsep.join(filter(None, path))}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return environment
