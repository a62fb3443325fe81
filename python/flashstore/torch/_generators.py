"""Random generators, each as its kind and the text of its state."""

import base64
import ctypes
import json
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from flashstore._errors import UnsupportedError
from flashstore.torch._values import Opaque

_BIT_GENERATORS = "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"
_INNER_HOLDERS = "dataset", "collate_fn", "sampler", "batch_sampler", "transform"
_INNER_LISTS = "datasets", "transforms"
_MOST_LISTED = 256  # each is searched after every batch


def generator_kind(value: Any) -> str | None:
    """Such as "torch cuda" or "Generator PCG64"; None for anything but a generator."""
    if type(value) is random.Random:
        return "python"
    if type(value) is torch.Generator:
        return f"torch {value.device.type}"
    numpy = sys.modules.get("numpy.random")
    if numpy is None or type(value) not in (numpy.Generator, numpy.RandomState):
        return None
    bits = _numpy_state(value)["bit_generator"]
    return f"{type(value).__name__} {bits}" if bits in _BIT_GENERATORS else None


def _numpy_state(generator: Any) -> Any:
    if hasattr(generator, "get_state"):
        return generator.get_state(legacy=False)
    return generator.bit_generator.state


@dataclass(frozen=True)
class RawState:
    """A generator's state, which is far quicker to take than its text."""

    value: Any

    def text(self) -> str:
        if isinstance(self.value, bytes):
            return base64.b64encode(self.value).decode()
        return json.dumps(self.value, default=lambda array: array.tolist())


def _from_tensor(state: torch.Tensor) -> RawState:
    return RawState(ctypes.string_at(state.data_ptr(), state.nbytes))


def _to_tensor(text: str) -> torch.Tensor:
    return torch.frombuffer(bytearray(base64.b64decode(text)), dtype=torch.uint8)


class GeneratorState:
    """Gives a generator state_dict() and load_state_dict(). The modules `random` and
    `numpy.random` stand for their own generators."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def raw(self) -> RawState:
        if isinstance(self._generator, torch.Generator):
            return _from_tensor(self._generator.get_state())
        if hasattr(self._generator, "getstate"):
            return RawState(self._generator.getstate())
        return RawState(_numpy_state(self._generator))

    def state_dict(self) -> str:
        return self.raw().text()

    def load_state_dict(self, state: str) -> None:
        if isinstance(self._generator, torch.Generator):
            self._generator.set_state(_to_tensor(state))
        elif hasattr(self._generator, "setstate"):
            version, words, gauss = json.loads(state)
            self._generator.setstate((version, tuple(words), gauss))
        elif hasattr(self._generator, "set_state"):
            self._generator.set_state(json.loads(state))
        else:
            self._generator.bit_generator.state = json.loads(state)


@dataclass(frozen=True)
class SavedGenerator(Opaque):
    kind: str
    state: str

    def _unseeded(self) -> Any:
        match self.kind.split():
            case ["python"]:
                return random.Random()
            case ["torch", device] if device == "cpu" or torch.cuda.is_available():
                return torch.Generator(device)
            case ["Generator" | "RandomState" as name, bits] if bits in _BIT_GENERATORS:
                import numpy.random

                return getattr(numpy.random, name)(getattr(numpy.random, bits)())
        raise UnsupportedError(
            f"the snapshot has a generator of the kind {self.kind!r}, which cannot be made here: "
            "leave it out with `keys`"
        )

    def make(self) -> Any:
        generator = self._unseeded()
        GeneratorState(generator).load_state_dict(self.state)
        return generator


def _has_started_cuda() -> bool:
    return bool(torch.cuda.is_initialized())  # type: ignore[no-untyped-call]


class RandomGenerators:
    """Put one in a state to save and load the process's own generators: those of `random`, of
    NumPy, and of PyTorch for the CPU and for each GPU."""

    def _on_host(self) -> dict[str, GeneratorState]:
        found: dict[str, Any] = {"python": random, "torch": torch.default_generator}
        if "numpy" in sys.modules:
            found["numpy"] = sys.modules["numpy"].random
        return {name: GeneratorState(each) for name, each in found.items()}

    def _states(self, encode: Callable[[RawState], Any]) -> dict[str, Any]:
        # Asking for the GPUs' generators would start CUDA in a process that has not used it.
        states = torch.cuda.get_rng_state_all() if _has_started_cuda() else []
        on_gpus = tuple(encode(_from_tensor(each)) for each in states)
        on_host = {name: encode(each.raw()) for name, each in self._on_host().items()}
        return {"numpy": None, **on_host, "cuda": on_gpus}

    def state_dict(self) -> dict[str, Any]:
        return self._states(RawState.text)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, each in self._on_host().items():
            if state[name] is not None:
                each.load_state_dict(state[name])
        for device, text in enumerate(state["cuda"][: torch.cuda.device_count()]):
            torch.cuda.set_rng_state(_to_tensor(text), device)


def _attributes_of(holders: list[Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Also those of what a holder wraps, such as a Subset's data set. Each comes with its path."""
    found, seen = [(str(number), each) for number, each in enumerate(holders)], set()
    for path, holder in found:
        attributes = getattr(holder, "__dict__", None)
        if isinstance(attributes, dict) and id(holder) not in seen:
            seen.add(id(holder))
            yield path, attributes
            found += ((f"{path}.{it}", attributes[it]) for it in _INNER_HOLDERS if it in attributes)
            for name in _INNER_LISTS:
                parts = attributes.get(name)
                if not isinstance(parts, list | tuple):
                    found.append((f"{path}.{name}", parts))
                elif len(parts) <= _MOST_LISTED:
                    found += ((f"{path}.{name}.{at}", each) for at, each in enumerate(parts))


def capture_generators(
    holders: list[Any], encode: Callable[[RawState], Any] = RawState.text
) -> list[Any]:
    """The states of the process's generators, and of those that are attributes of the holders."""
    own = [
        (path, name, kind, encode(GeneratorState(value).raw()))
        for path, attributes in _attributes_of(holders)
        for name, value in attributes.items()
        if (kind := generator_kind(value)) and (kind != "torch cuda" or _has_started_cuda())
    ]
    return [RandomGenerators()._states(encode), own]


def restore_generators(holders: list[Any], captured: list[Any] | None) -> None:
    if not captured:
        return
    of_process, own = captured
    RandomGenerators().load_state_dict(of_process)
    by_path = dict(_attributes_of(holders))
    for path, name, kind, state in own:
        attributes = by_path.get(path, {})
        if attributes.get(name) is None:  # a collator may make its generator only at its first call
            attributes[name] = SavedGenerator(kind, state).make()
        elif generator_kind(attributes[name]) == kind:
            GeneratorState(attributes[name]).load_state_dict(state)
