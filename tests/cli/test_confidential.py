"""Confidential mode, against the simulation of NVML in tests/gpu/confidential."""

from pathlib import Path

import pytest
from program import BUILD, refusal, run, run_json


@pytest.fixture
def simulate(monkeypatch):
    def choose(feature, developer_tools=0):
        monkeypatch.setenv("SIMULATED_NVML", f"0 0 0 2 {feature} {developer_tools} 0")

    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "tests/simulated_nvml"), prepend=":")
    return choose


@pytest.mark.parametrize(
    ("state", "word"), [([1], "on"), ([0], "off"), ([1, 1], "debug"), ([7], "unknown")]
)
def test_doctor_reports_the_mode_and_fails_if_it_is_required(simulate, state, word):
    simulate(*state)
    assert f"Confidential mode:  {word}" in run("doctor").stdout
    report = run_json("doctor", "--require-confidential", status=int(word != "on"))
    assert report["confidential_mode"] == word
    assert (report["confidential_problem"] is None) == (word == "on")


def test_commands_refuse_to_run_without_it(simulate, model):
    commands = [
        ["init", "new"],
        ["save", "store", "model", model],
        ["restore", "store", "model", "out"],
        ["scrub", "store"],
    ]
    simulate(0)
    for command in commands:
        assert "required, but it is turned off" in refusal("--require-confidential", *command)
    assert not Path("new").exists() and not Path("out").exists()
    simulate(1)
    for command in commands:
        run("--require-confidential", *command)
