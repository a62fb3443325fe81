"""Decides which tensor each region goes to, and then fills them all in one restore."""

import copy
from collections.abc import Callable
from typing import Any

import torch

from flashstore.torch._description import SavedTensor, identity
from flashstore.torch._regions import Regions
from flashstore.torch._tensors import is_row_major, require_memory, row_major_like, wait_for_gpus

Device = torch.device | str | int | None


class Loader:
    def __init__(self, generation: int) -> None:
        self._generation = generation
        self._targets: dict[object, tuple[torch.Tensor, str]] = {}
        self._allocated: dict[tuple[str, Device], torch.Tensor] = {}

    def fill(self, tensor: torch.Tensor, region: str) -> None:
        """Of tensors that are tied here but were not when saved, the last one counts."""
        self._targets[identity(tensor)] = tensor, region

    def _new_tensor(self, saved: SavedTensor, device: Device) -> torch.Tensor:
        place = "cpu" if saved.is_array else saved.device if device is None else device
        if (saved.region, place) not in self._allocated:
            if saved.strides:
                tensor = torch.empty_strided(
                    saved.shape, saved.strides, dtype=saved.dtype, device=place
                )
            else:
                tensor = torch.empty(saved.shape, dtype=saved.dtype, device=place)
            require_memory(tensor, saved.region)
            self._allocated[saved.region, place] = tensor
            self.fill(tensor, saved.region)
        return self._allocated[saved.region, place]

    def allocate(self, saved: Any, device: Device | Callable[[SavedTensor], Device]) -> Any:
        """A part of the saved state, with new tensors that run() will fill."""
        if isinstance(saved, SavedTensor):
            tensor = self._new_tensor(saved, device(saved) if callable(device) else device)
            return tensor.numpy() if saved.is_array else tensor
        if isinstance(saved, dict):
            made = copy.copy(saved)
            for key, each in saved.items():
                made[key] = self.allocate(each, device)
            return made
        if isinstance(saved, list | tuple):
            return type(saved)(self.allocate(each, device) for each in saved)
        return saved

    def run(self, regions: Regions, overwrite: bool) -> None:
        receivers: dict[str, torch.Tensor] = {}
        copies: list[tuple[torch.Tensor, str]] = []
        for tensor, region in self._targets.values():
            if region not in receivers:
                receivers[region] = tensor if is_row_major(tensor) else row_major_like(tensor)
            if receivers[region] is not tensor:
                copies.append((tensor, region))
        regions.restore(receivers, self._generation, overwrite)

        wait_for_gpus(tensor for tensor, _ in copies)
        with torch.inference_mode():
            for tensor, region in copies:
                tensor.copy_(receivers[region])
        wait_for_gpus(tensor for tensor, _ in copies)
        # So that autograd refuses a graph that was built on their old values.
        written = [tensor for tensor, _ in self._targets.values() if not tensor.is_inference()]
        torch.autograd.graph.increment_version(written)
