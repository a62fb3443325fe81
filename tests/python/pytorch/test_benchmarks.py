"""Each benchmark fails if what comes back differs. Here they run on a tiny model."""

import json
import sys

from conftest import ROOT
from helpers import run


def test_every_benchmark_runs_and_a_new_process_gives_the_same_tokens(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    options = ["--json", "--tiny", "--runs=1", "--mib=16", "--dir=."]
    report = json.loads(run(sys.executable, ROOT / "bench/python/run.py", *options))
    rows = {row["name"]: row for row in report["rows"]}
    assert len(rows["decode-loss"]["seconds"]) == 3
    assert rows["resume-same-tokens"]["value"] == 24
    assert rows["resume-second-stored"]["value"] > 0
    assert "training-loss" in rows
    assert all(rows[name]["met"] for name in ("compressed-size", "step-size", "new-reader-bytes"))
    for name in ("restore-cold", "first-token-by-band", "export-rate"):
        assert rows[name]["value"] > 0
