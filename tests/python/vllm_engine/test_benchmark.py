import json
import sys
from pathlib import Path

from helpers import run

SCRIPT = Path(__file__).parents[3] / "bench/vllm_offload.py"


def test_the_comparison_measures_every_arm_and_finds_the_answers_equal():
    options = ("--tiny", "--mode=eager", "--in-process", "--runs=1", "--dir=.", "--json")
    results = json.loads(run(sys.executable, SCRIPT, *options))
    measures = {"recomputed", "in_gpu", "offloaded", "fitting", "outgrowing", "new"}
    assert {name for name, runs in results["flashstore"].items() if runs} == measures
    assert results["none"].keys() == results["flashstore"].keys() - {"offloaded"}
    assert len(results["tier"]["offloaded"]) == 3
