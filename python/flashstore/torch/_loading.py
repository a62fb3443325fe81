"""Decides which tensor each region goes to, and then fills them all in one restore."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch

from flashstore.torch._description import SavedQuantized, SavedTensor
from flashstore.torch._generators import SavedGenerator
from flashstore.torch._overlaps import can_hold, describe_clash, overlapping
from flashstore.torch._quantized import empty_quantized
from flashstore.torch._regions import Tensors
from flashstore.torch._tensors import (
    identity,
    is_row_major,
    require_memory,
    row_major_like,
    storage_as,
    wait_for_gpus,
)
from flashstore.torch._values import rebuilt

Device = torch.device | str | int | None

Restore = Callable[[Tensors], object]
"""Fills row-major tensors from the regions of their names."""


@dataclass(frozen=True, eq=False)
class Target:
    tensor: torch.Tensor
    region: str
    name: str = ""
    flipped: tuple[int, ...] = ()  # the axes along which it is reversed relative to the region
    is_new: bool = False

    def arrange(self, value: torch.Tensor) -> torch.Tensor:
        return value.flip(self.flipped) if self.flipped else value


class Loader:
    def __init__(self, restore: Restore) -> None:
        self._restore = restore
        self._targets: dict[object, Target] = {}
        self._allocated: dict[object, Any] = {}
        self._fetched: dict[str, torch.Tensor] = {}  # the regions that find_clashes() has read

    @property
    def targets(self) -> list[Target]:
        return list(self._targets.values())

    def add(self, target: Target) -> None:
        self._targets.setdefault((identity(target.tensor), target.flipped, target.region), target)

    def _new_tensor(self, saved: SavedTensor, place: Device) -> torch.Tensor:
        if (saved.region, place) not in self._allocated:
            if saved.strides:
                tensor = torch.empty_strided(
                    saved.shape, saved.strides, dtype=saved.dtype, device=place
                )
            else:
                tensor = torch.empty(saved.shape, dtype=saved.dtype, device=place)
            require_memory(tensor, saved.region)
            self._allocated[saved.region, place] = tensor
            self.add(Target(tensor, saved.region, saved.region, is_new=True))
        allocated: torch.Tensor = self._allocated[saved.region, place]
        return allocated

    def _new_quantized(self, saved: SavedQuantized) -> torch.Tensor:
        tensor, integers = (
            empty_quantized(saved.shape, saved.dtype, saved.quantizer),
            saved.integers,
        )
        within = storage_as(tensor, integers.dtype)[: integers.shape.numel()].view(integers.shape)
        self.add(Target(within, integers.region, integers.region, is_new=True))
        return tensor

    def allocate(self, saved: Any, device: Device | Callable[[SavedTensor], Device]) -> Any:
        """Returns a part of the saved state, with new tensors that run() will fill."""

        def make(leaf: Any) -> Any:
            if isinstance(leaf, SavedQuantized):
                return self._new_quantized(leaf)
            if isinstance(leaf, SavedGenerator):
                return leaf.make()
            if not isinstance(leaf, SavedTensor):
                return leaf
            if leaf.is_array:
                return self._new_tensor(leaf, "cpu").numpy()
            place = device(leaf) if callable(device) else device
            return self._new_tensor(leaf, leaf.device if place is None else place)

        return rebuilt(saved, make)

    def find_clashes(self) -> dict[object, str]:
        """Reads the regions whose targets share memory. Returns a message for each target whose
        saved values disagree with another's, keyed by the target's identity."""
        groups = list(overlapping(self.targets, lambda target: target.tensor))
        if not groups:
            return {}
        shared = {each.region: each.tensor for group in groups for each in group}
        self._fetched = {region: row_major_like(tensor) for region, tensor in shared.items()}
        self._restore(self._fetched)
        return {
            identity(target.tensor): describe_clash(each.name for each in group)
            for group in groups
            if not can_hold(
                [each.tensor for each in group],
                [each.arrange(self._fetched[each.region]) for each in group],
            )
            for target in group
        }

    def run(self, targets: Iterable[Target] | None = None) -> None:
        chosen = self.targets if targets is None else list(targets)
        receivers: dict[str, torch.Tensor] = {}
        copies: list[Target] = []
        for target in chosen:
            tensor, region = target.tensor, target.region
            if region not in receivers and region not in self._fetched:
                is_direct = is_row_major(tensor) and not target.flipped
                receivers[region] = tensor if is_direct else row_major_like(tensor)
            if receivers.get(region) is not tensor:
                copies.append(target)
        self._restore(receivers)

        values = self._fetched | receivers
        wait_for_gpus(target.tensor for target in copies)
        with torch.inference_mode():
            for target in copies:
                target.tensor.copy_(target.arrange(values[target.region]))
        wait_for_gpus(target.tensor for target in copies)
        # This makes autograd refuse a graph that was built on the tensors' old values.
        written = [target.tensor for target in chosen if not target.tensor.is_inference()]
        torch.autograd.graph.increment_version(written)
