import os

import pytest

pytest.register_assert_rewrite("pages")

from pages import BUILD, run  # noqa: E402


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test is a new user, in an empty home."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in list(os.environ):
        if name.startswith(("XDG_", "AWS_", "VAULT_", "BAO_", "FLASHSTORE_AUTHORITY")):
            monkeypatch.delenv(name)
    return tmp_path


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    # Naming the component spares install_manifest.txt, which is root's after a `sudo` install.
    run("cmake", "--install", BUILD, "--component", "Unspecified", "--prefix", folder)
    return folder


@pytest.fixture
def installed(prefix, monkeypatch):
    """The shell, the compiler and the loader find an installation, as they do in /usr/local."""
    libraries = next(prefix.rglob("libflashstore.a")).parent
    folders = {
        "PATH": prefix / "bin",
        "CPATH": prefix / "include",
        "LIBRARY_PATH": libraries,
        "LD_LIBRARY_PATH": libraries,
        "PKG_CONFIG_PATH": libraries / "pkgconfig",
    }
    for name, folder in folders.items():
        monkeypatch.setenv(name, str(folder), prepend=os.pathsep)
