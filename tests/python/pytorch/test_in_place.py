"""A load changes the caller's own containers, arrays and tensors, or refuses."""

import collections
import enum
import types

import numpy
import pytest
import torch
from helpers import flip_a_bit_in_the_largest_file
from states import Holder, any_size, frozen, refusal  # noqa: F401

import flashstore
from flashstore.torch import load, load_into, save

Point = collections.namedtuple("Point", "x y")

AROUND = {
    "dict": lambda value: {"in": value},
    "tuple in a list": lambda value: [(0, value)],
    "owner": lambda value: Holder(value=value),
    "owner's dict": lambda value: {"a": Holder(b={"c": [value]})},
}


def load_over(own, saved, store, **options):
    save(saved, store, "run")
    load_into(own, store, "run", **options)


@pytest.mark.parametrize("around", AROUND)
def test_containers_and_arrays_stay_the_callers_and_later_saves_see_them(store, around):
    def values(n):
        return [
            {"epoch": n},
            [0.5] * n,
            set(range(n)),
            bytearray(b"x" * n),
            numpy.arange(4) * n,
            (numpy.arange(6.0) * n).reshape(2, 3).T[::-1],
            numpy.array(n),
            collections.Counter({n: 1}),
            collections.defaultdict(list, {n: [n]}),
            collections.OrderedDict.fromkeys([n % 2, 1 - n % 2]),
        ]

    own = values(1)
    state = AROUND[around](tuple(own))
    load_over(state, AROUND[around](tuple(values(2))), store)
    assert frozen(own) == frozen(values(2)) and list(own[-1]) == [0, 1]
    own[0]["epoch"], own[4][0] = 9, 9
    own[1].append(9), own[2].add(9), own[3].append(9), own[8][9].append(9)
    assert frozen(state) == frozen(AROUND[around](tuple(own)))


@pytest.mark.parametrize("around", AROUND)
def test_strict_reaches_every_depth(store, around):
    wrap = AROUND[around]
    save(wrap({"a": 1, "b": 2}), store, "run")
    assert refusal(wrap({"a": 0}), store)[1].endswith("b' is in the snapshot, but not in the state")
    more = {"a": 0, "b": 0, "c": 0}
    assert refusal(wrap(more), store)[1].endswith("c' is in the state, but not in the snapshot")
    load_into(wrap(more), store, "run", strict=False)
    assert more == {"a": 1, "b": 2, "c": 0}
    blank = {}
    load_into(wrap(blank), store, "run")
    assert blank == {"a": 1, "b": 2}


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("own", "saved", "words"),
    [
        (numpy.zeros(3), numpy.ones(2), "is float64[3], but was saved as float64[2]"),
        (numpy.zeros(2, "f4"), numpy.ones(2), "is float32[2], but was saved as float64[2]"),
        (read_only(numpy.zeros(2)), numpy.ones(2), "cannot be written to"),
        (numpy.ma.array([0.0, 0], mask=[0, 1]), numpy.ones(2), "cannot be written to"),
        ({"a": 0}, None, "is of type dict, but was saved as None"),
        ([0], {"a": 1}, "is a list of 1, but was saved as of type dict"),
        (collections.deque([0]), [1], "is a deque"),
        (types.MappingProxyType({"a": 0}), {"a": 1}, "cannot change"),
        ([[]] * 2, [[1], [2]], "are one object, but were saved with different values"),
        ([Holder(n=0)] * 2, [{"n": 1}, {"n": 2}], "are one object"),
        ([{"t": None}] * 2, [{"t": torch.ones(1)}, {"t": torch.zeros(1)}], "different values"),
    ],
)
def test_what_cannot_take_the_saved_value_is_refused(store, own, saved, words):
    save({"first": torch.ones(2), "step": 1, "it": saved}, store, "run")
    assert words in refusal({"first": torch.zeros(2), "step": 0, "it": own}, store)[1]


