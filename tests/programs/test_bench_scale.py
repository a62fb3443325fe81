"""The report of `scale`, at a size too small for its figures to matter."""

import json

from programs import BENCH, run


def test_each_job_stands_beside_a_tenth_of_it(tmp_path):
    options = ["--host", "--size", "81920000", "--runs", 1, "--json", "--dir", tmp_path]
    rows = json.loads(run(BENCH, "scale", *options).stdout)["rows"]
    counts = {"pages": 20000, "regions": 2000, "snapshots": 20, "kv": 5000}
    expected = {f"{job}-{cost}": counts[job] for job in counts for cost in ("time", "memory")}
    assert {row["name"]: row["detail"]["median"] for row in rows} == expected
    assert all(row["median"] > 0 and row["ceiling"]["median"] > 0 for row in rows)
    assert list(tmp_path.iterdir()) == []
