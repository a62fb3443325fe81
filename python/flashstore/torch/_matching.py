"""Holds a state against a saved one, and plans the load. Nothing is written unless they agree."""

import copy
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from flashstore._errors import MismatchError
from flashstore.torch._description import (
    MAX_DEPTH,
    Path,
    Saved,
    SavedTensor,
    is_stateful,
    name_of,
    parameters_of,
)
from flashstore.torch._loading import Device, Loader
from flashstore.torch._tensors import dtype_name, require_memory

MAX_NAMED_MISMATCHES = 20


def raise_mismatches(snapshot: str, mismatches: list[str]) -> None:
    if mismatches:
        named = mismatches[:MAX_NAMED_MISMATCHES]
        if more := len(mismatches) - len(named):
            named.append(f"and {more} more")
        raise MismatchError(
            "\n  ".join([f"{snapshot} does not fit, so nothing was loaded:", *named])
        )


def kind_of(value: Any) -> str:
    if isinstance(value, torch.Tensor | SavedTensor):
        return f"{dtype_name(value.dtype)}{list(value.shape)}"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else f"of type {type(value).__name__}"


def _is_plain(value: object, depth: int = 0) -> bool:
    if isinstance(value, SavedTensor):
        return value.is_array
    if isinstance(value, Mapping | list | tuple):
        parts = value.values() if isinstance(value, Mapping) else value
        return depth < MAX_DEPTH and all(_is_plain(each, depth + 1) for each in parts)
    return not isinstance(value, torch.Tensor) and not is_stateful(value)


@dataclass(frozen=True)
class _Place:
    path: Path = ()
    owner: object = None  # whose state_dict() this lies in

    def __truediv__(self, key: object) -> "_Place":
        return _Place((*self.path, key), self.owner)

    def __str__(self) -> str:
        return repr(name_of(self.path))

    @property
    def grows(self) -> bool:
        """Whether its owner may make tensors only as it runs, as optimizers do."""
        return self.owner is not None and not isinstance(self.owner, torch.nn.Module)

    def device_for(self, saved: SavedTensor) -> Device:
        if saved.device.type != "cuda" or not torch.cuda.is_available():
            return "cpu"
        if isinstance(self.owner, torch.optim.Optimizer):
            # Its load_state_dict() moves those whose parameter is elsewhere.
            first: torch.Tensor = self.owner.param_groups[0]["params"][0]
            return first.device
        return "cuda"


class Plan:
    def __init__(self, state: object, saved: Saved, loader: Loader, strict: bool) -> None:
        self._saved, self._loader, self._strict = saved, loader, strict
        self._mismatches: list[str] = []
        self._updates: list[Callable[[], object]] = []
        self._match(state, saved.state, _Place())
        raise_mismatches(saved.name, self._mismatches)

    def update_plain_values(self) -> None:
        """Follows the loading of the tensors."""
        for update in self._updates:
            update()

    def _differ(self, own: object, saved: object, place: _Place) -> None:
        self._mismatches.append(f"{place} is {kind_of(own)}, but was saved as {kind_of(saved)}")

    def _match(self, own: Any, saved: Any, place: _Place) -> Any:
        """Returns what is to stand in the place of `own`."""
        if isinstance(own, torch.Tensor):
            self._match_tensor(own, saved, place)
        elif is_stateful(own):
            self._match_stateful(own, saved, replace(place, owner=own))
        elif place.path and _is_plain(own) and (own is None or place.grows or _is_plain(saved)):
            return self._loader.allocate(saved, place.device_for)
        elif isinstance(own, Mapping) and isinstance(saved, dict):
            return self._match_mapping(own, saved, place)
        elif isinstance(own, list | tuple) and isinstance(saved, list | tuple):
            return self._match_sequence(own, saved, place)
        else:
            self._differ(own, saved, place)
        return own

    def _match_tensor(self, own: torch.Tensor, saved: object, place: _Place) -> None:
        require_memory(own, name_of(place.path))
        axes = zip(own.shape, own.stride(), strict=True)
        if not isinstance(saved, SavedTensor) or kind_of(own) != kind_of(saved):
            self._differ(own, saved, place)
        elif own.numel() and any(length > 1 and stride == 0 for length, stride in axes):
            self._mismatches.append(f"{place} is expanded, so it cannot be written to")
        else:
            self._loader.fill(own, saved.region)

    def _match_stateful(self, own: Any, saved: object, place: _Place) -> None:
        if isinstance(own, torch.optim.Optimizer) and not self._has_same_parameters(
            own, saved, place
        ):
            return
        loaded = self._match(own.state_dict(), saved, place)
        self._updates.append(partial(own.load_state_dict, loaded))

    def _has_same_parameters(self, own: torch.optim.Optimizer, saved: Any, place: _Place) -> bool:
        """A new optimizer has no tensors to hold against the saved ones."""
        if not isinstance(saved, dict) or "param_groups" not in saved:
            self._differ(own, saved, place)
            return False
        before = len(self._mismatches)
        sizes = [len(group["params"]) for group in own.param_groups]
        saved_sizes = [len(group["params"]) for group in saved["param_groups"]]
        if sizes != saved_sizes:
            self._mismatches.append(
                f"{place} has groups of {sizes} parameters, but was saved with {saved_sizes}"
            )
            return False
        shapes = self._saved.optimizers.get(name_of(place.path), [])
        for index, (parameter, shape) in enumerate(zip(parameters_of(own), shapes, strict=False)):
            if list(parameter.shape) != shape:
                self._mismatches.append(
                    f"parameter {index} of {place} is {list(parameter.shape)}, but was {shape}"
                )
        return len(self._mismatches) == before

    def _match_mapping(self, own: Mapping[Any, Any], saved: dict[Any, Any], place: _Place) -> Any:
        follows_saved = isinstance(place.owner, torch.optim.Optimizer) or (
            place.grows and _is_plain(own)
        )
        loaded = copy.copy(saved)
        for key, each in saved.items():
            if key in own or follows_saved:
                loaded[key] = self._match(own.get(key), each, place / key)
                continue
            del loaded[key]
            if self._strict:
                self._mismatches.append(f"{place / key} is in the snapshot, but not in the state")
        for key in (key for key in own if key not in saved and not follows_saved):
            loaded[key] = own[key]
            if self._strict:
                self._mismatches.append(f"{place / key} is in the state, but not in the snapshot")
        if place.owner is not None or not isinstance(own, MutableMapping):
            return loaded
        self._updates.append(partial(MutableMapping.update, own, loaded))
        return own

    def _match_sequence(self, own: Sequence[Any], saved: Any, place: _Place) -> Any:
        if len(own) != len(saved):
            self._differ(own, saved, place)
            return own
        loaded = [self._match(own[i], saved[i], place / i) for i in range(len(own))]
        if isinstance(own, list) and place.owner is None:
            self._updates.append(partial(own.__setitem__, slice(None), loaded))
            return own
        return own._make(loaded) if hasattr(own, "_make") else type(saved)(loaded)
