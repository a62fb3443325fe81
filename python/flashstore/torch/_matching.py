"""Holds a state against a saved one, and plans the load. It writes nothing."""

import copy
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from flashstore.torch._description import Saved, SavedQuantized, SavedTensor, parameters_of
from flashstore.torch._handover import Doubt, Handover
from flashstore.torch._loading import Loader, Restore, Target
from flashstore.torch._mismatches import TENSORS, form_of, kind_of, raise_mismatches
from flashstore.torch._modules import customs_of, named_as
from flashstore.torch._optimizers import is_optimizer_state
from flashstore.torch._places import Place, Rule
from flashstore.torch._tensors import have_same_bits, identity, is_expanded, require_memory
from flashstore.torch._values import (
    are_same,
    backward_axes,
    contents_of,
    is_constant,
    is_stateful,
    is_tensor_or_array,
    metadata_of,
    name_of,
    of_own_type,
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
    """Raises MismatchError for all that it can tell without running a load_state_dict()."""

    def __init__(
        self, state: object, saved: Saved, loader: Loader, strict: bool, clashes: dict[object, str]
    ) -> None:
        self.saved, self.loader, self.strict, self._clashes = saved, loader, strict, clashes
        self.updates: list[Update] = []
        self.quantized: list[tuple[torch.Tensor, torch.Tensor]] = []  # the caller's, and new ones
        self.handovers: list[Handover] = []
        self._mismatches: list[str] = []
        self._seen: dict[int, tuple[object, object, Place]] = {}
        self._taken = self._passed_over = 0
        loaded = self._match(state, saved.state, Place())
        if not self._mismatches:
            self._require_some_taken(Place(), 0, 0)
            if not are_same(loaded, state):
                self._mismatches.append(
                    f"the state is {kind_of(state)}, which cannot change: put it in a dict or list"
                )
        raise_mismatches(saved.name, self._mismatches)

    def _require_some_taken(self, place: Place, taken: int, passed_over: int) -> None:
        if not self.strict and self._taken == taken and self._passed_over > passed_over:
            self._mismatches.append(f"{place} has no key in common with the snapshot")

    def _allocate(self, saved: object, place: Place) -> Any:
        self._taken += 1
        return self.loader.allocate(saved, place.device_for)

    def _doubt(self, place: Place, message: str, own: object, form: object = None) -> None:
        """Leaves a difference to the owner. `form` is what it must then have in that place."""
        if place.handover is None or place.rule is Rule.PLAN:
            self._mismatches.append(message)
        elif place.rule is not Rule.SNAPSHOT:
            keys = place.path[len(place.handover.path) :]
            is_known = place.rule is Rule.OWNER
            place.handover.doubts.append(Doubt(message, keys, own, form if is_known else None))

    def _differ(self, own: object, saved: object, place: Place) -> Any:
        message = f"{place} is {kind_of(own)}, but was saved as {kind_of(saved)}"
        if place.rule is Rule.PLAN or any(map(is_stateful, walk(own))):
            self._mismatches.append(message)
            return own
        self._doubt(place, message, own, form_of(saved))
        return self._allocate(saved, place)

    def _match(self, own: Any, saved: Any, place: Place) -> Any:
        """Returns what is to stand in the place of `own`."""
        if type(own) is type(saved) and type(own) in (int, float, str):  # lists of these are long
            self._taken += 1
            return saved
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
        for kind, saved_kinds in ((set, set | frozenset), (bytearray, bytes | bytearray)):
            if isinstance(own, kind) and isinstance(saved, saved_kinds):
                self._taken += 1
                return self._update(own, kind(saved), saved, place)
        return self._differ(own, saved, place)

    def _tie(self, place: Place, this: object, that: object) -> bool:
        """Has the loader find out whether two saved tensors are equal. False if they cannot be."""
        if not isinstance(this, SavedTensor) or not isinstance(that, SavedTensor):
            return False
        if this.region != that.region and kind_of(this) == kind_of(that):
            scratch = torch.empty(this.shape, dtype=this.dtype, device=place.device_for(this))
            for each in (this, that):
                self.loader.add(Target(scratch, each.region, each.region, is_new=True))
        return kind_of(this) == kind_of(that)

    def _tie_copies(self, own: Mapping[Any, Any], saved: dict[Any, Any], place: Place) -> None:
        """A state dict of copies, as from cpu() or clone(), does not show which are tied."""
        for names in place.handover.ties if place.handover else ():
            if all(name in saved and isinstance(own.get(name), torch.Tensor) for name in names):
                this, that = (own[name] for name in names)
                if have_same_bits(this, that) and identity(this) != identity(that):
                    self._tie(place, *(saved[name] for name in names))

    def _is_first_visit(self, own: object, saved: object, place: Place) -> bool:
        """One object in two places can take only what was the same in both."""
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
        """An owner gets new containers, as from torch.load(). Any other is changed in place."""
        if place.handover:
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
            # Its state of another dtype is a sign that its parameters have one too.
            place = place if own.dtype == saved.dtype else replace(place, rule=Rule.PLAN)
        if not fits:
            return self._differ(own, saved, place)
        if place.handover and (is_quantized or place.rule is Rule.MIGRATION):
            place.handover.is_needed = True
            place.handover.displaced.append(own)
            return self._allocate(saved, place)
        if is_quantized:
            return self._match_quantized(own, saved, place)
        tensor = tensor_over(own)
        if tensor is None or is_expanded(tensor):
            obstacle = "is expanded" if is_tensor else "is read-only, masked or oddly laid out"
            self._doubt(place, f"{place} {obstacle}, so it cannot be written to", own)
            return own if place.rule is Rule.PLAN else self._allocate(saved, place)
        clash = self._clashes.get(identity(tensor))
        if clash and place.handover and place.rule is not Rule.PLAN:
            keys = place.path[len(place.handover.path) :]
            place.handover.doubts.append(Doubt(clash, keys, own, form_of(saved), is_shared=True))
            return self._allocate(saved, place)
        self._taken += 1
        flipped = () if is_tensor else backward_axes(own)
        self.loader.add(Target(tensor, saved.region, name_of(place.path), flipped))
        return own

    def _match_quantized(self, own: torch.Tensor, saved: SavedQuantized, place: Place) -> Any:
        """Its scales are not in its memory, so it takes copy_() to change them."""
        loaded = self._allocate(saved, place)
        if own.qscheme() != loaded.qscheme():
            self._mismatches.append(f"{place} is {own.qscheme()}, but was {loaded.qscheme()}")
        elif self._is_first_visit(own, saved, place):
            self.quantized.append((own, loaded))
        return own

    def _match_stateful(self, own: Any, saved: Any, place: Place) -> None:
        handover = Handover(own, place.path, own.state_dict())
        place = Place(place.path, handover, Rule.OWNER)
        before = self._taken, self._passed_over
        if isinstance(own, torch.nn.Module) and isinstance(handover.before, Mapping):
            if not isinstance(saved, dict):
                self._differ(own, saved, replace(place, rule=Rule.PLAN))
                return
            saved = named_as(handover.before, saved)
            customs = customs_of(own, handover.before, saved)
            handover.is_needed = customs.runs_code
            place = replace(place, rule=Rule.PLAN, customs=customs)
        elif isinstance(own, torch.optim.Optimizer) and is_optimizer_state(handover.before):
            if not self._has_same_parameters(own, saved, place):
                return
        elif isinstance(handover.before, Mapping) and not isinstance(saved, dict):
            self._differ(own, saved, replace(place, rule=Rule.PLAN))
            return
        handover.loaded = self._match(handover.before, saved, place)
        self._require_some_taken(place, *before)
        if handover.is_needed:
            self.handovers.append(handover)

    def _has_same_parameters(self, own: torch.optim.Optimizer, saved: Any, place: Place) -> bool:
        """A new optimizer has no tensors to hold against the saved ones."""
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
        """Whether its keys are data, and not the names of parts that it must have."""
        if place.rule in (Rule.SNAPSHOT, Rule.MIGRATION):
            return True
        is_a_blank = not own and place.path and place.handover is None
        is_a_tally = isinstance(own, Counter | defaultdict)
        return bool(is_a_blank or is_a_tally) and (place.rule is Rule.OWNER or _is_plain(saved))

    def _match_mapping(self, own: Mapping[Any, Any], saved: dict[Any, Any], place: Place) -> Any:
        is_of_a_module = bool(place.customs or metadata_of(own) or metadata_of(saved))
        if is_of_a_module and not place.customs:
            saved = named_as(own, saved)
        if place.rule is Rule.OWNER and is_optimizer_state(own) and is_optimizer_state(saved):
            place = replace(place, rule=Rule.SNAPSHOT)
        self._tie_copies(own, saved, place)
        before = self._taken, self._passed_over
        is_open = self._takes_any_keys(own, saved, place)
        loaded = copy.copy(saved)
        if isinstance(own, defaultdict):
            loaded = defaultdict(own.default_factory, saved)
        for key, each in saved.items():
            if key in own:
                loaded[key] = self._match(own[key], each, place / key)
            elif is_open or self._takes_extra_key(own, key, each, place):
                loaded[key] = self.loader.allocate(each, place.device_for)
                self._taken += bool(is_open or place.customs or not own)
            else:
                del loaded[key]
        has_other_keys = any(key not in own for key in loaded)
        for key in [key for key in own if key not in saved and not is_open]:
            if self._keeps_missing_key(own[key], key, place, has_other_keys):
                loaded[key] = own[key]
        if is_of_a_module and not place.customs:
            self._require_some_taken(place, *before)

        if place.handover is None and not isinstance(own, MutableMapping):
            if not are_same(own, loaded):
                self._mismatches.append(f"{place} is a {type(own).__name__}, which cannot change")
            return own
        if place.handover is None and not is_open and not isinstance(own, OrderedDict):
            loaded = {key: loaded[key] for key in own if key in loaded}
        return self._update(own, loaded, saved, place)

    def _takes_extra_key(
        self, own: Mapping[Any, Any], key: object, saved: object, place: Place
    ) -> bool:
        """An owner may gain keys as it runs: in its state dict itself, or in an empty dict."""
        within, handover = place / key, place.handover
        message = f"{within} is in the snapshot, but not in the state"
        is_left_to_owner = within.rule is not Rule.PLAN and bool(
            place.customs
            or not own
            or (handover and place.path == handover.path if self.strict else _is_plain(own))
        )
        if is_left_to_owner:
            is_checked = self.strict and not place.customs
            self._doubt(within, message, None, form_of(saved) if is_checked else None)
        elif self.strict:
            self._mismatches.append(message)
        self._passed_over += not is_left_to_owner
        return is_left_to_owner

    def _keeps_missing_key(
        self, own: object, key: object, place: Place, may_be_renamed: bool
    ) -> bool:
        within = place / key
        message = f"{within} is in the state, but not in the snapshot"
        if place.customs and within.rule is not Rule.PLAN and (self.strict or may_be_renamed):
            self._doubt(within, message, own)
            return False
        self._passed_over += 1
        if self.strict:
            self._mismatches.append(message)
        return True

    def _match_sequence(self, own: Sequence[Any], saved: Any, place: Place) -> Any:
        if len(own) != len(saved) and not (_is_plain(own) and _is_plain(saved)):
            if place.rule is Rule.PLAN or any(map(is_stateful, walk(own[len(saved) :]))):
                return self._differ(own, saved, replace(place, rule=Rule.PLAN))
            message = f"{place} is {kind_of(own)}, but was saved as {kind_of(saved)}"
            self._doubt(place, message, own[len(saved) :], form_of(saved))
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
    if (clashes := plan.loader.find_clashes()) and plan.handovers:
        plan = Plan(state, saved, Loader(restore), strict, clashes)
        clashes = plan.loader.find_clashes()
    raise_mismatches(saved.name, list(clashes.values()))
    return plan
