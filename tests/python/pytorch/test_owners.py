"""A load takes what load_state_dict() takes, and undoes what it refuses."""

import collections
import copy
import types

import numpy
import pytest
import torch
from states import Holder, Network, any_size, frozen, refusal  # noqa: F401
from torch import nn
from torch.ao import quantization
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.optim import lr_scheduler

from flashstore.torch import load_into, save

pytestmark = [pytest.mark.usefixtures("any_size"), pytest.mark.filterwarnings("ignore")]


def load_over(own, saved, store, **options):
    save(saved, store, "run")
    load_into(own, store, "run", **options)


def layers():
    return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))


def statically_quantized():
    model = quantization.QuantWrapper(nn.Sequential(nn.Linear(4, 4), nn.ReLU()))
    model.qconfig = quantization.get_default_qconfig()
    model = quantization.prepare(model.eval())
    model(torch.randn(8, 4))
    return quantization.convert(model)


def aware_of_quantization():
    model = nn.Sequential(nn.Linear(4, 3))
    model.qconfig = quantization.get_default_qat_qconfig()
    return quantization.prepare_qat(model)


class WithExtraState(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        self.seen = {"rows": [], "last": torch.empty(0)}

    def forward(self, batch):
        self.seen = {"rows": [*self.seen["rows"], batch[0]], "last": batch}
        return super().forward(batch)

    def get_extra_state(self):
        return self.seen

    def set_extra_state(self, state):
        self.seen = state


MODULES = {
    "lazy": lambda: nn.Sequential(nn.LazyLinear(3), nn.LazyBatchNorm1d()),
    "observer": quantization.PerChannelMinMaxObserver,
    "histogram": quantization.HistogramObserver,
    "fake quantized": aware_of_quantization,
    "dynamically quantized": lambda: quantization.quantize_dynamic(layers()),
    "statically quantized": statically_quantized,
    "extra state": WithExtraState,
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)),
    "spectral norm": lambda: nn.utils.spectral_norm(nn.Linear(4, 4)),
    "averaged": lambda: torch.optim.swa_utils.AveragedModel(layers()),
    "scripted": lambda: torch.jit.script(layers()),
}


class Failing(Holder):
    def load_state_dict(self, state):
        super().load_state_dict(state)
        if state["version"] != 1:
            raise RuntimeError("another version")


@pytest.mark.parametrize("kind", MODULES)
def test_a_module_with_its_own_way_of_loading(store, kind):
    used, fresh, batch = MODULES[kind](), MODULES[kind](), torch.randn(5, 4)
    used(batch)
    before = frozen(fresh)
    with pytest.raises(RuntimeError, match="another version"):
        load_over([fresh, Failing(version=1)], [used, Failing(version=2)], store)
    assert frozen(fresh) == before
    parameters = list(fresh.parameters())
    load_over(fresh, used, store)
    assert frozen(fresh) == frozen(used)
    assert list(map(id, parameters)) == list(map(id, fresh.parameters()))
    assert torch.equal(fresh(batch), used(batch))


def test_a_module_that_sizes_itself_still_refuses_what_it_cannot_hold(store):
    used = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 2))
    save({"step": 1, "model": used}, store, "run")
    for model, words in [
        (nn.Sequential(nn.LazyLinear(3), nn.Linear(3, 5)), "'model/1.bias' is float32[5]"),
        (nn.Sequential(nn.LazyLinear(3).half(), nn.Linear(3, 2)), "'model/0.bias' is float16"),
        (checkpoint_wrapper(nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 5))), "float32[5]"),
        (checkpoint_wrapper(nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 2).half())), "float16"),
        (checkpoint_wrapper(nn.Sequential(nn.Linear(4, 3))), "'model/1.bias' is in the snapshot"),
    ]:
        assert words in "".join(refusal({"step": 0, "model": model}, store))


