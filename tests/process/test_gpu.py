"""Programs on a real GPU, which are busy all the while."""

import sys

import pytest
from running import BUILD, HERE, MIB, WITHOUT_ROOT, Run, ask, needs_criu

TORCH = [sys.executable, "-B", HERE / "torch_program.py"]
ALLOCATOR = "PYTORCH_CUDA_ALLOC_CONF"

# Each with the least and the most that the supervisor must reach, so that the driver need not.
PROGRAMS = {
    "driver": ([BUILD / "tests/bin/driver_program"], 18, 22),
    "shared runtime": ([BUILD / "tests/bin/shared_runtime_program"], 80, 100),
    "static runtime": ([BUILD / "tests/bin/static_runtime_program"], 80, 100),
    "torch": (TORCH, 512, 4096),
    "torch expandable": (["env", f"{ALLOCATOR}=expandable_segments:True", *TORCH], 512, 4096),
    "torch pools": (["env", f"{ALLOCATOR}=backend:cudaMallocAsync", *TORCH], 0, 4096),
}


@pytest.fixture(params=PROGRAMS)
def case(request):
    if "torch" in request.param:
        pytest.importorskip("torch")
    return PROGRAMS[request.param]


@needs_criu
def test_goes_on_after_checkpoints_suspends_and_resumes(case):
    command, least, most = case
    program = Run(command)
    for _ in range(2):
        report = ask("checkpoint")
        print(report)
        assert least * MIB <= report["gpu_bytes"] <= most * MIB
        assert program.say("check") == "ok"
        program = program.resumed()
        print(program.errors())
        assert program.say("check") == "ok"
    print(ask("suspend"), ask("wake"))
    assert program.say("check") == "ok"
    program.tell("exit")
    assert program.wait() == 0


def test_suspends_and_wakes_without_root():
    program = Run(PROGRAMS["static runtime"][0], prefix=WITHOUT_ROOT)
    for _ in range(2):
        ask("suspend")
        program.tell("check")
        assert not program.has_answer(0.2)
        ask("wake")
        assert program.hear() == "ok"
