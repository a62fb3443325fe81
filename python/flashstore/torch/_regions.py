"""Keeps a lineage's regions in step with a state whose tensors come, go and move."""

from collections.abc import Collection, Mapping, Sequence

import torch

from flashstore._lineage import Lineage
from flashstore._memory import Memory
from flashstore.torch._tensors import is_row_major, memory_of, row_major_like, wait_for_gpus

Tensors = Mapping[str, torch.Tensor]


class Regions:
    def __init__(self, lineage: Lineage) -> None:
        self.lineage = lineage
        self._added: dict[str, Memory] = {}
        self._copies: dict[str, torch.Tensor] = {}  # regions that stand in for their tensors
        self._stepped: set[str] = set()

    def _remove(self, name: str) -> None:
        self.lineage.remove(name)
        del self._added[name]

    def bind(
        self, tensors: Tensors, copy_up_to_bytes: int = 0, stepped: Collection[str] = ()
    ) -> None:
        """Makes the regions exactly these. A tensor that is not row-major gets a copy, and so does
        a small one, which may then be replaced by another. `stepped` names the tensors that only
        an optimizer's step writes."""
        self._copies = {
            name: row_major_like(tensor)
            for name, tensor in tensors.items()
            if not is_row_major(tensor) or 0 < tensor.nbytes <= copy_up_to_bytes
        }
        wanted = {name: memory_of(self._copies.get(name, each)) for name, each in tensors.items()}
        for name, memory in list(self._added.items()):
            if wanted.get(name) != memory or (name in stepped) != (name in self._stepped):
                self._remove(name)
        self._stepped = set(stepped)
        for name, memory in wanted.items():
            if name not in self._added:
                dtype = tensors[name].dtype
                self.lineage.add(name, memory, written_in_steps=name in stepped, dtype=dtype)
                self._added[name] = memory

    def still_fit(self, tensors: Tensors) -> bool:
        return tensors.keys() == self._added.keys() and all(map(self._fits, tensors.items()))

    def _fits(self, item: tuple[str, torch.Tensor]) -> bool:
        name, tensor = item
        copy = self._copies.get(name)
        if copy is None:
            added = self._added[name]
            place = tensor.data_ptr(), tensor.nbytes
            return is_row_major(tensor) and place == (added.address, added.size)
        return (copy.shape, copy.dtype) == (tensor.shape, tensor.dtype)

    def fill_copies(
        self, tensors: Tensors, streams: Sequence[torch.cuda.Stream] = ()
    ) -> list[torch.cuda.Stream]:
        """Returns the streams that the copying was queued on."""
        sources = [tensors[name] for name in self._copies]
        for stream in streams:
            stream.synchronize()
        if not streams:
            wait_for_gpus(sources)
        with torch.inference_mode():
            for copy, source in zip(self._copies.values(), sources, strict=True):
                copy.copy_(source)
        devices = {copy.device for copy in self._copies.values() if copy.is_cuda}
        return [torch.cuda.current_stream(device) for device in devices]

    def copy_back(self, tensors: Tensors) -> None:
        with torch.inference_mode():
            for name, copy in self._copies.items():
                tensors[name].copy_(copy)
        wait_for_gpus(self._copies.values())

    def drop_copies(self) -> None:
        for name in self._copies.keys() & self._added.keys():
            self._remove(name)
        self._copies = {}

    def restore(self, generation: int, tensors: Tensors, overwrite: bool = False) -> None:
        """Fills tensors that are row-major."""
        try:
            self.bind(tensors)
            self.lineage.restore(generation, names=tensors, overwrite=overwrite)
        finally:
            self.bind({})  # some may be the loader's own, which should not outlive it