def test_a_module_that_overlooks_keys_is_held_to_them(store):
    class Lenient(nn.Linear):
        def load_state_dict(self, state):
            super().load_state_dict(state, strict=False)

    save(nn.Linear(2, 2, bias=False), store, "run")
    assert refusal(Lenient(2, 2), store)[1] == "'bias' is in the state, but not in the snapshot"
    save({"other": torch.ones(2)}, store, "run")
    for module in (Lenient(2, 2), checkpoint_wrapper(nn.Linear(2, 2))):
        assert "no key in common" in refusal(module, store, strict=False)[1]


class Renamed(nn.Module):
    """Its first version called the scale `gain`, and had the other two the other way round."""

    _version = 2

    def __init__(self):
        super().__init__()
        for name in ("scale", "low", "high"):
            self.register_buffer(name, torch.zeros(2))

    def _load_from_state_dict(self, state, prefix, metadata, *others):
        if metadata["version"] == 1:
            state[f"{prefix}scale"] = state.pop(f"{prefix}gain")
            low, high = f"{prefix}low", f"{prefix}high"
            state[low], state[high] = state[high], state[low]
        super()._load_from_state_dict(state, prefix, metadata, *others)


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("wrap", [lambda module: module, torch.compile])
def test_a_module_is_told_the_version_that_was_saved(store, wrap, strict):
    old, new = nn.Module(), Renamed()
    for value, name in enumerate(("gain", "high", "low"), 1):
        old.register_buffer(name, torch.full((2,), float(value)))
    load_over(wrap(nn.Sequential(new)), nn.Sequential(old), store, strict=strict)
    assert [new.scale[0], new.low[0], new.high[0]] == [1, 2, 3]


def test_batch_norm_from_before_it_counted_batches(store):
    old, new = nn.BatchNorm1d(2).state_dict(), nn.BatchNorm1d(2)
    del old["num_batches_tracked"]
    old["bias"] += 1
    save(old, store, "run")
    assert "num_batches_tracked" in refusal(new, store)[1]
    old._metadata[""]["version"] = 1
    load_over(new, old, store)
    assert new.bias.tolist() == [1, 1]


def test_load_hooks_see_the_saved_values(store):
    def double(module, state, prefix, *_):
        state[f"{prefix}bias"] = state[f"{prefix}bias"] * 2

    saved, own, seen = nn.Linear(2, 2), nn.Linear(2, 2), []
    own.register_load_state_dict_pre_hook(double)
    own.register_load_state_dict_post_hook(lambda module, _: seen.append(module.weight.clone()))
    load_over(own, saved, store)
    assert torch.equal(own.bias, saved.bias * 2) and torch.equal(seen[-1], saved.weight)


def within(wrap):
    def wrap_each(model):
        return nn.Sequential(*map(wrap, model))

    return wrap_each


WRAPPERS = [
    lambda model: model,
    torch.compile,
    nn.DataParallel,
    checkpoint_wrapper,
    within(torch.compile),
    lambda model: nn.DataParallel(torch.compile(within(checkpoint_wrapper)(model))),
]


def test_wrappers_may_differ_between_the_snapshot_and_the_state(store):
    for wrap_saved in WRAPPERS:
        saved = layers()
        save(wrap_saved(saved), store, "run")
        for wrap in WRAPPERS:
            own = layers()
            load_into(wrap(own), store, "run")
            assert frozen(own) == frozen(saved)


def test_a_child_that_is_called_module_is_no_wrapper(store):
    saved, own = (nn.Linear(2, 2) for _ in range(2))
    saved.module, own.module = nn.Linear(2, 2), nn.Linear(2, 2)
    load_over(nn.DataParallel(own), saved, store)
    assert frozen(own) == frozen(saved)


class Trainer:
    """It has the state dicts of its parts, as PyTorch's tutorials have it."""

    def __init__(self, **parts):
        self.parts = parts

    def state_dict(self):
        return {name: part.state_dict() for name, part in self.parts.items()}

    def load_state_dict(self, state):
        for name, part in self.parts.items():
            part.load_state_dict(state[name])


