"""Compares a state with a saved one, and plans the load. It writes nothing."""

import copy
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from flashstore.torch._attributes import Attributes
from flashstore.torch._description import Saved, SavedQuantized, SavedTensor, parameters_of
from flashstore.torch._generators import GeneratorState, generator_kind
from flashstore.torch._load_calls import Difference, LoadCall
from flashstore.torch._loading import Loader, Restore, Target
from flashstore.torch._mismatches import TENSORS, form_of, kind_of, raise_mismatches
from flashstore.torch._modules import custom_loading_of, named_as
from flashstore.torch._optimizers import has_hooks, is_optimizer_state
from flashstore.torch._places import Place, Rule
from flashstore.torch._subclasses import (
    has_subclass,
    is_copied_by_detach,
    is_wrapper,
    parts_of,
    with_subclasses,
)
from flashstore.torch._tensors import have_same_bits, identity, is_expanded, require_memory
from flashstore.torch._values import (
    are_same,
    backward_axes,
    contents_of,
    fields_of,
    is_constant,
    is_record,
    is_stateful,
    is_tensor_or_array,
    metadata_of,
    name_of,
    of_own_type,
    record_like,
    tensor_over,
    tuple_like,
    walk,
)


def _is_plain(value: object) -> bool:
    """Whether it holds no tensor, and nothing with load_state_dict()."""
    return not any(
        isinstance(each, torch.Tensor | SavedQuantized)
        or (not each.is_array if isinstance(each, SavedTensor) else is_stateful(each))
        for each in walk(value)
    )


@dataclass(frozen=True)
class Update:
    name: str
    container: Any  # the caller's
    contents: Any


