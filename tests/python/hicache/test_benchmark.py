import json
import sys

from helpers import run
from servers import HERE, plug_ins  # noqa: F401

SCRIPT = HERE.parents[2] / "bench/sglang_offload.py"
ON_THE_CPU = {"device": "cpu", "attention_backend": "torch_native", "sleep_on_idle": True}


def test_the_comparison_finds_the_answers_from_the_pool_and_the_tier_equal():
    options = ("--tiny", "--runs=1", "--dir=.", "--json", f"--engine={json.dumps(ON_THE_CPU)}")
    results = json.loads(run(sys.executable, SCRIPT, *options, "--arms", "flashstore", "tier"))
    measures = {"recomputed", "in_gpu", "offloaded", "fitting", "outgrowing", "new"}
    assert {name for name, runs in results["flashstore"].items() if runs} == measures
    assert len(results["tier"]["offloaded"]) == 3
