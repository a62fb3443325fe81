"""The benchmark `storage`, at a size where only its counts and sizes mean anything."""

import json
import os
import shutil

import pytest
from programs import BENCH, BIN, listed_rows, run

SIZE = 16 << 20


def storage(folder, *options):
    command = [BENCH, "storage", "--host", "--size", SIZE, "--runs", "1", "--dir", folder, "--json"]
    # None of these may reach a client.
    settings = {
        "AWS_PROFILE": "missing",
        "RCLONE_DRY_RUN": "true",
        "RESTIC_PASSWORD_FILE": "missing",
    }
    report = json.loads(run(*command, *options, env=settings).stdout)
    assert list(folder.iterdir()) == []
    return {row["name"]: row for row in report["rows"]}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return storage(tmp_path_factory.mktemp("bench"))


def measured(rows, name):
    if reason := rows[name].get("skipped"):
        if os.environ.get("CI") == "true" and "weed" in reason:
            pytest.fail(reason)
        pytest.skip(reason)
    return rows[name]


def test_reports_every_row_that_the_help_lists(rows):
    assert set(rows) == set(listed_rows("storage"))


@pytest.mark.parametrize("way", ["save", "restore"])
@pytest.mark.parametrize(
    ("name", "peer"), [("s3-{}", "rclone"), ("libs3-{}", "rclone"), ("s3-{}-cpu", "restic")]
)
def test_transfers_stand_beside_their_peers(rows, name, peer, way):
    row = measured(rows, name.format(way))
    if not shutil.which(peer):
        assert row["met"] is None
        pytest.skip(f"{peer} is not installed")
    assert row["ceiling"]["name"].startswith(f"{peer}-{way}")
    assert row["ratio"] == pytest.approx(row["median"] / row["ceiling"]["median"])


def test_a_small_commit_takes_few_requests(rows):
    pack, manifest, catalogs = 1, 1, 2
    assert pack + manifest + catalogs <= measured(rows, "requests-commit")["median"] <= 8


def test_rocksdb_writes_each_byte_once(rows):
    assert 1 < measured(rows, "rocksdb-written")["median"] < 1.2


@pytest.mark.parametrize("name", ["gc-files", "gc-rocksdb"])
def test_gc_leaves_the_live_pages_and_little_more(rows, name):
    reserves_mib = 4
    assert 1 < measured(rows, name)["ratio"] < 1.1 + reserves_mib / (SIZE >> 20)


TARGETS = {
    "packs-{}-requests": {"at_most": 50},
    "packs-{}-time": {"at_most": 1.5},
    "pages-{}-time": {"ratio_at_most": 1.5},
    "pages-{}-memory": {"ratio_at_most": 1.5},
    "pages-new": {"ratio_at_most": 1.25},
    "capped-{}-busy": {"at_least": 32},
    "capped-{}-requests": {"at_most": 80},
    "upkeep-verify": {"ratio_at_most": 1 / 8},
    "upkeep-gc": {"ratio_at_most": 1 / 8},
    "writers-slowest": {"at_most": 6},
}


@pytest.mark.parametrize("name", TARGETS)
def test_a_small_run_keeps_the_full_targets(rows, name):
    for way in "save", "restore":
        row = measured(rows, name.format(way))
        assert row["target"] == TARGETS[name] and row["median"] > 0 and row["met"] is not None


@pytest.mark.parametrize("way", ["save", "restore"])
def test_one_pack_cannot_keep_many_connections_busy(rows, way):
    row = measured(rows, f"capped-{way}-busy")
    assert row["bytes"] == 2 * SIZE and row["met"] is False


def test_each_save_of_a_writer_puts_a_pack_a_manifest_and_a_catalog(rows):
    assert measured(rows, "writers-requests")["median"] >= 3
    assert measured(rows, "writers-catalogs")["median"] > 0


def test_a_server_that_is_not_installed_is_a_skip(tmp_path):
    if shutil.which("minio") or (BIN.parent / "servers/bin/minio").exists():
        pytest.skip("MinIO is installed")
    rows = storage(tmp_path, "--only", "s3-save,requests", "--server", "minio")
    assert len(rows) == 3 and all("skipped" in row for row in rows.values())