def test_a_module_within_another_owner(store):
    saved, own = layers(), layers()
    load_over(Trainer(model=own), Trainer(model=torch.compile(saved)), store)
    assert frozen(own) == frozen(saved)
    narrow = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 1))
    assert "'model/2.weight' is float32[1, 4]" in refusal(Trainer(model=narrow), store)[1]
    assert "is float16" in refusal(Trainer(model=layers().half()), store)[1]


def step(optimizer, times):
    def loss():
        optimizer.zero_grad()
        total = sum((each - 1).pow(4).sum() for each in optimizer.param_groups[0]["params"])
        total.backward()
        return total

    for _ in range(times):
        optimizer.step(loss)
    return optimizer


@pytest.mark.parametrize("around", [dict, Trainer])
@pytest.mark.parametrize("kind", ["LBFGS", "AdamW", "NAdam", "ASGD", "Adagrad", "Adafactor"])
def test_an_optimizer_resumes_from_an_earlier_or_a_later_step(store, kind, around):
    def job(steps):
        model, options = nn.Linear(3, 2), {"max_iter": 2} if kind == "LBFGS" else {}
        optimizer = getattr(torch.optim, kind)(model.parameters(), **options)
        return {"model": model, "optimizer": step(optimizer, steps)}

    for saved_steps, own_steps in ((3, 0), (3, 1), (1, 3), (0, 2)):
        saved, own = job(saved_steps), job(own_steps)
        group = own["optimizer"].param_groups[0]
        load_over(around(**own), around(**saved), store)
        assert own["optimizer"].param_groups[0] is group
        step(saved["optimizer"], 1), step(own["optimizer"], 1)
        assert frozen(own) == frozen(saved)


@pytest.mark.parametrize("around", [dict, Trainer])
def test_an_optimizers_state_is_not_cast_moved_or_garbled(store, device, around):
    def optimizer(rate):
        parameter = nn.Parameter(torch.ones(3, dtype=torch.bfloat16, device=device))
        return parameter, torch.optim.SGD([parameter], lr=torch.tensor(rate))

    (parameter, saved), (own_parameter, own) = optimizer(0.1), optimizer(0.2)
    saved.state[parameter].update(
        master=torch.rand(3, device=device),
        offloaded=torch.rand(3),
        codes=[torch.tensor([200, 201], dtype=torch.uint8, device=device)],
        mode="eight bits",
        table=numpy.arange(3),
    )
    rate, seen = own.param_groups[0]["lr"], []
    own.register_load_state_dict_post_hook(lambda it: seen.append(frozen(it)))
    load_over(around(optimizer=own), around(optimizer=saved), store)
    assert frozen(own) == seen[-1] == frozen(saved) and own.param_groups[0]["lr"] is rate
    state = own.state[own_parameter]
    assert (state["master"].device.type, state["offloaded"].device.type) == (device, "cpu")


def test_an_optimizer_that_cannot_be_kept_from_casting_is_refused(store):
    parameter = nn.Parameter(torch.ones(3, dtype=torch.bfloat16))
    saved, own = torch.optim.SGD([parameter]), torch.optim.SGD([parameter])
    saved.state[parameter]["master"] = torch.rand(3)

    class Enclosing:
        def state_dict(self):
            return own.state_dict()

        def load_state_dict(self, state):
            own.load_state_dict(state)

    save(saved, store, "run")
    assert "'state/0/master' would be bfloat16[3]" in refusal(Enclosing(), store)[1]
    holding = Enclosing()
    holding.context = types.SimpleNamespace(optimizer=own)
    load_into(holding, store, "run")
    assert frozen(own) == frozen(saved)