def test_a_tuple_at_the_top_cannot_take_plain_values(store):
    save((torch.ones(2), 5), store, "run")
    assert "put it in a dict or list" in refusal((torch.zeros(2), 0), store)[1]
    state = (torch.zeros(2), 5)
    load_into(state, store, "run")
    assert state[0].tolist() == [1, 1]


def test_named_tuples_enums_and_numpy_scalars_keep_their_types(store):
    Phase = enum.IntEnum("Phase", "WARM_UP DECAY")
    state = [Point(0, Phase.WARM_UP), Point([], 0)]
    load_over(state, [Point(1, Phase.DECAY), Point([2], 3)], store)
    assert state[0].y is Phase.DECAY and state[1].x == [2] and state[1].y == 3
    state, saved = (
        [numpy.float32(0), numpy.float16(0), numpy.int8(0)],
        [numpy.float32(0.1), 0.1, 300],
    )
    load_over(state, saved, store)
    assert frozen(state) == frozen(saved)


class InSlots:
    __slots__ = ("progress",)

    def __init__(self, progress):
        self.progress = progress

    def state_dict(self):
        return {"progress": self.progress}

    def load_state_dict(self, state):
        self.progress = dict(state["progress"])


class InANamespace:
    def __init__(self, progress):
        self.kept = types.SimpleNamespace(progress=progress)

    def state_dict(self):
        return vars(self.kept)

    def load_state_dict(self, state):
        self.kept.progress = state["progress"]


class InItsDict(Holder):
    def load_state_dict(self, state):
        self.__dict__ = state


@pytest.mark.parametrize("kind", [InSlots, InANamespace, InItsDict])
def test_a_container_stays_in_use_wherever_its_owner_keeps_it(store, kind):
    own = kind(progress=(progress := {"epoch": 0}))
    load_over(own, kind(progress={"epoch": 7}), store)
    assert own.state_dict()["progress"] is progress and progress == {"epoch": 7}


class Settings(dict):
    __getattr__ = dict.get


class Raising(collections.OrderedDict):
    __getattr__ = dict.__getitem__


class Growing(dict):
    def __getattr__(self, name):
        return self.setdefault(name, Growing())


class Mirrored(dict):
    def __init__(self, **values):
        super().__init__(**values)
        self.__dict__ = self


@pytest.mark.parametrize("kind", [Settings, Raising, Growing, Mirrored])
@pytest.mark.parametrize("around", AROUND)
def test_a_dict_with_attributes_is_a_dict(store, kind, around):
    own, saved = kind(rate=0.0), kind(rate=0.1)
    load_over(AROUND[around](own), AROUND[around](saved), store)
    assert own == saved == {"rate": 0.1} and own.rate == 0.1


def test_without_strict_something_must_be_loaded(store):
    save({"model": torch.nn.Linear(2, 2), "tracker": Holder(a=1), "step": 1}, store, "run")
    for state, name in [
        ({"network": torch.nn.Linear(2, 2)}, "state"),
        ({}, "state"),
        ({"model": torch.nn.Sequential(torch.nn.Linear(2, 2)), "step": 0}, "model"),
        ({"model": torch.nn.Embedding(2, 2).state_dict(prefix="x."), "step": 0}, "model"),
        ({"tracker": Holder(b=0), "step": 0}, "tracker"),
    ]:
        assert refusal(state, store, strict=False)[1:] == [
            f"{name!r} has no key in common with the snapshot"
        ]


