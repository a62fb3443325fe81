"""The reports of `pause`, `chain` and `ciphertext`, too small for their figures to matter."""

import json
import resource
import statistics

import pytest
from programs import BENCH, listed_rows, run

SIZE = 16 << 20
TINY = {"pause": [], "chain": ["--generations", "30"], "ciphertext": []}


def measure(name, folder, *options, **settings):
    common = ["--host", "--size", SIZE, "--runs", 3, "--dir", folder, "--json"]
    report = json.loads(run(BENCH, name, *common, *TINY[name], *options, **settings).stdout)
    assert (report["benchmark"], report["gpu"], report["bytes"]) == (name, None, SIZE)
    assert list(folder.iterdir()) == []
    return {row["name"]: row for row in report["rows"]}


@pytest.fixture(scope="module")
def pause(tmp_path_factory):
    return measure("pause", tmp_path_factory.mktemp("pause"))


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    return measure("chain", tmp_path_factory.mktemp("chain"))


def test_reports_every_row_that_the_help_lists(pause, chain):
    assert list(pause) == listed_rows("pause")
    assert list(chain) == listed_rows("chain")


def test_skips_with_a_reason_only_what_needs_a_gpu(pause):
    for name, row in pause.items():
        needs_gpu = name.startswith("driver")
        assert row.get("skipped") == ("it needs a GPU" if needs_gpu else None)


@pytest.mark.parametrize("name", ["pause-scan", "pause-default", "pause-marks"])
def test_a_pause_has_its_median_its_worst_and_its_ceiling(pause, name):
    row = pause[name]
    assert len(row["runs"]) == 3
    assert row["median"] == pytest.approx(statistics.median(row["runs"]))
    assert row["detail"]["median"] == max(row["runs"])
    assert row["ceiling"]["name"] == "one read of the state"
    assert row["target"] is None


def test_the_peers_copy_all_or_the_blocks_of_two_pages(pause):
    def copied(name):
        return {round(gigabytes * 1e9) for gigabytes in pause[name]["detail"]["runs"]}

    assert copied("peer-full-copy") == {SIZE}
    assert copied("peer-dirty-blocks") in ({4 << 20}, {2 << 20, 4 << 20})


@pytest.mark.parametrize(("name", "bound"), [("commit-late", 1.25), ("restore-cold", 1.5)])
def test_the_chain_is_judged_against_its_start(chain, name, bound):
    row = chain[name]
    assert len(row["runs"]) == len(row["ceiling"]["runs"]) == (1 if name == "commit-late" else 3)
    assert row["ratio"] == pytest.approx(row["median"] / row["ceiling"]["median"])
    assert row["target"] == {"ratio_at_most": bound}
    assert row["met"] == (row["ratio"] <= bound)


def test_only_selects_rows(tmp_path):
    assert list(measure("pause", tmp_path, "--only", "pause-marks,peer-full-copy")) == [
        "pause-marks",
        "peer-full-copy",
    ]
    assert list(measure("chain", tmp_path, "--only", "restore-ready")) == ["restore-ready"]


def test_a_row_that_fails_leaves_the_others(tmp_path):
    def forbid_packs():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 18, 1 << 18))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    only = ["--only", "pause-scan,peer-full-copy"]
    rows = measure("pause", tmp_path, *only, status=1, preexec_fn=forbid_packs)
    assert "failed" in rows["pause-scan"]
    assert len(rows["peer-full-copy"]["runs"]) == 3


def test_ready_ciphertext_is_stored_beside_its_peers_and_restored(tmp_path):
    rows = measure("ciphertext", tmp_path)
    assert list(rows) == listed_rows("ciphertext")
    assert rows["store-cpu"]["ceiling"]["median"] > 0
    assert len(rows["restore"]["runs"]) == 3