class Plan:
    """The plan of a load. Making it raises MismatchError for every mismatch that can be found
    without running a load_state_dict()."""

    def __init__(
        self, state: object, saved: Saved, loader: Loader, strict: bool, clashes: dict[object, str]
    ) -> None:
        self.saved, self.loader, self.strict, self._clashes = saved, loader, strict, clashes
        self.updates: list[Update] = []
        self.quantized: list[tuple[torch.Tensor, torch.Tensor]] = []  # the caller's, and new ones
        self.load_calls: list[LoadCall] = []
        self._mismatches: list[str] = []
        self._seen: dict[int, tuple[object, object, Place]] = {}
        self._taken = self._skipped = 0
        loaded = self._match(state, saved.state, Place())
        if not self._mismatches:
            self._require_some_taken(Place(), 0, 0)
            if not are_same(loaded, state):
                self._mismatches.append(
                    f"the state is {kind_of(state)}, which cannot change: put it in a dict or list"
                )
        raise_mismatches(saved.name, self._mismatches)

    def _require_some_taken(self, place: Place, taken: int, skipped: int) -> None:
        if not self.strict and self._taken == taken and self._skipped > skipped:
            self._mismatches.append(f"{place} has no key in common with the snapshot")

    def _allocate(self, saved: object, place: Place) -> Any:
        self._taken += 1
        return self._new(saved, place)

    def _new(self, saved: object, place: Place) -> Any:
        if type(saved) not in (int, float, str) and has_subclass(saved):
            self._mismatches.append(
                f"{place} was saved with a tensor subclass, and a load makes none: put one there"
            )
        return self.loader.allocate(saved, place.device_for)

    def _leave_to_owner(self, place: Place, message: str, own: object, form: object = None) -> None:
        """Lets the owner's load_state_dict() deal with a difference, if the place's rule allows
        that. `form` is what the owner must have there afterwards."""
        if place.load_call is None or place.rule is Rule.PLAN:
            self._mismatches.append(message)
        elif place.rule is not Rule.SNAPSHOT:
            keys = place.path[len(place.load_call.path) :]
            is_known = place.rule is Rule.OWNER
            place.load_call.differences.append(
                Difference(message, keys, own, form if is_known else None)
            )

    def _differ(self, own: object, saved: object, place: Place) -> Any:
        message = f"{place} is {kind_of(own)}, but was saved as {kind_of(saved)}"
        if place.rule is Rule.PLAN or any(map(is_stateful, walk(own))):
            self._mismatches.append(message)
            return own
        self._leave_to_owner(place, message, own, form_of(saved))
        return self._allocate(saved, place)

    def _match(self, own: Any, saved: Any, place: Place) -> Any:
        """Returns what is to stand in the place of `own`."""
        if type(own) is type(saved) and type(own) in (int, float, str):  # lists of these are long
            self._taken += 1
            return saved
        if is_wrapper(own):
            return self._match_wrapper(own, saved, place)
        if is_tensor_or_array(own):
            return self._match_tensor(own, saved, place)
        if is_stateful(own):
            if self._is_first_visit(own, saved, place):
                self._match_stateful(own, saved, place)
            return own
        if own is None or (is_constant(own) and (place.rule is not Rule.PLAN or _is_plain(saved))):
            return of_own_type(own, self._allocate(saved, place))
        if isinstance(own, Mapping) and isinstance(saved, dict):
            return self._match_mapping(own, saved, place)
        if isinstance(own, list | tuple) and isinstance(saved, list | tuple):
            return self._match_sequence(own, saved, place)
        if is_record(own) and is_record(saved):
            return self._match_record(own, saved, place)
        if isinstance(own, deque) and kind_of(own) == kind_of(saved):
            return self._match_deque(own, saved, place)
        if generator_kind(own) and kind_of(own) == kind_of(saved):
            self._taken += 1
            if self._is_first_visit(own, saved, place):
                owner = GeneratorState(own)
                self.load_calls.append(LoadCall(owner, place.path, owner.state_dict(), saved.state))
            return own
        for kind, saved_kinds in ((set, set | frozenset), (bytearray, bytes | bytearray)):
            if isinstance(own, kind) and isinstance(saved, saved_kinds):
                self._taken += 1
                return self._update(own, kind(saved), saved, place)
        return self._differ(own, saved, place)

    def _tie(self, place: Place, this: object, that: object) -> bool:
        """Makes the loader check that two saved tensors are equal. Returns False if they cannot
        be."""
        if not isinstance(this, SavedTensor) or not isinstance(that, SavedTensor):
            return False
        if this.region != that.region and kind_of(this) == kind_of(that):
            scratch = torch.empty(this.shape, dtype=this.dtype, device=place.device_for(this))
            for each in (this, that):
                self.loader.add(Target(scratch, each.region, each.region, is_new=True))
        return kind_of(this) == kind_of(that)

    def _tie_copies(self, own: Mapping[Any, Any], saved: dict[Any, Any], place: Place) -> None:
        """A state dict of copies, as from cpu() or clone(), does not show which are tied."""
        for names in place.load_call.ties if place.load_call else ():
            if all(name in saved and isinstance(own.get(name), torch.Tensor) for name in names):
                this, that = (own[name] for name in names)
                if have_same_bits(this, that) and identity(this) != identity(that):
                    self._tie(place, *(saved[name] for name in names))

    def _is_first_visit(self, own: object, saved: object, place: Place) -> bool:
        """Whether `own` is met for the first time. An object that is in two places can be loaded
        only if both were saved with the same value."""
        _, first, first_place = self._seen.setdefault(id(own), (own, saved, place))
        if first_place is place:
            return True

        self._taken += 1
        if not are_same(first, saved, partial(self._tie, place)):
            self._mismatches.append(
                f"{first_place} and {place} are one object, but were saved with different values"
            )
        return False

    def _update(self, own: Any, loaded: Any, saved: object, place: Place) -> Any:
        """A load_state_dict() gets new containers, as it would from torch.load(). Any other
        container is changed in place."""
        if place.load_call:
            return loaded
        if self._is_first_visit(own, saved, place):
            name = name_of(place.path)
            self.updates.append(Update(name, own, contents_of(loaded)))
            if metadata_of(own) and metadata_of(loaded):
                self.updates.append(Update(name, vars(own), vars(own) | vars(loaded)))
        return own

    def _match_tensor(self, own: Any, saved: Any, place: Place) -> Any:
        is_tensor = isinstance(own, torch.Tensor)
        if is_tensor and is_lazy(own) and place.rule is not Rule.PLAN:
            return self._differ(own, saved, place)
        is_quantized = is_tensor and not is_lazy(own) and own.is_quantized
        if is_tensor and not is_quantized:
            require_memory(own, name_of(place.path))
        fits = isinstance(saved, TENSORS) and kind_of(own) == kind_of(saved)
        if place.rule is Rule.SNAPSHOT and is_tensor and isinstance(saved, TENSORS):
            # If an optimizer's state has another dtype, its parameters probably do too.
            place = place if own.dtype == saved.dtype else replace(place, rule=Rule.PLAN)
        if not fits:
            return self._differ(own, saved, place)
        if place.load_call and (is_quantized or place.rule is Rule.MIGRATION):
            place.load_call.is_needed = True
            place.load_call.displaced.append(own)
            return self._allocate(saved, place)
        if is_quantized:
            return self._match_quantized(own, saved, place)
        tensor = tensor_over(own)
        if tensor is None or is_expanded(tensor):
            obstacle = "is expanded" if is_tensor else "is read-only, masked or oddly laid out"
            self._leave_to_owner(place, f"{place} {obstacle}, so it cannot be written to", own)
            return own if place.rule is Rule.PLAN else self._allocate(saved, place)
        clash = self._clashes.get(identity(tensor))
        if clash and place.load_call and place.rule is not Rule.PLAN:
            keys = place.path[len(place.load_call.path) :]
            place.load_call.differences.append(
                Difference(clash, keys, own, form_of(saved), is_shared=True)
            )
            return self._allocate(saved, place)
        self._taken += 1
        flipped = () if is_tensor else backward_axes(own)
        self.loader.add(Target(tensor, saved.region, name_of(place.path), flipped))
        return own

    def _match_wrapper(self, own: torch.Tensor, saved: Any, place: Place) -> Any:
        if kind_of(own) != kind_of(saved):
            return self._differ(own, saved, replace(place, rule=Rule.PLAN))
        parts = parts_of(own)
        if parts.keys() != saved.keys():
            self._mismatches.append(f"{place} has the parts {[*parts]}, but had {[*saved]}")
            return own
        for name, part in parts.items():
            self._match(part, saved[name], Place((*place.path, name)))
        if place.load_call and not place.load_call.is_needed:
            place.load_call.is_needed = is_copied_by_detach(own)
        return own

    def _match_record(self, own: Any, saved: Any, place: Place) -> Any:
        """A frozen dataclass is replaced, as a tuple is."""
        fields = fields_of(own)
        loaded = self._match_items(fields, fields_of(saved), place)
        if place.load_call:
            return record_like(own, loaded)
        if getattr(getattr(own, "__dataclass_params__", None), "frozen", False):
            return own if are_same(fields, loaded) else record_like(own, loaded)
        if self._is_first_visit(own, saved, place):
            self.updates.append(Update(name_of(place.path), Attributes(own), loaded))
        return own

    def _match_deque(self, own: deque[Any], saved: deque[Any], place: Place) -> Any:
        """Its items are data, so it takes the saved ones, however many it has."""
        if any(map(is_stateful, walk(own))):
            return self._differ(own, saved, place)
        return self._update(own, self._allocate(saved, place), saved, place)

    def _match_quantized(self, own: torch.Tensor, saved: SavedQuantized, place: Place) -> Any:
        """A quantized tensor's scales are not in its memory, so only copy_() can change them."""
        loaded = self._allocate(saved, place)
        if own.qscheme() != loaded.qscheme():
            self._mismatches.append(f"{place} is {own.qscheme()}, but was {loaded.qscheme()}")
        elif self._is_first_visit(own, saved, place):
            self.quantized.append((own, loaded))
        return own

    def _match_stateful(self, own: Any, saved: Any, place: Place) -> None:
        load_call = LoadCall(own, place.path, own.state_dict())
        place = Place(place.path, load_call, Rule.OWNER)
        before, own_state = (self._taken, self._skipped), load_call.before
        if isinstance(own, torch.nn.Module) and isinstance(load_call.before, Mapping):
            if not isinstance(saved, dict):
                self._differ(own, saved, replace(place, rule=Rule.PLAN))
                return
            saved = named_as(load_call.before, saved)
            custom = custom_loading_of(own, load_call.before, saved)
            load_call.is_needed = custom.runs_code
            place = replace(place, rule=Rule.PLAN, custom=custom)
        elif isinstance(own, torch.optim.Optimizer) and is_optimizer_state(load_call.before):
            if not self._has_same_parameters(own, saved, place):
                return
            if has_hooks(own):
                own_state = with_subclasses(own, own_state, saved)
        elif isinstance(load_call.before, Mapping) and not isinstance(saved, dict):
            self._differ(own, saved, replace(place, rule=Rule.PLAN))
            return
        load_call.loaded = self._match(own_state, saved, place)
        self._require_some_taken(place, *before)
        if load_call.is_needed:
            self.load_calls.append(load_call)

    def _has_same_parameters(self, own: torch.optim.Optimizer, saved: Any, place: Place) -> bool:
        """Compares the parameters' shapes, since a new optimizer has no state to compare with the
        saved one."""
        if not is_optimizer_state(saved):
            self._differ(own, saved, replace(place, rule=Rule.PLAN))
            return False
        before = len(self._mismatches)
        sizes = [len(group["params"]) for group in own.param_groups]
        saved_sizes = [len(group["params"]) for group in saved["param_groups"]]
        if sizes != saved_sizes:
            self._mismatches.append(
                f"{place} has groups of {sizes} parameters, but was saved with {saved_sizes}"
            )
            return False
        shapes = self.saved.optimizers.get(name_of(place.path), [])
        for index, (parameter, shape) in enumerate(zip(parameters_of(own), shapes, strict=False)):
            if not is_lazy(parameter) and list(parameter.shape) != shape:
                self._mismatches.append(
                    f"parameter {index} of {place} is {list(parameter.shape)}, but was {shape}"
                )
        return len(self._mismatches) == before

    def _takes_any_keys(self, own: Mapping[Any, Any], saved: object, place: Place) -> bool:
        """Whether the mapping's keys are data, rather than the names of parts that it must have."""
        if place.rule in (Rule.SNAPSHOT, Rule.MIGRATION):
            return True
        is_placeholder = not own and place.path and place.load_call is None
        is_counter = isinstance(own, Counter | defaultdict)
        return bool(is_placeholder or is_counter) and (place.rule is Rule.OWNER or _is_plain(saved))

    def _match_items(self, own: Mapping[Any, Any], saved: dict[Any, Any], place: Place) -> Any:
        """Returns the items that `own` is to have."""
        is_of_a_module = bool(place.custom or metadata_of(own) or metadata_of(saved))
        if is_of_a_module and not place.custom:
            saved = named_as(own, saved)
        if place.rule is Rule.OWNER and is_optimizer_state(own) and is_optimizer_state(saved):
            place = replace(place, rule=Rule.SNAPSHOT)
        self._tie_copies(own, saved, place)
        before = self._taken, self._skipped
        is_open = self._takes_any_keys(own, saved, place)
        loaded = copy.copy(saved)
        if isinstance(own, defaultdict):
            loaded = defaultdict(own.default_factory, saved)
        for key, each in saved.items():
            if key in own:
                loaded[key] = self._match(own[key], each, place / key)
            elif is_open or self._takes_extra_key(own, key, each, place):
                loaded[key] = self._new(each, place / key)
                self._taken += bool(is_open or place.custom or not own)
            else:
                del loaded[key]
        has_other_keys = any(key not in own for key in loaded)
        for key in [key for key in own if key not in saved and not is_open]:
            if self._keeps_missing_key(own[key], key, place, has_other_keys):
                loaded[key] = own[key]
        if is_of_a_module and not place.custom:
            self._require_some_taken(place, *before)
        if place.load_call is None and not is_open and not isinstance(own, OrderedDict):
            return {key: loaded[key] for key in own if key in loaded}
        return loaded

    def _match_mapping(self, own: Mapping[Any, Any], saved: dict[Any, Any], place: Place) -> Any:
        loaded = self._match_items(own, saved, place)
        if place.load_call is None and not isinstance(own, MutableMapping):
            if not are_same(own, loaded):
                self._mismatches.append(f"{place} is a {type(own).__name__}, which cannot change")
            return own
        return self._update(own, loaded, saved, place)

    def _takes_extra_key(
        self, own: Mapping[Any, Any], key: object, saved: object, place: Place
    ) -> bool:
        """An owner may gain keys as it runs: in its state dict itself, or in an empty dict."""
        within, load_call = place / key, place.load_call
        message = f"{within} is in the snapshot, but not in the state"
        is_left_to_owner = within.rule is not Rule.PLAN and bool(
            place.custom
            or not own
            or (load_call and place.path == load_call.path if self.strict else _is_plain(own))
        )
        if is_left_to_owner:
            is_checked = self.strict and not place.custom
            self._leave_to_owner(within, message, None, form_of(saved) if is_checked else None)
        elif self.strict:
            self._mismatches.append(message)
        self._skipped += not is_left_to_owner
        return is_left_to_owner

    def _keeps_missing_key(
        self, own: object, key: object, place: Place, may_be_renamed: bool
    ) -> bool:
        within = place / key
        message = f"{within} is in the state, but not in the snapshot"
        if place.custom and within.rule is not Rule.PLAN and (self.strict or may_be_renamed):
            self._leave_to_owner(within, message, own)
            return False
        self._skipped += 1
        if self.strict:
            self._mismatches.append(message)
        return True

    def _match_sequence(self, own: Sequence[Any], saved: Any, place: Place) -> Any:
        if len(own) != len(saved) and not (_is_plain(own) and _is_plain(saved)):
            if place.rule is Rule.PLAN or any(map(is_stateful, walk(own[len(saved) :]))):
                return self._differ(own, saved, replace(place, rule=Rule.PLAN))
            message = f"{place} is {kind_of(own)}, but was saved as {kind_of(saved)}"
            self._leave_to_owner(place, message, own[len(saved) :], form_of(saved))
        loaded = [
            self._match(own[i], each, place / i) if i < len(own) else self._allocate(each, place)
            for i, each in enumerate(saved)
        ]
        self._taken += len(own) > len(saved)
        if isinstance(own, tuple):
            return tuple_like(own, loaded)
        return self._update(own, loaded, saved, place)


def plan_load(state: object, saved: Saved, restore: Restore, strict: bool) -> Plan:
    """Where shared memory cannot hold the saved values, an owner may take new tensors instead."""
    plan = Plan(state, saved, Loader(restore), strict, {})
    if (clashes := plan.loader.find_clashes()) and plan.load_calls:
        plan = Plan(state, saved, Loader(restore), strict, clashes)
        clashes = plan.loader.find_clashes()
    raise_mismatches(saved.name, list(clashes.values()))
    return plan