VIEWS = {
    "tied": lambda base: [base, base],
    "a row": lambda base: [base, base[1]],
    "transposed": lambda base: [base, base.T],
    "shifted": lambda base: [base[:3], base[1:]],
    "crossing": lambda base: [base[:, 1], base[2]],
    "as bytes": lambda base: [base, base.view(torch.uint8)],
    "windows": lambda base: [base.flatten().unfold(0, 4, 2)],
    "conjugate": lambda base: [(pairs := base.view(torch.complex64)), pairs.conj()],
}


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("views", VIEWS)
def test_shared_memory_takes_values_that_agree_and_no_others(store, device, views):
    saved = VIEWS[views](torch.rand(4, 4, device=device))
    apart = [each.resolve_conj().clone(memory_format=torch.contiguous_format) for each in saved]
    for source in (saved, apart):
        shared = VIEWS[views](torch.zeros(4, 4, device=device))
        separate = [torch.zeros_like(each) for each in apart]
        load_over(shared, source, store), load_into(separate, store, "run")
        assert frozen(shared) == frozen(separate) == frozen(saved)
    apart[-1].view(-1)[1:5] += 1
    save(apart, store, "run")
    assert "saved with" in refusal(VIEWS[views](torch.zeros(4, 4, device=device)), store)[1]


def test_views_that_interleave_without_meeting_take_any_values(store, device):
    base, saved = torch.zeros(4, 4, device=device), [torch.rand(4, 2), torch.rand(4, 2)]
    load_over([base[:, ::2], base[:, 1::2]], saved, store)
    assert frozen([base[:, ::2], base[:, 1::2]]) == frozen(saved)


def test_an_array_and_a_tensor_over_it_are_tied(store):
    array = numpy.zeros(3)
    save([numpy.ones(3), torch.zeros(3).double() + 2], store, "run")
    assert "'0' shares memory with '1'" in refusal([array, torch.from_numpy(array)], store)[1]


def test_a_container_that_an_owner_shares_with_the_state_takes_one_value(store):
    progress = {"epoch": 0}
    state = {"progress": progress, "tracker": Holder(progress=progress)}
    save({"progress": {"epoch": 1}, "tracker": {"progress": {"epoch": 2}}}, store, "run")
    assert "'progress' is also in another's state" in refusal(state, store)[1]
    load_over(state, {"progress": {"epoch": 1}, "tracker": {"progress": {"epoch": 1}}}, store)
    assert state["tracker"].progress is progress and progress == {"epoch": 1}


def test_an_owner_may_part_two_names_for_one_list(store):
    owner = Holder(best=(both := []), last=both)
    load_over(owner, Holder(best=[1], last=[2]), store)
    assert (owner.best, owner.last) == ([1], [2])


def test_damage_leaves_a_small_state_as_it_was():
    save({"step": 1, "a": torch.rand(500_000), "b": torch.rand(500_000)}, "store", "run")
    flip_a_bit_in_the_largest_file("store")
    state = {"step": 0, "a": torch.zeros(500_000), "b": torch.zeros(500_000)}
    before = frozen(state)
    with pytest.raises(flashstore.DamagedError):
        load_into(state, "store", "run")
    assert frozen(state) == before


def test_a_bytearray_and_a_quantized_tensor_come_back_as_such(store):
    def state(n):
        values = torch.arange(6.0).view(2, 3) * n
        scales, points = torch.tensor([0.1, 0.2]) * n, torch.tensor([1, n])
        return [
            bytearray([n]),
            torch.quantize_per_tensor(values, 0.1 * n, n, torch.qint8),
            torch.quantize_per_channel(values, scales, points, 0, torch.quint8),
            torch.quantize_per_channel(values, scales, points.float(), 0, torch.quint8),
        ]

    own = state(1)
    load_over(list(own), state(2), store)
    assert frozen(load(store, "run")) == frozen(own) == frozen(state(2))


def test_an_owner_may_clear_what_it_has_before_it_copies(store):
    class Clearing(Holder):
        def load_state_dict(self, state):
            self.names.clear(), self.names.extend(state["names"])
            self.sums.zero_().add_(state["sums"])

    own = Clearing(names=[], sums=torch.zeros(2))
    load_over(own, Holder(names=["a"], sums=torch.ones(2)), store)
    assert own.names == ["a"] and own.sums.tolist() == [1, 1]
