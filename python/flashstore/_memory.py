"""Naming memory and CUDA streams to the library, without copying anything."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from flashstore._convert import unsigned
from flashstore._errors import InvalidError
from flashstore._exporters import export, row_major_strides
from flashstore._library import c

Buffer = object
"""A `Memory`, or a contiguous object with the buffer protocol, DLPack or a CUDA array interface."""

Stream = object
"""A cudaStream_t as an integer, or a stream of PyTorch, CuPy or cuda.core."""


@dataclass(frozen=True)
class Memory:
    """A range of GPU or host memory. `owner` is kept alive for as long as the range is in use."""

    address: int
    size: int
    owner: object = field(default=None, repr=False, compare=False)
    _: KW_ONLY
    readonly: bool = False

    def __post_init__(self) -> None:
        unsigned(self.address, "address")
        unsigned(self.size, "size")

    @staticmethod
    def of(source: Buffer) -> "Memory":
        return as_memory(source, "the buffer")


def as_memory(source: Buffer, what: str) -> Memory:
    if isinstance(source, Memory):
        return source
    array = export(source, what)
    expected = row_major_strides(array.shape, array.item_bytes)
    axes = zip(array.shape, array.strides, expected, strict=True)
    if array.size and any(length > 1 and stride != due for length, stride, due in axes):
        raise InvalidError(f"{what} is not contiguous in row-major order")
    return Memory(array.address, array.size, array.owner, readonly=array.readonly)


class MovableRegions:
    """PyTorch can give a tensor other memory while it is exported. Its region would then be saved
    from what the tensor has left behind, which may have been freed."""

    def __init__(self) -> None:
        self._places: dict[str, tuple[Any, int, int]] = {}

    def add(self, name: str, source: Any) -> None:
        if hasattr(source, "data_ptr") and hasattr(source, "numel"):
            self._places[name] = source, source.data_ptr(), source.numel()

    def remove(self, name: str) -> None:
        self._places.pop(name, None)

    def require_in_place(self) -> None:
        for name, (tensor, address, count) in self._places.items():
            if tensor.data_ptr() != address or tensor.numel() != count:
                raise InvalidError(
                    f"the tensor of region {name!r} was moved or resized since it was added: "
                    "remove the region, and add it again"
                )


def writable(memory: Memory, what: str) -> Memory:
    if memory.readonly and memory.size:
        raise InvalidError(f"{what} is read-only, so nothing can be written to it")
    return memory


def stream_handle(stream: Any) -> int | None:
    if stream is None:
        return None
    if isinstance(stream, int):
        return unsigned(stream, "stream")
    for name in ("cuda_stream", "ptr"):
        if hasattr(stream, name):
            return int(getattr(stream, name))
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise TypeError(f"stream must be a CUDA stream or its handle, not {type(stream).__name__}")


def mark(*written: Buffer, stream: Stream = None) -> None:
    """Tells regions that are tracked by marks where they were written. Call it after the write is
    done, or queued on `stream`."""
    ranges = [c.range(memory.address, memory.size) for memory in map(Memory.of, written)]
    c.mark((c.range * len(ranges))(*ranges), len(ranges), stream_handle(stream))
