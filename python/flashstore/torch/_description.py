"""A state as JSON, with a region for each tensor. docs/pytorch.md specifies it."""

import base64
import json
import math
import pathlib
from argparse import Namespace
from collections import Counter, OrderedDict, UserDict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from flashstore._errors import InvalidError, NotFoundError, UnsupportedError
from flashstore._lineage import Lineage
from flashstore.torch._generators import GeneratorState, SavedGenerator, generator_kind
from flashstore.torch._pretrained import Models, StateOf, models_in
from flashstore.torch._quantized import quantizer_of
from flashstore.torch._subclasses import SavedSubclass, form_of_wrapper, is_wrapper, parts_of
from flashstore.torch._tensors import dtype_name, dtype_named, identity, require_memory
from flashstore.torch._values import (
    MAX_DEPTH,
    Opaque,
    Path,
    fields_of,
    is_numpy,
    is_only_an_array,
    is_record,
    is_stateful,
    metadata_of,
    name_of,
    record_like,
    walk,
)

BLOB = "/flashstore/torch"
VERSION = 1
MAX_NAME_CHARACTERS = 1000  # of up to 4 bytes each, which leaves room for a suffix

_BUILT_IN = {list, tuple, set, frozenset, float, bool, type(None), bytes, torch.Size}


def parameters_of(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _refuse_attributes(value: Any, path: Path) -> None:
    """Refuses a subclass that has attributes, since it is saved as its base class, which has no
    place for them."""
    is_container = isinstance(value, (dict, UserDict, deque, *_SEQUENCES.values()))
    if isinstance(value, Enum) or not (is_container or isinstance(value, _SCALARS)):
        return
    held: Any = object.__getstate__(value) or {}
    attributes = (held[0] or {}) | held[1] if isinstance(held, tuple) else held
    items = value if isinstance(value, Mapping) else {}
    known = (
        "data" if isinstance(value, UserDict) else isinstance(value, OrderedDict) and "_metadata"
    )
    for name, each in attributes.items():
        if not (each is None or name == known or (name in items and items[name] is each)):
            raise InvalidError(
                f"{name_of(path)!r} is a {type(value).__name__}, whose attribute {name!r} would be "
                "lost: give it state_dict() and load_state_dict(), or turn it into plain values"
            )


def _refuse_subclass(value: object, path: Path) -> NoReturn:
    raise InvalidError(
        f"{name_of(path)!r} is a {type(value).__name__}, of which only the elements would be kept: "
        "give its parts as plain tensors or arrays"
    )


def _require_plain_keys(container: Any, path: Path) -> None:
    """A dataclass comes back as a namespace, which can be neither a key nor in a set."""
    for key in container:
        if type(key) not in (str, int) and any(map(is_record, walk(key))):
            raise InvalidError(f"{name_of(path)!r} has the key {key!r}: use a tuple in its place")


class Description:
    """Describes a state as it is now. `blob` is the JSON, and `tensors` has each tensor under its
    region's name."""

    def __init__(self, state: object, models: Models | None = None) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self._regions: dict[object, str] = {}
        self._optimizers: dict[str, list[torch.Size]] = {}
        self._optimizes_on_gpu = False
        self._models = dict(models or {})
        document = {
            "version": VERSION,
            "state": self._encode(state, ()),
            "optimizers": self._optimizers,
            "optimizes_on_gpu": self._optimizes_on_gpu,
            "models": self._models,
        }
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

    def _any_tensor(self, tensor: torch.Tensor, path: Path) -> dict[str, object]:
        if is_wrapper(tensor):
            parts = self._items(parts_of(tensor), path)
            return {"subclass": [parts, form_of_wrapper(tensor)]}
        if tensor.is_quantized and tensor.is_cpu:
            integers = self._tensor(tensor.int_repr().contiguous(), path)
            return {"quantized": {"integers": integers, **quantizer_of(tensor)}}
        described = self._tensor(tensor, path)
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
        if not is_plain and (vars(tensor) or not isinstance(tensor, torch.nn.Parameter)):
            _refuse_subclass(tensor, path)
        return {"tensor": described}

    def _note_optimizer(self, optimizer: torch.optim.Optimizer, path: Path) -> None:
        parameters = parameters_of(optimizer)
        for index, each in enumerate(parameters):
            if type(each) is not torch.nn.Parameter and torch.nn.parameter.is_lazy(each):
                require_memory(each, name_of((*path, "params", index)))
        self._optimizers[name_of(path)] = [each.shape for each in parameters]
        self._optimizes_on_gpu |= any(each.is_cuda for each in parameters)

    def _items(self, value: Mapping[Any, object], path: Path) -> list[list[object]]:
        _require_plain_keys(value, path)
        return [
            [self._encode(key, path), self._encode(each, (*path, key))]
            for key, each in value.items()
        ]

    def _elements(self, value: Any, path: Path) -> list[object]:
        if isinstance(value, set | frozenset):
            _require_plain_keys(value, path)
        return [self._encode(each, (*path, i)) for i, each in enumerate(value)]

    def _mapping(self, value: Mapping[object, object], path: Path) -> dict[str, object]:
        items = self._items(value, path)
        if isinstance(value, OrderedDict):
            metadata = self._encode(metadata_of(value), (*path, "_metadata"))
            return {"ordered_dict": [items, metadata]}
        return {"counter" if isinstance(value, Counter) else "dict": items}

    def _from_numpy(self, value: Any, path: Path) -> object:
        if is_numpy(value, "generic"):
            return _encode_scalar(value.item() if value.dtype.kind in "biufcSU" else value, path)
        if not is_only_an_array(value):
            _refuse_subclass(value, path)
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
        if type(value) is torch.Tensor and not value.is_quantized:
            return {"tensor": self._tensor(value, path)}
        if type(value) is dict:
            return self._mapping(value, path)
        if isinstance(value, torch.Tensor):
            return self._any_tensor(value, path)
        if type(value) not in _BUILT_IN:
            if is_stateful(value):
                if isinstance(value, torch.optim.Optimizer):
                    self._note_optimizer(value, path)
                elif isinstance(value, torch.nn.Module):
                    self._models |= models_in(value, path)
                return self._encode(value.state_dict(), path)
            if isinstance(value, StateOf):
                self._models |= models_in(value.module, path)
                return self._encode(value.state, path)
            if is_record(value):
                tag = "namespace" if isinstance(value, Namespace) else "simple_namespace"
                return {tag: self._items(fields_of(value), path)}
            if generator := generator_kind(value):
                return {"generator": [generator, GeneratorState(value).state_dict()]}
            if is_numpy(value) or is_numpy(value, "generic"):
                return self._from_numpy(value, path)
            _refuse_attributes(value, path)
        if isinstance(value, Mapping):
            return self._mapping(value, path)
        for tag, kind in _SEQUENCES.items():
            if isinstance(value, kind):
                return {tag: self._elements(value, path)}
        if isinstance(value, deque):
            return {"deque": [self._elements(value, path), value.maxlen]}
        return _encode_scalar(value, path)


_SCALARS = (int, float, complex, str, bytes, bytearray)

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
        case bytes():
            return {"bytes": base64.b64encode(value).decode()}
        case bytearray():
            return {"bytearray": base64.b64encode(value).decode()}
        case pathlib.PurePath() if type(value).__module__.startswith("pathlib"):
            return {"path": str(value)}
        case torch.qscheme():
            return {"qscheme": str(value).removeprefix("torch.")}
        case torch.dtype():
            return {"dtype": dtype_name(value)}
        case torch.device():
            return {"device": str(value)}
    raise InvalidError(
        f"{name_of(path)!r} is a {type(value).__name__}, which would need pickle: give it "
        "state_dict() and load_state_dict(), or turn it into plain values"
    )


@dataclass(frozen=True)
class SavedTensor(Opaque):
    region: str
    dtype: torch.dtype
    shape: torch.Size
    strides: list[int] | None
    device: torch.device
    is_array: bool


@dataclass(frozen=True)
class SavedQuantized(Opaque):
    integers: SavedTensor
    dtype: torch.dtype
    shape: torch.Size
    quantizer: dict[str, Any]


def _saved_quantized(fields: dict[str, Any]) -> SavedQuantized:
    integers = _saved_tensor(fields.pop("integers"), is_array=False)
    dtype, shape = dtype_named(fields.pop("dtype")), torch.Size(fields.pop("shape"))
    return SavedQuantized(integers, dtype, shape, fields)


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


def _decode_subclass(body: list[Any]) -> SavedSubclass:
    decoded = SavedSubclass(_decode_items(body[0]))
    decoded.form = body[1]
    return decoded


def _decode_qscheme(name: str) -> torch.qscheme:
    scheme = vars(torch).get(name)
    if not isinstance(scheme, torch.qscheme):
        raise UnsupportedError(f"the snapshot has the qscheme {name!r}, which this PyTorch lacks")
    return scheme


# A snapshot chooses among these alone. It can name nothing else to import, to call or to return.
_DECODERS: dict[str, Callable[[Any], object]] = {
    "tensor": lambda body: _saved_tensor(body, is_array=False),
    "array": lambda body: _saved_tensor(body, is_array=True),
    "quantized": _saved_quantized,
    "dict": _decode_items,
    "ordered_dict": _decode_ordered_dict,
    "counter": lambda body: Counter(_decode_items(body)),
    "namespace": lambda body: record_like(Namespace(), _decode_items(body)),
    "simple_namespace": lambda body: record_like(SimpleNamespace(), _decode_items(body)),
    "deque": lambda body: deque(map(_decode, body[0]), body[1]),
    "subclass": _decode_subclass,
    "generator": lambda body: SavedGenerator(*body),
    "path": pathlib.Path,
    "float": float,
    "complex": complex,
    "bytes": base64.b64decode,
    "bytearray": lambda body: bytearray(base64.b64decode(body)),
    "dtype": dtype_named,
    "qscheme": _decode_qscheme,
    "device": torch.device,
}


def _decode(node: object) -> Any:
    if not isinstance(node, dict):
        return node
    ((tag, body),) = node.items()
    if tag in _SEQUENCES:
        return _SEQUENCES[tag](map(_decode, body))
    if tag not in _DECODERS:
        raise UnsupportedError(f"the snapshot holds a {tag!r}: use a newer flashstore")
    return _DECODERS[tag](body)


@dataclass(frozen=True)
class Saved:
    name: str
    generation: int
    state: Any  # with a SavedTensor for each tensor
    optimizers: dict[str, list[list[int]]]  # their parameters' shapes
    optimizes_on_gpu: bool
    models: Models

    @property
    def used_a_gpu(self) -> bool:
        tensors = (each for each in walk(self.state) if isinstance(each, SavedTensor))
        return self.optimizes_on_gpu or any(each.device.type == "cuda" for each in tensors)


def read_description(lineage: Lineage, generation: int, blob: str = BLOB) -> Saved:
    try:
        lineage.restore(generation, names=[blob])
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
    on_gpu, models = document.get("optimizes_on_gpu", False), document.get("models", {})
    return Saved(
        name, generation, _decode(document["state"]), document["optimizers"], on_gpu, models
    )
