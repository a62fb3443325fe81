"""The rule of a load, over seeded states: it gives what was saved, in the caller's own objects, or
it raises and the state is as it was."""

import collections
import random

import numpy
import pytest
import torch
from states import Holder, any_size, frozen  # noqa: F401

import flashstore
from flashstore.torch import load_into, save

SEEDS = 150

KEPT = (dict, list, set, bytearray, numpy.ndarray, torch.Tensor, Holder, torch.nn.Module)


class Maker:
    """States of one seed have the same form, but for the change at node number `changed`."""

    def __init__(self, seed, values_seed, changed=None):
        self.form, self.values = random.Random(seed), random.Random(values_seed)
        torch.manual_seed(values_seed)
        self.changed, self.nodes, self.tensors = changed, 0, []

    def tensor(self):
        shape = [self.form.randrange(1, 4) for _ in range(self.form.randrange(3))]
        dtype = self.form.choice([torch.float32, torch.bfloat16, torch.int16])
        made = (torch.rand(shape) * 99).to(dtype).permute([*reversed(range(len(shape)))])
        self.tensors.append(made)
        return made

    def view(self):
        base = self.form.choice(self.tensors or [self.tensor()])
        return base[-1] if base.dim() and self.form.random() < 0.5 else base

    def optimizer(self):
        model = torch.nn.Linear(2, 2).bfloat16()
        optimizer = torch.optim.SGD(model.parameters(), lr=self.values.random())
        if self.values.random() < 0.5:
            optimizer.state[model.bias]["master"] = torch.rand(2)
        return [model, optimizer]

    def leaf(self):
        count = self.values.randrange(4)
        return self.form.choice(
            [
                self.tensor,
                self.view,
                self.optimizer,
                lambda: torch.rand(2, 3).numpy()[:, :: self.form.choice([1, -1, 2])],
                lambda: self.values.choice([count, 0.5 * count, str(count), None]),
                lambda: [self.values.random() for _ in range(count)],
                lambda: set(range(count)),
                lambda: bytearray(count),
                lambda: collections.Counter({count: 1}),
            ]
        )()

    def change(self, value):
        if isinstance(value, dict):
            value.pop(next(iter(value), None), None) if self.values.random() < 0.5 else None
            return value | {"more": 1} if self.values.random() < 0.7 else value
        if isinstance(value, torch.Tensor):
            twins = [each for each in self.tensors if each.shape == value.shape]
            return self.values.choice([value.double(), value[None], value.clone(), *twins[:1]])
        return self.values.choice([None, 7, {"other": 1}, [torch.zeros(1)], numpy.zeros(5)])

    def state(self, depth=0):
        self.nodes += 1
        is_changed = self.nodes == self.changed
        if depth > 3 or (depth and self.form.random() < 0.5):
            made = self.leaf()
        else:
            parts = {f"k{i}": self.state(depth + 1) for i in range(self.form.randrange(1, 4))}
            kinds = [dict, collections.OrderedDict, lambda parts: Holder(**parts)]
            kinds += [lambda parts: list(parts.values()), lambda parts: tuple(parts.values())]
            made = self.form.choice(kinds)(parts)
        return self.change(made) if is_changed else made


def objects(value, path=()):
    """All that the caller could hold on to, by where it is."""
    if isinstance(value, KEPT):
        yield path, value
    parts = vars(value) if isinstance(value, Holder) else value
    if isinstance(parts, dict | list | tuple):
        for key, each in parts.items() if isinstance(parts, dict) else enumerate(parts):
            yield from objects(each, (*path, key))


def is_in_place(before, state):
    after = dict(objects(state))
    return all(after[path] is each for path, each in before.items())


def contents(value):
    """As frozen(), but a container of another kind may hold the same."""
    value = value.state_dict() if hasattr(value, "state_dict") else value
    if isinstance(value, dict):
        return {key: contents(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [contents(each) for each in value]
    return frozen(value)


@pytest.mark.usefixtures("any_size")
def test_a_state_of_the_same_form_is_loaded_in_place():
    store = flashstore.Store("memory://")
    for seed in range(SEEDS):
        saved, own = [Maker(seed, 2 * seed).state()], [Maker(seed, 2 * seed + 1).state()]
        before = dict(objects(own))
        save(saved, store, "run", keep_last=1)
        load_into(own, store, "run")
        assert frozen(own) == frozen(saved) and is_in_place(before, own), seed


@pytest.mark.usefixtures("any_size")
def test_any_other_state_is_loaded_exactly_or_not_at_all():
    store, outcomes = flashstore.Store("memory://"), collections.Counter()
    for seed in range(SEEDS):
        plain = Maker(seed, 2 * seed)
        one = [plain.state()]
        changed = random.Random(seed).randint(1, plain.nodes)
        other = [Maker(seed, 2 * seed + 1, changed).state()]
        saved, own = (one, other) if seed % 2 else (other, one)
        before, places = frozen(own), dict(objects(own))
        save(saved, store, "run", keep_last=1)
        try:
            load_into(own, store, "run")
        except flashstore.MismatchError:
            outcomes["refused"] += 1
            assert frozen(own) == before and is_in_place(places, own), seed
        else:
            outcomes["loaded"] += 1
            assert contents(own) == contents(saved), seed
    assert min(outcomes["refused"], outcomes["loaded"]) > SEEDS / 5