def test_an_optimizer_that_was_saved_on_the_host_follows_its_parameters(store, device):
    saved = step(torch.optim.Adam([nn.Parameter(torch.zeros(3))]), 1)
    own = torch.optim.Adam([nn.Parameter(torch.zeros(3, device=device))])
    load_over(own, saved, store)
    assert frozen(own) == frozen(saved)
    (state,) = step(own, 1).state.values()
    assert (state["exp_avg"].device.type, state["step"].device.type) == (device, "cpu")


@pytest.mark.parametrize("around", [dict, Trainer])
def test_another_kind_of_optimizer_is_refused(store, around):
    saved, own = nn.Linear(2, 2), nn.Linear(2, 2)
    with_momentum = step(torch.optim.SGD(saved.parameters(), momentum=0.9), 1)
    save(around(model=saved, optimizer=with_momentum), store, "run")
    state = around(model=own, optimizer=step(torch.optim.Adam(own.parameters()), 1))
    assert "the Adam has the setting 'betas'" in refusal(state, store)[1]


SCHEDULES = [
    lambda it: lr_scheduler.LambdaLR(it, lambda step: 0.9**step),
    lambda it: lr_scheduler.CyclicLR(it, 0.01, 0.1, 3),
    lambda it: lr_scheduler.OneCycleLR(it, 0.1, 20),
    lambda it: lr_scheduler.CosineAnnealingWarmRestarts(it, 2),
    lambda it: lr_scheduler.ReduceLROnPlateau(it, patience=1),
    lambda it: torch.optim.swa_utils.SWALR(it, 0.05),
    lambda it: lr_scheduler.SequentialLR(
        it, [lr_scheduler.LinearLR(it), lr_scheduler.MultiStepLR(it, [1, 4])], [2]
    ),
    lambda it: lr_scheduler.ChainedScheduler(
        [lr_scheduler.ConstantLR(it), lr_scheduler.ExponentialLR(it, 0.9)]
    ),
]


def test_schedules_and_the_gradient_scaler_resume(store):
    def run(state, steps):
        optimizer, schedule, scaler = state
        for _ in range(steps):
            scaler.scale(optimizer.param_groups[0]["params"][0].sum()).backward()
            scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
            schedule.step(*[1.0] * isinstance(schedule, lr_scheduler.ReduceLROnPlateau))
        return state

    def job(schedule, steps):
        optimizer = torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=0.1, momentum=0.9)
        scaler = torch.amp.GradScaler("cpu", growth_interval=2)
        return run([optimizer, schedule(optimizer), scaler], steps)

    for schedule in SCHEDULES:
        for saved_steps, own_steps in ((3, 0), (0, 3)):
            saved, own = job(schedule, saved_steps), job(schedule, own_steps)
            load_over(own, saved, store)
            assert frozen(own) == frozen(saved)
            assert frozen(run(own, 3)) == frozen(run(saved, 3))


def test_an_owner_may_take_other_shapes_and_more_keys(store):
    own = Holder(rows=torch.empty(0), parts=[], ids=numpy.zeros(1))
    saved = Holder(rows=torch.ones(3, dtype=torch.int8), parts=[torch.ones(2)], ids=numpy.ones(4))
    saved.best = torch.ones(())
    load_over(own, saved, store)
    assert frozen(own) == frozen(saved)


class Copying(Holder):
    def load_state_dict(self, state):
        for own, saved in zip(self.parts, state["parts"], strict=False):
            own.copy_(saved)


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        ({"parts": [torch.ones(1)]}, "'parts/0' is float32[3], but was saved as float32[1]"),
        ({"parts": [torch.ones(2)]}, "'parts/0' is float32[3], but was saved as float32[2]"),
        (
            {"parts": [torch.ones(3).double()]},
            "'parts/0' is float32[3], but was saved as float64[3]",
        ),
        ({"parts": [torch.ones(3)] * 2}, "'parts' is a list of 1, but was saved as a list of 2"),
        ({"parts": [torch.ones(3)], "n": 1}, "'n' is in the snapshot, but not in the state"),
    ],
)
def test_an_owner_that_casts_broadcasts_or_ignores_is_found_out(store, saved, words):
    save(saved, store, "run")
    assert refusal(Copying(parts=[torch.zeros(3)]), store)[1] == words


