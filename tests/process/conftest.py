import os
import shutil
from pathlib import Path

import pytest

pytest.register_assert_rewrite("running")

from running import started  # noqa: E402


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Each test works in an empty folder, and leaves no program running."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLASHSTORE_AUTHORITY", str(tmp_path / "authority"))
    yield tmp_path
    while started:
        started.pop().kill()
    shutil.rmtree(tmp_path)


@pytest.fixture
def shared_file():
    path = Path(f"/dev/shm/flashstore-test-{os.urandom(8).hex()}")
    path.write_text("saved")
    yield path
    path.unlink(missing_ok=True)
