import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.register_assert_rewrite("program")

from program import run  # noqa: E402
from trees import PAGE, make, noise  # noqa: E402


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Each test works in an empty folder, with an authority of its own beside it."""
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("FLASHSTORE_AUTHORITY", str(tmp_path / "authority"))
    monkeypatch.setenv("TERM", "xterm")
    yield folder
    subprocess.run(["chmod", "-R", "u+rwX", tmp_path], check=True)
    subprocess.run(["rm", "-rf", tmp_path], check=True)


@pytest.fixture
def store(scratch):
    run("init", "store")
    return scratch / "store"


@pytest.fixture
def model(store):
    """A folder that has been saved as model@1."""
    entries = {"weights": noise(40 * PAGE + 17), "config.json": b"{}", "tokens/vocabulary": b"abc"}
    folder = make("model", entries)
    run("save", store, "model", folder)
    return folder


@pytest.fixture
def small_disk(scratch):
    """An 8 MiB tmpfs at `path`, for programs run under `prefix`. Tests see it at `view`."""
    path = scratch / "mounted" / "disk"
    path.mkdir(parents=True)
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && echo mounted && read -r _'
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, path]
    pipes = {stream: subprocess.PIPE for stream in ("stdin", "stdout", "stderr")}
    with subprocess.Popen(command, text=True, **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip(f"mounting a tmpfs is not permitted: {holder.stderr.read().strip()}")
        prefix = ["nsenter", f"--target={holder.pid}", "-U", "-m", "-w", "--preserve-credentials"]
        yield SimpleNamespace(path=path, prefix=prefix, view=Path(f"/proc/{holder.pid}/root{path}"))