def test_an_owner_can_compare_its_own_values_with_the_saved(store):
    class Checking(Holder):
        def load_state_dict(self, state):
            assert state["words"] == self.words, "another vocabulary"

    with pytest.raises(AssertionError, match="another vocabulary"):
        load_over(Checking(words=["a"]), Checking(words=["b"]), store)


def test_an_error_in_one_load_state_dict_undoes_the_others(store):
    class Generator:
        def state_dict(self):
            return {"state": torch.get_rng_state()}

        def load_state_dict(self, state):
            torch.set_rng_state(state["state"])

    def job(version):
        model = Network(version, width=4)
        optimizer = step(torch.optim.Adam(model.parameters()), version)
        return [[version], model, optimizer, Generator(), Failing(version=version)]

    save(job(2), store, "run")
    own = job(1)
    before = frozen(own)
    with pytest.raises(RuntimeError, match="another version"):
        load_into(own, store, "run")
    assert frozen(own) == before


class Log:
    """It adds what it is given to what it has."""

    def __init__(self, *losses):
        self.all, self.by_split = list(losses), {"train": list(losses)}
        self.counts, self.recent = collections.Counter(losses), collections.deque(losses, 9)

    def state_dict(self):
        return copy.deepcopy([self.all, self.by_split, self.counts, list(self.recent)])

    def load_state_dict(self, state):
        self.all += state[0]
        self.by_split["train"] += state[1]["train"]
        self.counts.update(state[2])
        self.recent.extend(state[3])


def test_an_owner_that_appends_gets_each_item_once(store):
    state, saved = [layers(), Log(), {"step": 0}], [layers(), Log(3, 2), {"step": 2}]
    load_over(state, saved, store)
    assert frozen(state) == frozen(saved)


class AroundModel:
    def __init__(self, is_tied, give):
        self.model, self.give = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), give
        if is_tied:
            self.model[1].weight = self.model[0].weight

    def state_dict(self):
        return {"model": {key: self.give(each) for key, each in self.model.state_dict().items()}}

    def load_state_dict(self, state):
        self.model.load_state_dict(state["model"])


@pytest.mark.parametrize("give", [torch.detach, torch.clone])
def test_an_owners_tied_weights_take_one_value(store, give):
    state, saved = AroundModel(True, give), AroundModel(True, give)
    load_over(state, saved, store)
    assert frozen(state) == frozen(saved)
    save(AroundModel(False, give), store, "run")
    assert "'model/0.weight' shares memory with 'model/1.weight'" in refusal(state, store)[1]


def test_an_owner_may_part_tensors_that_share_memory(store):
    def build(steps):
        model = nn.Linear(2, 2)
        optimizer = torch.optim.SGD(model.parameters(), lr=torch.tensor(0.1))
        phases = [lr_scheduler.LinearLR(optimizer), lr_scheduler.CosineAnnealingLR(optimizer, 9)]
        schedule = lr_scheduler.SequentialLR(optimizer, phases, [2])
        average = Holder(weight=model.weight.detach())
        for _ in range(steps):
            schedule.step()
            average.weight = average.weight / 2
        return [average, model, optimizer, schedule]

    state, saved = build(0), build(4)
    load_over(state, saved, store)
    assert frozen(state) == frozen(saved)


class Clearing(Holder):
    def load_state_dict(self, state):
        for key, own in vars(self).items():
            own[:] = 0
            own += state[key]


def test_an_owner_may_clear_tensors_of_any_size(store):
    state = Clearing(tensor=torch.ones(3), array=numpy.ones(3))
    saved = Clearing(tensor=torch.rand(3), array=numpy.arange(3.0))
    load_over(state, saved, store)
    assert frozen(state) == frozen(saved)
