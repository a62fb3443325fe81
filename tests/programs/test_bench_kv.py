"""The report of `kv`, at a size too small for its figures to matter."""

import json
import random

import pytest
from programs import BENCH, listed_rows, run

KV = [BENCH, "kv", "--host", "--size", "128MiB", "--runs", 1, "--json"]


def rows_of(folder, *options):
    report = json.loads(run(*KV, "--dir", folder, *options).stdout)
    return {row["name"]: row for row in report["rows"]}


def test_reports_every_row_that_the_help_lists(tmp_path):
    rows = rows_of(tmp_path)
    assert list(rows) == listed_rows("kv")
    reasons = {"calls": "it needs a GPU", "trace": "it needs --trace"}
    for name, row in rows.items():
        assert row.get("skipped") == reasons.get(name.split("-")[0])
    assert rows["get-4m"]["ceiling"]["median"] > 0
    assert list(tmp_path.iterdir()) == []


def test_prefix_hits_equal_those_of_tail_first_lru_on_branching_conversations(tmp_path):
    chance, requests, next_id = random.Random(1), [[]], 0
    for _ in range(1500):
        earlier = chance.choice(requests[-200:])
        added = chance.randrange(1, 12)
        kept = earlier[: chance.randrange(len(earlier) + 1)]
        requests.append(kept + list(range(next_id, next_id + added)))
        next_id += added
    trace = tmp_path / "trace"
    lines = "".join(json.dumps({"hash_ids": ids}) + "\r\n" for ids in requests)
    trace.write_text("\ufeff" + lines + "\r\n", encoding="utf-8")
    rows = rows_of(tmp_path, "--only", "trace-1000,trace-unlimited", "--trace", trace)
    blocks = sum(map(len, requests))
    assert rows["trace-unlimited"]["median"] == pytest.approx(100 * (blocks - next_id) / blocks)
    assert rows["trace-1000"]["median"] < rows["trace-unlimited"]["median"]
    assert rows["trace-1000"]["met"]


@pytest.mark.parametrize("text", ["{", '{"hash_ids": [-1]}', '{"hash_ids": ["a"]}'])
def test_names_the_bad_line_of_a_trace(tmp_path, text):
    trace = tmp_path / "trace"
    trace.write_text('{"hash_ids": [1]}\n' + text)
    failed = run(*KV, "--dir", tmp_path, "--only", "trace", "--trace", trace, status=1)
    assert "trace, line 2" in failed.stderr
