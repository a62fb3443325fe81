import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
BUILD = Path(os.environ["FLASHSTORE_BUILD"]).resolve()

sys.path[:0] = map(
    str, [BUILD / "python", HERE / "interfaces", HERE / "stores", HERE.parent / "reader"]
)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Each test works in an empty folder, and its default authority is there too."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLASHSTORE_AUTHORITY", str(tmp_path / "authority"))


@pytest.fixture
def release():
    """Whose kept store a test gets, unless it asks for another."""
    return "0.1"
