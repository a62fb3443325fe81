"""A full save and load of the model, encrypted, beside safetensors, which does not encrypt."""

import importlib
from collections.abc import Iterator
from typing import Any

import torch
from measuring import Row, Settings, Times, require
from qwen import build_model

from flashstore.torch import Checkpointer, load, save

TARGETS = {"save": 20, "load": 5}  # times as fast, with buffers ready

Tensors = dict[str, torch.Tensor]


def require_same(loaded: Tensors, original: Tensors) -> None:
    same = all(torch.equal(loaded[name], tensor) for name, tensor in original.items())
    require(same, "other weights came back")


def run_ready(settings: Settings, model: Any, original: Tensors, times: Times) -> None:
    with settings.open_store("ready") as store, Checkpointer(model, store, "model") as saver:
        saver.prepare()
        settings.delete_store("cold")
        with times.timing("weights-save-ready"):
            saver.save()
    for parameter in model.parameters():
        parameter.fill_(7)
    with settings.open_store("ready") as store, Checkpointer(model, store, "model") as loader:
        loader.prepare()
        with times.timing("weights-load-ready"):
            loader.load()
    require_same(model.state_dict(), original)


def run_cold(settings: Settings, model: Any, original: Tensors, times: Times) -> None:
    """The one-line calls, from opening the store to closing it."""
    settings.delete_store("ready")
    with times.timing("weights-save-cold"), settings.open_store("cold") as store:
        save(model, store, "model")
    with times.timing("weights-load-cold"), settings.open_store("cold") as store:
        loaded = load(store, "model", device=settings.device)
    require_same(loaded, original)
    for tensor in loaded.values():
        tensor.fill_(7)  # the next load gets this memory


def run_safetensors(settings: Settings, model: Any, original: Tensors, times: Times) -> None:
    safetensors, path = importlib.import_module("safetensors.torch"), settings.folder / "peer"
    settings.delete_store("cold")
    path.unlink(missing_ok=True)
    with times.timing("safetensors-save"):
        safetensors.save_file(model.state_dict(), path)
    with times.timing("safetensors-load"):
        loaded = safetensors.load_file(path, device=settings.device)
    require_same(loaded, original)


def measure(settings: Settings) -> Iterator[Row]:
    model, times = build_model(settings.device, settings.tiny), Times()
    original = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    yield Row("weights", sum(tensor.nbytes for tensor in original.values()) / 1e9, "GB")
    with settings.open_store("cold") as store:
        save(model, store, "warm-up")
    for _ in range(settings.runs):
        run_ready(settings, model, original, times)
        run_cold(settings, model, original, times)
    for _ in range(settings.peer_runs):
        run_safetensors(settings, model, original, times)

    has_targets = settings.device == "cuda" and not settings.tiny
    for step, target in TARGETS.items():
        yield times.row(f"safetensors-{step}")
        for start in ("ready", "cold"):
            name = f"weights-{step}-{start}"
            ratio = times.median(f"safetensors-{step}") / times.median(name)
            met = ratio >= target if has_targets and start == "ready" else None
            yield times.row(name, f"{ratio:.3g} times as fast", f"{target} times", met)
