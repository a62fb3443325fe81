"""Asks an array where its bytes are: by the buffer protocol, DLPack or an array interface."""

import ctypes
import math
import re
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_uint64, c_void_p
from typing import Any, NamedTuple

from flashstore._errors import InvalidError


class Array(NamedTuple):
    address: int
    item_bytes: int
    shape: Sequence[int]
    strides: Sequence[int]  # in bytes
    readonly: bool
    owner: object  # keeps the bytes where they are

    @property
    def size(self) -> int:
        return self.item_bytes * math.prod(self.shape)


def row_major_strides(shape: Sequence[int], item_bytes: int) -> list[int]:
    return [item_bytes * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _python_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


class _Buffer(ctypes.Structure):
    """Py_buffer, which is part of Python's stable ABI."""

    _fields_ = (("address", c_void_p), ("rest", c_void_p * 9))


_get_buffer = _python_function("PyObject_GetBuffer", c_int, ctypes.py_object, c_void_p, c_int)
_release_buffer = _python_function("PyBuffer_Release", None, c_void_p)
_capsule_name = _python_function("PyCapsule_GetName", c_char_p, ctypes.py_object)
_capsule_pointer = _python_function("PyCapsule_GetPointer", c_void_p, ctypes.py_object, c_char_p)
_PYBUF_STRIDES = 0x18


def _from_buffer(source: Any) -> Array:
    view = memoryview(source)  # while it lives, the exporter cannot resize or close
    if "O" in re.sub(":[^:]*:", "", view.format):
        raise InvalidError("it holds Python objects, not their bytes")
    buffer = _Buffer()
    _get_buffer(view, ctypes.byref(buffer), _PYBUF_STRIDES)
    address = buffer.address or 0
    _release_buffer(ctypes.byref(buffer))
    return Array(address, view.itemsize, view.shape or (), view.strides or (), view.readonly, view)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _DLTensor),
    )


_DL_DEVICES = {1: "CPU", 2: "CUDA", 3: "pinned", 13: "managed"}
_DL_READ_ONLY, _DL_COPIED = 1, 2


def _from_dlpack(source: Any) -> Array:
    try:
        capsule = source.__dlpack__(max_version=(1, 0), copy=False)
    except TypeError:  # from before DLPack 1.0
        capsule = source.__dlpack__()
    # The capsule is kept, never consumed, so its own destructor gives the memory back.
    name = _capsule_name(capsule)
    pointer = _capsule_pointer(capsule, name)
    flags = 0
    if name == b"dltensor":
        tensor = _DLTensor.from_address(pointer)
    else:
        managed = _DLManagedTensorVersioned.from_address(pointer)
        if name != b"dltensor_versioned" or managed.major != 1:
            raise BufferError("its DLPack capsule is used up, or of an unknown version")
        tensor, flags = managed.tensor, managed.flags
    if flags & _DL_COPIED:
        raise BufferError("DLPack gave a copy of it")
    if tensor.device_type not in _DL_DEVICES:
        raise InvalidError(f"it is in neither host nor CUDA memory (DLPack {tensor.device_type})")
    item_bytes, odd_bits = divmod(tensor.bits * tensor.lanes, 8)
    if odd_bits:
        raise InvalidError("its items are not whole bytes: view it as bytes")
    shape = tensor.shape[: tensor.ndim]
    strides = row_major_strides(shape, item_bytes)
    if tensor.strides:
        strides = [item_bytes * stride for stride in tensor.strides[: tensor.ndim]]
    address = (tensor.data or 0) + tensor.byte_offset
    return Array(address, item_bytes, shape, strides, bool(flags & _DL_READ_ONLY), capsule)


def _from_interface(interface: dict[str, Any], source: object) -> Array:
    kind = re.match(r".([a-zA-Z])(\d+)", interface["typestr"])
    if not kind or kind[1] in "OU" or interface.get("mask") is not None:
        raise InvalidError("it is masked, or its items are not plain bytes")
    item_bytes, shape = int(kind[2]), interface["shape"]
    address, readonly = interface["data"]
    strides = interface.get("strides") or row_major_strides(shape, item_bytes)
    return Array(address or 0, item_bytes, shape, strides, readonly, source)


_EXPORTERS: tuple[Callable[[Any], Array], ...] = (
    _from_buffer,
    _from_dlpack,
    lambda source: _from_interface(source.__cuda_array_interface__, source),
    lambda source: _from_interface(source.__array_interface__, source),
)


def export(source: object, what: str) -> Array:
    """Tries each protocol, since few arrays offer every dtype through all of theirs."""
    refusal = None
    for exporter in _EXPORTERS:
        try:
            return exporter(source)
        except InvalidError as error:
            raise InvalidError(f"{what} cannot be used: {error}") from None
        except (AttributeError, TypeError):
            continue
        except (BufferError, KeyError, RuntimeError, ValueError) as error:
            refusal = refusal or error
    if refusal:
        raise InvalidError(f"{what} cannot be used: {refusal}") from refusal
    raise TypeError(f"{what} must be a buffer, DLPack or CUDA array, not {type(source).__name__}")
