"""No store is created that would outlast the default authority. The mounts here are real."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
from program import PROGRAM, run

POD = "disk/pods/1/volumes/kubernetes.io~empty-dir"
MOUNTS = {
    "tmpfs": "mount -t tmpfs tmpfs {0}",
    "ramfs": "mount -t ramfs ramfs {0}",
    "overlay": "mkdir -p disk/{0}/l disk/{0}/u disk/{0}/w && "
    "mount -t overlay -o lowerdir=disk/{0}/l,upperdir=disk/{0}/u,workdir=disk/{0}/w overlay {0}",
    "emptyDir": f"mkdir -p '{POD}/{{0}}' && mount --bind '{POD}/{{0}}' {{0}}",
    "volume": "mkdir -p disk/{0} && mount --bind disk/{0} {0}",
}


@pytest.fixture(autouse=True)
def on_a_disk(scratch):
    kind = subprocess.check_output(["stat", "-f", "-c", "%T", "."], text=True).strip()
    if kind in ("tmpfs", "ramfs", "overlayfs") or os.path.ismount("/etc/hosts"):
        pytest.skip(f"the temporary folder, on {kind}, may not last")


def with_mounts(mounts, *commands):
    """Runs the commands for a user whose home is home/. Returns what the last one ended with."""
    steps = " && ".join(commands).replace("flashstore", shlex.quote(str(PROGRAM)))
    script = f"mkdir -p home place && {{ {mounts}; }} || exit 77; {steps}"
    named = ("FLASHSTORE_AUTHORITY", "XDG_STATE_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in named}
    done = subprocess.run(
        ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script],
        env=environment | {"HOME": str(Path("home").absolute())},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode == 77 or done.stderr.startswith("unshare:"):
        pytest.skip(f"mounting is not permitted: {done.stderr.strip()}")
    return done


def on(home, place="volume"):
    return f"{MOUNTS[home].format('home')} && {MOUNTS[place].format('place')}"


def assert_refused(done):
    assert done.returncode != 0
    assert "outlast" in done.stderr and "FLASHSTORE_AUTHORITY" in done.stderr


def assert_works(done):
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("home", "place"),
    [(home, "volume") for home in ("tmpfs", "ramfs", "overlay", "emptyDir")]
    + [("overlay", "emptyDir"), ("tmpfs", "overlay")],
)
def test_a_store_that_would_outlast_its_keys_is_refused(home, place):
    assert_refused(with_mounts(on(home, place), "flashstore init place/not/yet/made"))
    assert not list(Path("disk").rglob("not")) and not list(Path("disk").rglob(".local"))


@pytest.mark.parametrize(
    ("home", "place"),
    [(kind, kind) for kind in MOUNTS]
    + [("overlay", "tmpfs"), ("emptyDir", "overlay"), ("volume", "overlay")],
)
def test_a_store_that_ends_no_later_than_its_keys_is_created(home, place):
    assert_works(with_mounts(on(home, place), "flashstore init place/store"))


def test_a_containers_root_of_any_type_is_told_by_its_hosts_file():
    if os.stat(".").st_dev != os.stat("/").st_dev:
        pytest.skip("the temporary folder is not on the root file system")
    volume = MOUNTS["volume"].format("place")
    container = f"{volume} && touch hosts && mount --bind hosts /etc/hosts"
    assert_refused(with_mounts(container, "flashstore init place/store"))
    assert_works(with_mounts(container, "flashstore init in-the-root"))
    assert_works(with_mounts(volume, "flashstore init place/store"))


def test_a_link_counts_as_where_it_leads():
    link = "mkdir place/state && ln -s ../place/state home/.local"
    assert_works(with_mounts(on("tmpfs"), link, "flashstore init place/store"))
    assert_refused(with_mounts(on("tmpfs"), "ln -s ../place home/p", "flashstore init home/p/new"))


def test_naming_the_authority_is_a_way_out():
    assert_works(with_mounts(on("tmpfs"), "flashstore init place/a --authority home/keys"))
    assert_works(with_mounts(on("tmpfs"), "FLASHSTORE_AUTHORITY=home/k flashstore init place/b"))


def test_a_copy_and_a_takeover_are_refused_too(model, store):
    local = ["flashstore init home/store", "flashstore save home/store model model"]
    assert_refused(with_mounts(on("tmpfs"), *local, "flashstore copy home/store place/s model"))
    run("key", "export", store, "key")
    assert_refused(with_mounts(on("tmpfs"), "flashstore key takeover store key"))
    imported = "flashstore key import store key"
    assert_refused(with_mounts(on("tmpfs"), imported, "flashstore key takeover store"))
    assert_works(with_mounts(on("tmpfs"), imported, "flashstore restore store model out"))


def test_a_store_that_exists_opens():
    created = "flashstore init place/s --authority home/.local/state/flash''store"
    uses = ["flashstore gc place/s", "flashstore key takeover place/s"]
    assert_works(with_mounts(on("overlay"), created, *uses))
