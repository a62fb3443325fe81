"""A state as JSON, with a region for each tensor. docs/pytorch.md specifies it."""

import base64
import json
import math
import sys
from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from flashstore._errors import InvalidError, NotFoundError, UnsupportedError
from flashstore._lineage import Lineage
from flashstore.torch._tensors import dtype_name, dtype_named, require_memory

BLOB = "/flashstore/torch"
VERSION = 1
MAX_DEPTH = 100
MAX_NAME_CHARACTERS = 1000  # of up to 4 bytes each, which leaves room for a suffix

Path = tuple[object, ...]


def name_of(path: Path) -> str:
    return "/".join(map(str, path)) or "state"


def is_stateful(value: object) -> bool:
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")


def parameters_of(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def identity(tensor: torch.Tensor) -> object:
    """The same for tensors that are tied."""
    if not tensor.numel():
        return id(tensor)
    signs = tensor.is_conj(), tensor.is_neg()
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), signs


class Description:
    """Of a state as it is now: `blob`, and `tensors` by their regions' names."""

    def __init__(self, state: object) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self._regions: dict[object, str] = {}
        self._optimizers: dict[str, list[torch.Size]] = {}
        encoded = self._encode(state, ())
        document = {"version": VERSION, "state": encoded, "optimizers": self._optimizers}
        self.blob = json.dumps(document, separators=(",", ":")).encode()

    def _new_region(self, tensor: torch.Tensor, path: Path) -> str:
        name = name_of(path).replace("\0", "").encode(errors="replace").decode()
        name = name[:MAX_NAME_CHARACTERS]
        while not name or name in self.tensors or name == BLOB:
            name += f"~{len(self.tensors)}"
        self.tensors[name] = tensor
        return name

    def _tensor(self, tensor: torch.Tensor, path: Path) -> dict[str, object]:
        require_memory(tensor, name_of(path))
        key = identity(tensor)
        if key not in self._regions:
            self._regions[key] = self._new_region(tensor, path)
        # Fused optimizers need their state laid out as its parameter is.
        like = None if tensor.is_contiguous() else torch.empty_like(tensor, device="meta")
        return {
            "region": self._regions[key],
            "dtype": dtype_name(tensor.dtype),
            "shape": tensor.shape,
            "strides": None if like is None else like.stride(),
            "device": str(tensor.device),
        }

    def _mapping(self, value: Mapping[object, object], path: Path) -> dict[str, object]:
        items = [
            [self._encode(key, path), self._encode(each, (*path, key))]
            for key, each in value.items()
        ]
        if isinstance(value, OrderedDict):
            # Modules keep their versions there.
            metadata = self._encode(getattr(value, "_metadata", None), (*path, "_metadata"))
            return {"ordered_dict": [items, metadata]}
        return {"counter" if isinstance(value, Counter) else "dict": items}

    def _from_numpy(self, value: Any, path: Path) -> object:
        if isinstance(value, sys.modules["numpy"].generic):
            return _encode_scalar(value.item(), path)
        try:
            tensor = torch.from_numpy(value if value.flags.carray else value.copy())
        except (TypeError, ValueError):
            raise InvalidError(f"array {name_of(path)!r} has the dtype {value.dtype}") from None
        return {"array": self._tensor(tensor, path)}

    def _encode(self, value: Any, path: Path) -> object:
        if type(value) in (str, int):  # most of a module's values, and this is part of the pause
            return value
        if len(path) > MAX_DEPTH:
            raise InvalidError(f"{name_of(path[:5])!r} holds itself, or is nested too deeply")
        if isinstance(value, torch.Tensor):
            return {"tensor": self._tensor(value, path)}
        if is_stateful(value):
            if isinstance(value, torch.optim.Optimizer):
                self._optimizers[name_of(path)] = [each.shape for each in parameters_of(value)]
            return self._encode(value.state_dict(), path)
        if isinstance(value, Mapping):
            return self._mapping(value, path)
        for tag, kind in _SEQUENCES.items():
            if isinstance(value, kind):
                return {tag: [self._encode(each, (*path, i)) for i, each in enumerate(value)]}
        numpy = sys.modules.get("numpy")
        if numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
            return self._from_numpy(value, path)
        return _encode_scalar(value, path)


_SEQUENCES: dict[str, Any] = {
    "size": torch.Size,
    "tuple": tuple,
    "list": list,
    "set": set,
    "frozenset": frozenset,
}


def _encode_scalar(value: object, path: Path) -> object:
    match value:
        case None | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else {"float": str(value)}
        case complex():
            return {"complex": str(value)}
        case bytes() | bytearray():
            return {"bytes": base64.b64encode(value).decode()}
        case torch.dtype():
            return {"dtype": dtype_name(value)}
        case torch.device():
            return {"device": str(value)}
    raise InvalidError(
        f"{name_of(path)!r} is a {type(value).__name__}, which would need pickle: give it "
        "state_dict() and load_state_dict(), or turn it into plain values"
    )


@dataclass(frozen=True)
class SavedTensor:
    region: str
    dtype: torch.dtype
    shape: torch.Size
    strides: list[int] | None
    device: torch.device
    is_array: bool


def _saved_tensor(fields: dict[str, Any], is_array: bool) -> SavedTensor:
    dtype, shape = dtype_named(fields["dtype"]), torch.Size(fields["shape"])
    device = torch.device(fields["device"])
    return SavedTensor(fields["region"], dtype, shape, fields["strides"], device, is_array)


def _decode_items(items: list[list[object]]) -> dict[Any, Any]:
    return {_decode(key): _decode(value) for key, value in items}


def _decode_ordered_dict(body: list[Any]) -> object:
    items, metadata = body
    decoded = OrderedDict(_decode_items(items))
    if metadata is not None:
        vars(decoded)["_metadata"] = _decode(metadata)
    return decoded


_DECODERS: dict[str, Callable[[Any], object]] = {
    "tensor": lambda body: _saved_tensor(body, is_array=False),
    "array": lambda body: _saved_tensor(body, is_array=True),
    "dict": _decode_items,
    "ordered_dict": _decode_ordered_dict,
    "counter": lambda body: Counter(_decode_items(body)),
    "float": float,
    "complex": complex,
    "bytes": base64.b64decode,
    "dtype": dtype_named,
    "device": torch.device,
}


def _decode(node: object) -> Any:
    if not isinstance(node, dict):
        return node
    ((tag, body),) = node.items()
    return _SEQUENCES[tag](map(_decode, body)) if tag in _SEQUENCES else _DECODERS[tag](body)


@dataclass(frozen=True)
class Saved:
    name: str
    generation: int
    state: Any  # with a SavedTensor for each tensor
    optimizers: dict[str, list[list[int]]]  # their parameters' shapes


def read_description(lineage: Lineage, generation: int | None, blob: str = BLOB) -> Saved:
    try:
        generation = lineage.restore(generation, names=[blob])
    except NotFoundError as error:
        if blob not in str(error):
            raise
        raise NotFoundError(f"{error}, so it was saved in some other way") from None
    name, document = f"{lineage.name}@{generation}", json.loads(lineage.get_blob(blob))
    if document["version"] != VERSION:
        raise UnsupportedError(
            f"{name} describes its state in version {document['version']}, and this release reads "
            f"version {VERSION}: use a newer flashstore"
        )
    return Saved(name, generation, _decode(document["state"]), document["optimizers"])
