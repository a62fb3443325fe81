"""The wheel of scripts/wheel, in a Debian 12 that has only Python. scripts/try-wheel runs this."""

import os
import re
import shutil
import time
import zipfile
from pathlib import Path

import pytest
import s3_server
from helpers import run
from mock_server import PrivateAuthority
from vault_server import Vault

BUILD = Path(os.environ["FLASHSTORE_BUILD"])
TOOLS = BUILD / "environments/wheel"
(WHEEL,) = BUILD.glob("dist/*.whl")
PACKAGE = "/venv/lib/python3.11/site-packages/flashstore"
DEBIAN_CA_FILE = "etc/ssl/certs/ca-certificates.crt"

SAVE_AND_LOAD = """
import sys, flashstore
saved, restored = bytes(range(256)) * 4096, bytearray(1 << 20)
for memory, step in ((saved, flashstore.Lineage.save), (restored, flashstore.Lineage.restore)):
    with flashstore.Store(sys.argv[1]) as store, store.lineage("run") as lineage:
        lineage.add("data", memory)
        assert step(lineage) == 1
assert restored == saved
"""

# The mounts are in a namespace of their own, and go with the command.
ENTER = 'mount --bind "$0" "$0" && mount -t proc proc "$0/proc" && exec chroot "$0" "$@"'


def inside(root, *command, settings=None, status=0):
    """Returns all that the command prints. It inherits no variable."""
    variables = {"PATH": "/venv/bin:/usr/bin", "HOME": "/root"} | (settings or {})
    clean = ["env", "-i", *(f"{name}={value}" for name, value in variables.items())]
    entered = ["unshare", "--mount", "sh", "-c", f"{ENTER} 2>&1", root]
    return run(*entered, *clean, *command, status=status, timeout=300)


@pytest.fixture(scope="module")
def bare_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("bare") / "root"
    keys = "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg"
    run("mmdebstrap", keys, "--variant=apt", "--include=python3-venv", "bookworm", root)
    inside(root, "sh", "-c", "command -v cc || command -v gcc", status=127)
    assert not list(root.glob("usr/lib/*/libcurl*"))
    shutil.copy(WHEEL, root)
    yield root
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def first_save_seconds(bare_root):
    start = time.monotonic()
    inside(bare_root, "python3", "-m", "venv", "/venv")
    inside(bare_root, "pip", "install", "--no-index", f"/{WHEEL.name}")
    inside(bare_root, "python", "-c", SAVE_AND_LOAD, "/first")
    return time.monotonic() - start


@pytest.fixture
def root(bare_root, first_save_seconds):
    return bare_root


@pytest.fixture(scope="module")
def s3_settings():
    with s3_server.running() as server:
        yield {name: value for name, value in server.environment().items() if "AWS_" in name}


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    authority = PrivateAuthority(tmp_path_factory.mktemp("authority"))
    with Vault(tmp_path_factory.mktemp("vault"), authority) as server:
        server.initialise()
        server.call("POST", "sys/mounts/keys", type="kv", options={"version": "2"})
        yield server


def test_the_first_save_and_load_take_under_a_minute(first_save_seconds):
    print(f"{first_save_seconds:.1f} seconds, for a wheel of {WHEEL.stat().st_size} bytes")
    assert first_save_seconds < 60


def test_the_command_line_saves_restores_and_runs(root):
    inside(root, "flashstore", "init", "/files")
    inside(root, "flashstore", "save", "/files", "files", "/etc/passwd")
    inside(root, "flashstore", "restore", "/files", "files", "/out")
    assert (root / "out/passwd").read_text() == (root / "etc/passwd").read_text()
    maps = inside(root, "flashstore", "run", "/files", "job", "--", "cat", "/proc/self/maps")
    assert "libflashstore-preload.so" in maps


def test_s3_needs_only_what_every_system_has(root, s3_settings):
    command = [f"{PACKAGE}/bin/flashstore", "init", f"s3://{s3_server.BUCKET}/libraries"]
    log = inside(root, *command, settings=s3_settings | {"LD_DEBUG": "libs"})
    loaded = set(re.findall(r"calling init: (?:/usr)?/lib\S*/lib([^./]+)\.so", log))
    assert "c" in loaded
    assert loaded <= {"c", "dl", "m", "pthread", "resolv", "rt", "gcc_s", "stdc++", "z"}


def test_s3_under_glibc_2_34(root, s3_settings):
    old = root / "old"
    shutil.copytree(TOOLS / "x86_64-conda-linux-gnu/sysroot/lib64", old, symlinks=True)
    for name in ("libstdc++.so.6", "libgcc_s.so.1", "libz.so.1"):
        shutil.copy(TOOLS / "lib" / name, old)
    loader = ["/old/ld-linux-x86-64.so.2", "--library-path", "/old"]
    assert "version 2.34" in inside(root, *loader, "/old/libc.so.6")
    store = f"s3://{s3_server.BUCKET}/old"
    for step in (["init", store], ["save", store, "files", "/etc/passwd"], ["verify", store]):
        inside(root, *loader, f"{PACKAGE}/bin/flashstore", *step, settings=s3_settings)


@pytest.mark.parametrize(
    "ca_file",
    [DEBIAN_CA_FILE, "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "etc/ssl/ca-bundle.pem"],
)
def test_vault_is_trusted_through_the_system_s_authorities(root, s3_settings, vault, ca_file):
    name = Path(ca_file).stem
    save = ["python", "-c", SAVE_AND_LOAD, f"s3://{s3_server.BUCKET}/{name}"]
    settings = s3_settings | {
        "VAULT_ADDR": vault.url,
        "VAULT_TOKEN": vault.root_token,
        "FLASHSTORE_AUTHORITY": f"vault://keys/{name}",
    }
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (root / DEBIAN_CA_FILE).unlink(missing_ok=True)
    assert DEBIAN_CA_FILE in inside(root, *save, settings=settings, status=1)
    file = root / ca_file
    file.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(TOOLS / "ssl/cacert.pem", file)
    assert "certificate" in inside(root, *save, settings=settings, status=1)
    shutil.copy(vault.ca_file, file)
    inside(root, *save, settings=settings)
    file.unlink()


def test_each_library_has_its_licence_and_no_path_of_the_build():
    with zipfile.ZipFile(WHEEL) as wheel:
        names = wheel.namelist()
        (notice,) = (name for name in names if name.endswith("bundled/README"))
        packages = dict(re.findall(r"^(lib\S+): (\S+)", wheel.read(notice).decode(), re.M))
        assert set(packages) == {Path(name).name for name in names if ".libs/lib" in name}
        for package in packages.values():
            assert any(re.search(f"bundled/{package}/(?!recipe/).", name) for name in names)
        assert [name for name in names if bytes(TOOLS) in wheel.read(name)] == []
