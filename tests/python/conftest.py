import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("FLASHSTORE_BUILD", ROOT / "build")).resolve()

sys.path.insert(0, str(BUILD / "python"))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Each test works in an empty folder, with an authority of its own, as do its children."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLASHSTORE_AUTHORITY", str(tmp_path / "authority"))
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


@pytest.fixture
def store():
    import flashstore

    with flashstore.Store("store") as opened:
        yield opened


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a PyTorch that finds a GPU")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("PyTorch finds no GPU")
