"""What trainers keep beside tensors: records, paths, deques, generators and tensor subclasses."""

import json
import random
import sys
from argparse import Namespace
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from types import SimpleNamespace

import numpy
import pytest
import torch
from helpers import run, run_python
from safetensors.torch import load_file
from states import Holder, any_size  # noqa: F401
from torch.testing._internal.two_tensor import TwoTensor

import flashstore
from flashstore import InvalidError, MismatchError
from flashstore.torch import RandomGenerators, load, load_into, resume, save


@dataclass(frozen=True, slots=True)
class Settings:
    rate: float
    folder: Path


@dataclass
class Progress:
    settings: Settings
    average: torch.Tensor
    losses: deque = field(default_factory=lambda: deque(maxlen=3))


def progress(number):
    made = Progress(Settings(number / 10, Path(f"é {number}")), torch.full((2,), float(number)))
    made.losses.extend(torch.tensor(i) for i in range(number))
    return made


def test_records_paths_and_deques_come_back_without_their_classes(store):
    args = Namespace(out=PurePosixPath("a/b"))
    vars(args).update({"self": 1, "__class__": "x"})
    save({"progress": progress(5), "args": args}, store, "run")
    loaded = load(store, "run")
    assert type(loaded["args"]) is Namespace and vars(loaded["args"]) == vars(args)
    assert loaded["progress"].settings == SimpleNamespace(rate=0.5, folder=Path("é 5"))
    assert repr(loaded["progress"].losses) == repr(progress(5).losses)
    selected = load(store, "run", keys=["progress/settings/rate"])
    assert selected == {"progress": SimpleNamespace(settings=SimpleNamespace(rate=0.5))}
    run(sys.executable, "-m", "flashstore", "export", "store", "run", "out")
    assert load_file("out/model.safetensors")["progress.losses.2"] == 4


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("hold", [dict, Holder])
def test_they_are_loaded_into_the_callers_own_classes(store, hold):
    save(hold(progress=progress(5), args=Namespace(out=PurePosixPath("b"))), store, "run")
    own, args = progress(1), Namespace(out=PurePosixPath("a"))
    settings, average, state = own.settings, own.average, hold(progress=own, args=args)
    load_into(state, store, "run")
    found = state if hold is dict else vars(state)
    assert repr(found) == repr({"progress": progress(5), "args": Namespace(out=PurePosixPath("b"))})
    assert found["progress"].average is average and settings.rate == 0.1
    assert hold is Holder or (found["progress"] is own and found["args"] is args)


def test_what_a_record_or_a_deque_cannot_take_is_refused(store):
    save({"args": Namespace(a=1), "last": deque([1, 2], 2), "step": Namespace(n=2)}, store, "run")
    state = {"args": Namespace(b=0), "last": deque(maxlen=1), "step": Namespace(n=0)}
    with pytest.raises(MismatchError, match=r"(?s)'args/a'.*'args/b'.*maxlen is 1.*maxlen is 2"):
        load_into(state, store, "run")
    assert state["step"].n == 0
    for container in ({Settings(1, Path()): 1}, {(Settings(1, Path()),)}):
        with pytest.raises(InvalidError, match="'a' has the key"):
            save({"a": container}, store, "run")


def generators(seed, device):
    names = "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"
    modern = [numpy.random.Generator(getattr(numpy.random, name)(seed)) for name in names]
    of_torch = torch.Generator(device).manual_seed(seed)
    return [of_torch, random.Random(seed), numpy.random.RandomState(seed), *modern]


def draw(of_torch, of_python, *of_numpy):
    first = torch.randn(1, generator=of_torch, device=of_torch.device).item()
    return [first, of_python.gauss(0, 1), *(each.standard_normal() for each in of_numpy)]


def test_generators_go_on_from_where_they_were(store, device):
    saved, own = generators(1, device), generators(2, device)
    draw(*saved)  # some now hold the second of a pair of normal numbers
    save(saved, store, "run")
    load_into(list(own), store, "run")
    assert draw(*own) == draw(*load(store, "run")) == draw(*saved)
    with pytest.raises(MismatchError, match=r"'Generator SFC64', but was saved as .*'torch"):
        load_into(own[::-1], store, "run")


def test_a_load_that_fails_leaves_the_generators_alone(store):
    class Failing(Holder):
        def load_state_dict(self, state):
            raise RuntimeError("no")

    save([random.Random(1), RandomGenerators(), Holder(a=1)], store, "run")
    own = random.Random(2)
    torch.rand(1)
    before = own.getstate(), RandomGenerators().state_dict()
    with pytest.raises(RuntimeError, match="no"):
        load_into([own, RandomGenerators(), Failing(a=0)], store, "run")
    assert (own.getstate(), RandomGenerators().state_dict()) == before


def test_one_call_starts_or_resumes_a_job_with_its_random_numbers(device):
    job = f"""
        import random, numpy, torch, flashstore.torch
        state = {{"random": flashstore.torch.RandomGenerators()}}
        if flashstore.torch.resume(state, "store", "run") is None:
            torch.rand(1, device="{device}")
            flashstore.torch.save(state, "store", "run")
        print(random.random(), numpy.random.rand(), torch.rand(1), torch.rand(1, device="{device}"))
    """
    assert run_python(job) == run_python(job)
    assert flashstore.Store("store").latest_generation("run") == 1


def test_resume_never_starts_afresh_beside_a_snapshot(store):
    assert resume({"step": 0}, store, "run") is None
    store.lineage("run").save()
    with pytest.raises(flashstore.ConflictError):
        save({"step": 0}, store, "run")
    with pytest.raises(flashstore.NotFoundError, match="saved in some other way"):
        resume({"step": 0}, store, "run")


def layer_of_pairs(seed, device="cpu"):
    torch.manual_seed(seed)
    layer = torch.nn.Linear(3, 2, device=device)
    layer.weight = torch.nn.Parameter(
        TwoTensor(*(torch.rand(2, 3, device=device) for _ in range(2)))
    )
    return layer


@pytest.mark.usefixtures("any_size")
def test_a_tensor_subclass_is_loaded_into_the_callers_own(store, device):
    saved, own = layer_of_pairs(1, device), layer_of_pairs(2, device)
    save({"layer": saved}, store, "run")
    load_into({"layer": own}, store, "run")
    assert torch.equal(own.weight.a, saved.weight.a) and torch.equal(own.weight.b, saved.weight.b)
    parts = load(store, "run", device=device)["layer"]["weight"]
    assert type(parts) is dict and torch.equal(parts["b"], saved.weight.b)
    with pytest.raises(MismatchError, match=r"float32\[2, 3\], but was saved as TwoTensor"):
        load_into({"layer": torch.nn.Linear(3, 2)}, store, "run")
    with pytest.raises(MismatchError, match="a load makes none"):
        load_into({"layer": None}, store, "run")


@pytest.mark.parametrize(
    "value",
    [
        {"class": "this.s"},
        {"qscheme": "load"},
        {"dtype": "load"},
        {"generator": ["Generator seed", "{}"]},
        {"generator": ["this", "{}"]},
    ],
)
def test_a_snapshot_can_name_nothing_to_import_or_call(store, value):
    with store.lineage("run") as lineage:
        described = {"version": 1, "optimizers": {}, "state": value}
        lineage.set_blob("/flashstore/torch", json.dumps(described).encode())
        lineage.save()
    with pytest.raises(flashstore.UnsupportedError):
        load(store, "run")
    assert "this" not in sys.modules
