"""The benchmarks' reports and housekeeping, at a size too small for their figures to matter."""

import json
import shutil
import signal
import statistics
import subprocess
import sys

import pytest
from programs import BENCH, BIN, ROOT, listed_rows, run

GPU_ROWS = {"memory-gpu", "page-gpu"}


def checkpoint(folder, *options):
    return [BENCH, "checkpoint", "--host", "--size", "16MiB", "--dir", folder, *options]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("bench")


@pytest.fixture(scope="module")
def rows(folder):
    report = json.loads(run(*checkpoint(folder, "--json", "--runs", "2", "--disk", folder)).stdout)
    assert (report["benchmark"], report["gpu"], report["bytes"]) == ("checkpoint", None, 16 << 20)
    return {row["name"]: row for row in report["rows"]}


def test_reports_every_row_that_the_help_lists(rows):
    assert set(rows) == set(listed_rows("checkpoint")) - GPU_ROWS


def test_medians_ratios_and_verdicts_follow_from_the_runs(rows):
    for row in (each for each in rows.values() if "skipped" not in each):
        assert len(row["runs"]) == (1 if row["name"].startswith(("small", "page")) else 2)
        assert row["median"] == pytest.approx(statistics.median(row["runs"]))
        if row["ceiling"] and row["ceiling"]["runs"]:
            assert row["ratio"] == pytest.approx(row["median"] / row["ceiling"]["median"])
        if row["target"] is None:
            assert row["met"] is None
            continue
        ((kind, bound),) = row["target"].items()
        judged = row["ratio" if kind.startswith("ratio") else "median"]
        assert row["met"] == (judged >= bound if kind.endswith("least") else judged <= bound)


def test_a_second_save_writes_the_changed_pages_and_little_more(rows):
    assert rows["delta-bytes"]["ceiling"]["median"] == 2 * 64 / 1024
    assert 1 < rows["delta-bytes"]["ratio"] < 1.1


def test_each_row_stands_beside_its_own_ceiling(rows):
    ceilings = {
        "save-ready": "the best plain loop",
        "save-cold": "the best plain loop",
        "save-steady": "a plain copy",
        "restore-cold": "a plain copy",
    }
    assert {name: rows[name]["ceiling"]["name"] for name in ceilings} == ceilings


def test_a_disk_is_measured_beside_direct_transfers(rows, folder):
    if run("stat", "--file-system", "--format=%T", folder).stdout == "tmpfs\n":
        pytest.skip("the tests' folder is not on a drive")
    for name, verb in {"disk-save": "writes", "disk-restore": "reads"}.items():
        assert rows[name]["ceiling"]["name"] == f"raw O_DIRECT {verb}"
        assert len(rows[name]["ceiling"]["runs"]) == 2


@pytest.mark.parametrize("options", [[], ["--disk", "/dev/shm"]])
def test_the_disk_rows_are_skipped_without_a_drive(tmp_path, options):
    table = run(*checkpoint(tmp_path, "--only", "disk", *options)).stdout
    assert table.count("skipped: it needs --disk") == 2


def test_the_storage_copies_nothing_once_the_ring_is_warm(rows):
    assert rows["ring-back"]["detail"]["median"] == 0


def test_leaves_no_files(rows, folder):
    assert list(folder.iterdir()) == []


def test_leaves_no_files_when_it_is_stopped(tmp_path):
    command = checkpoint(tmp_path, "--runs", "100")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "save-ready, run 1" in line)
        process.send_signal(signal.SIGTERM)
        process.stderr.read()
    assert process.returncode == 1
    assert list(tmp_path.iterdir()) == []


def test_only_selects_rows_by_name_or_group(tmp_path):
    table = run(*checkpoint(tmp_path, "--runs", "1", "--only", "ring,save-cold")).stdout
    names = {line.split()[0] for line in table.splitlines()[1:]}
    assert names == {"ring-out", "ring-back", "save-cold"}


def test_says_how_much_room_it_lacks(tmp_path):
    if shutil.disk_usage(tmp_path).free > 9000e9:
        pytest.skip("this disk has room for the largest size")
    done = run(*checkpoint(tmp_path, "--size", "9000G"), status=1)
    assert "needs 9180.00 GB" in done.stderr


@pytest.mark.parametrize(
    "words",
    [
        ["nothing"],
        ["checkpoint", "--size", "1"],
        ["checkpoint", "--size", "64X"],
        ["checkpoint", "--runs", "0"],
        ["checkpoint", "--only", "sav"],
        ["checkpoint", "--fast"],
        ["pause", "--only", "commit"],
        ["chain", "--generations", "9"],
        ["storage", "--server", "aws"],
        ["checkpoint", "--dir"],
    ],
)
def test_names_the_wrong_argument(words):
    assert f"'{words[-1]}'" in run(BENCH, *words, status=2).stderr


def test_peers_are_measured_where_installed_and_else_skipped(tmp_path):
    options = ["--mib", "2", "--runs", "1", "--dir", tmp_path, "--json"]
    done = run(sys.executable, ROOT / "bench/peers.py", "--bin", BIN, *options)
    ours, *peers = json.loads(done.stdout)["rows"]
    assert [peer["name"] for peer in peers] == ["restic", "borg"]
    assert ours["save"]["flashstore_speedup"] == 1
    for peer in peers:
        if not shutil.which(peer["name"]):
            assert "not installed" in peer["skipped"]
            continue
        speedup = peer["restore"]["seconds"] / ours["restore"]["seconds"]
        assert peer["restore"]["met"] == (speedup >= 3)
    assert list(tmp_path.iterdir()) == []
