"""A model's tensors as its files have them, for a model that changes them as it loads them."""

import json
from collections.abc import Iterator, Sequence

import torch

from flashstore._store import Store

Named = tuple[str, torch.Tensor]

_LIST = "tensors"


def _bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().reshape(-1).view(torch.uint8)


def save(store: Store, name: str, tensors: Sequence[Named]) -> int:
    """Saves them in their order as the lineage's only generation, and returns its number."""
    described = [(n, str(t.dtype).removeprefix("torch."), t.shape) for n, t in tensors]
    with store.lineage(name) as lineage:
        lineage.retain(keep_last=1)
        lineage.set_blob(_LIST, json.dumps(described).encode())
        for number, (_, tensor) in enumerate(tensors):
            if tensor.numel():
                lineage.add(str(number), _bytes_of(tensor.contiguous()))
        return lineage.save()


def read(store: Store, name: str, generation: int, device: torch.device) -> Iterator[Named]:
    """Yields them one by one, so that the device never has to hold them all."""
    with store.snapshot(name, generation) as snapshot:
        for number, (label, dtype, shape) in enumerate(json.loads(snapshot.read(_LIST))):
            tensor = torch.empty(shape, dtype=getattr(torch, dtype), device=device)
            if tensor.numel():
                if tensor.is_cuda:
                    # PyTorch may hand out memory that its queued kernels have yet to read.
                    torch.cuda.current_stream(device).synchronize()
                snapshot.read_into(str(number), _bytes_of(tensor))
            yield label, tensor
