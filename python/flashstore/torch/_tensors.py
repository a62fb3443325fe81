"""Tensors as the library's memory."""

from collections.abc import Iterable

import torch

from flashstore._errors import InvalidError, UnsupportedError
from flashstore._memory import Memory


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def dtype_named(name: str) -> torch.dtype:
    dtype = vars(torch).get(name)
    if not isinstance(dtype, torch.dtype):
        raise UnsupportedError(f"the snapshot has the dtype {name!r}, which this PyTorch lacks")
    return dtype


def _obstacle(tensor: torch.Tensor) -> str | None:
    kind = type(tensor)
    if torch.nn.parameter.is_lazy(tensor):
        return "is not initialised yet: run the module once"
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"is a {kind.__name__}: for sharded state, use flashstore.torch.distributed"
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        return "is sparse, nested or quantized: give its dense parts instead"
    if not (tensor.is_cpu or tensor.is_cuda):
        return f"is on the device {tensor.device}, not on the CPU or a CUDA GPU"
    if tensor.numel() and not tensor.untyped_storage().nbytes():
        return "has had its storage freed"
    return None


def require_memory(tensor: torch.Tensor, name: str) -> None:
    if obstacle := _obstacle(tensor):
        raise InvalidError(f"tensor {name!r} {obstacle}")


def is_row_major(tensor: torch.Tensor) -> bool:
    """Whether its bytes, as they lie, are its values in order."""
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def row_major_like(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)


def memory_of(tensor: torch.Tensor) -> Memory:
    # A parameter can be given other data; its storage is what must stay.
    return Memory(tensor.data_ptr(), tensor.nbytes, tensor.untyped_storage())


def wait_for_gpus(tensors: Iterable[torch.Tensor]) -> None:
    """Waits as the library does: for all the work, on any stream, that may touch these."""
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        for device in {each.device for each in tensors if each.is_cuda or each.is_pinned()}:
            torch.cuda.synchronize(device if device.type == "cuda" else None)
