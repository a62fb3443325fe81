"""How the connector names weights and adapters, and dates blocks, without vLLM."""

import random
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from rig import TIER, Rig, conversation

from flashstore.vllm._ages import Ages
from flashstore.vllm._versions import Adapter, Adapters
from flashstore.vllm._weights import Weights, view_of


class Hidden(torch.nn.Module):
    """Simulates a linear layer of vLLM's on a CPU."""

    input_size_per_partition, params_dtype = 64, torch.bfloat16

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.empty(0))
        matrix = torch.randn(64, 32).bfloat16()
        self.quant_method = SimpleNamespace(matrix=matrix, apply=lambda _, rows: rows @ matrix)


class Worker:
    def __init__(self, device="cpu", seed=1):
        torch.manual_seed(seed)
        self.device = torch.device(device)
        self.model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), Hidden())
        self.model.to(device).requires_grad_(False)
        self.draft = torch.nn.Linear(4, 4).to(device).requires_grad_(False)

    def get_model(self):
        return self.model

    def get_draft_model(self):
        return self.draft


def weights_of(*workers, first_name="", sees_all=True):
    return Weights(lambda: [view_of(each) for each in workers], first_name, sees_all)


def name_after_a_call(weights, may_be_written=True):
    weights.invalidate(may_be_written)
    return weights.name()


def test_any_tensor_of_any_rank_is_in_the_name(device):
    workers = [Worker(device), Worker(device, seed=2)]
    weights = weights_of(*workers)
    first = weights.name()
    assert weights_of(Worker(device), Worker(device, seed=2)).name() == first
    for worker in workers:
        tensors = [worker.model[0].weight, worker.model[1].running_var, worker.draft.bias]
        for tensor in tensors + [worker.model[2].quant_method.matrix] * (device == "cpu"):
            tensor.view(-1)[-1] *= -1
            assert name_after_a_call(weights) != first
            tensor.view(-1)[-1] *= -1
            assert name_after_a_call(weights) == first


def test_the_ranks_are_asked_only_once_after_any_number_of_calls():
    looks, worker = [], Worker()
    weights = Weights(lambda: looks.append(1) or [view_of(worker)], "", sees_all=True)
    for _ in range(3):
        weights.invalidate(may_be_written=True)
    assert len(looks) == 1
    assert weights.name() == weights.name()
    assert len(looks) == 2


def test_a_given_name_is_for_the_first_weights_alone():
    worker = Worker()
    weights = weights_of(worker, first_name="v1")
    given = weights.name()
    assert given == weights_of(Worker(), first_name="v1").name()
    assert given != weights_of(Worker(), first_name="v2").name()
    assert given != weights_of(Worker(seed=2), first_name="v1").name()
    worker.model[0].bias.neg_()
    assert name_after_a_call(weights) == weights_of(worker).name() != given
    worker.model[0].bias.neg_()
    assert name_after_a_call(weights) == given


def test_weights_that_are_not_all_in_sight_get_a_new_name_at_each_call_that_may_write():
    weights = weights_of(Worker(), first_name="files", sees_all=False)
    first = weights.name()
    assert name_after_a_call(weights, may_be_written=False) == first
    assert len({first, name_after_a_call(weights), name_after_a_call(weights)}) == 3


def test_a_hook_is_shared_with_no_other_server():
    workers = Worker(), Worker()
    servers = [weights_of(each) for each in workers]
    first = servers[0].name()
    hooks = [each.model[0].register_forward_hook(lambda *_: None) for each in workers]
    assert len({first, *map(name_after_a_call, servers)}) == 3
    hooks[0].remove()
    assert name_after_a_call(servers[0]) == first


def test_weights_that_cannot_be_read_have_no_name():
    weights = weights_of(worker := Worker(), Worker())
    first, method = weights.name(), worker.model[2].quant_method
    worker.model[2].quant_method = None
    assert name_after_a_call(weights) is None
    worker.model[2].quant_method = method
    assert name_after_a_call(weights) == first


@pytest.mark.parametrize("seed", range(20))
def test_a_request_is_current_only_if_todays_weights_computed_all_of_it(seed):
    """Against a model that keeps, for each block, every version that went into it."""
    draw, ages = random.Random(seed), Ages()
    versions, blocks, running = {"base": 0, "x": 0, "y": 0}, {}, []
    verdicts = set()
    for source in versions:
        ages.note(source, "0")
    for _ in range(300):
        chance = draw.random()
        if chance < 0.05:
            versions[source := draw.choice(list(versions))] += 1
            ages.note(source, str(versions[source]))
        elif chance < 0.08:
            blocks, running = {}, []
            ages.clear()
        elif chance < 0.5 or not running:
            sources = draw.choice([("base",), ("base", "x"), ("base", "y")])
            origin, used = ages.begin(sources), {(each, versions[each]) for each in sources}
            hits = [b for b, (of, _) in blocks.items() if of == sources and draw.random() < 0.2]
            if ages.is_tracking:
                ages.reuse(origin, hits)
            running = [*running[-3:], (origin, used.union(*(blocks[b][1] for b in hits)))]
        else:
            origin, used = draw.choice(running)
            blocks[block := draw.randrange(12)] = origin.sources, used
            if ages.is_tracking:
                ages.fill(origin, [block])
        for origin, used in running:
            is_current = all(versions[source] == version for source, version in used)
            assert ages.is_current(origin) == is_current
            verdicts.add(is_current)
    assert verdicts == {True, False}


def adapter_with(data, folder="adapter"):
    Path(folder).mkdir(exist_ok=True)
    Path("new").write_bytes(data)
    Path("new").replace(f"{folder}/adapter_model.safetensors")
    return Adapter.of(Path(folder))


def test_an_adapter_is_known_only_while_the_ranks_must_hold_its_files():
    adapters, one = Adapters(), adapter_with(b"one")
    assert Adapter.of(Path("nowhere")) is None
    assert adapters.expect(1, one)
    assert adapters.expect(1, adapter_with(b"one", "copy"))

    other = adapter_with(b"other")
    assert adapters.expect(2, other)
    assert not adapters.expect(1, other)
    assert not adapters.expect(1, one)  # they may have read the other meanwhile
    with adapters.loading(1, other, replaces=False):
        pass
    with pytest.raises(OSError, match="bad"), adapters.loading(1, other, replaces=True):
        raise OSError("bad file")
    assert not adapters.expect(1, other)
    with adapters.loading(1, other, replaces=True):
        pass
    assert adapters.expect(1, other)
    adapters.forget(1)
    assert adapters.expect(1, one)


def test_blocks_are_not_stored_if_their_adapter_changed_during_the_step():
    blocks, talk = [1, 2, 3], conversation("a", 3)
    with Rig("cpu", **TIER) as rig:
        talk.adapter = adapter_with(b"one")
        rig.planner.store(talk, 2, [blocks])
        rig.run_until_idle()
        rig.planner.store(talk, 3, [blocks])
        rig.step(model=lambda: adapter_with(b"other"))
        rig.run_until_idle()
        assert rig.load(conversation("a", 3), blocks) == 2
