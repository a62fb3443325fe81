"""Names the weights that the ranks hold, by their contents."""

import hashlib
import logging
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from flashstore.kv._fingerprint import fingerprint
from flashstore.vllm._versions import digest

PROBE_ROWS = 128

logger = logging.getLogger("vllm.flashstore")


@dataclass(frozen=True)
class View:
    """What can be seen of one rank's models."""

    fingerprint: str
    hooks: tuple[int, ...] = ()  # PyTorch's numbers for them


def _probe(layer: Any) -> torch.Tensor:
    """vLLM's kernels for a CPU take a layer's matrix out of PyTorch's reach. Its product with fixed
    random rows stands for it."""
    noise = hashlib.shake_128(b"flashstore").digest(PROBE_ROWS * layer.input_size_per_partition)
    rows = torch.frombuffer(bytearray(noise), dtype=torch.int8).view(PROBE_ROWS, -1)
    product: torch.Tensor = layer.quant_method.apply(layer, rows.to(layer.params_dtype) / 128)
    return product


def _hides_its_matrix(layer: torch.nn.Module) -> bool:
    if not hasattr(layer, "input_size_per_partition") or not hasattr(layer, "quant_method"):
        return False
    weight = getattr(layer, "weight", None)
    return weight is None or not weight.numel()


def _tensors(model: torch.nn.Module, is_on_cpu: bool) -> Iterator[tuple[str, torch.Tensor]]:
    for name, parameter in model.named_parameters():
        # Transforms that layers share keep their matrices beside an empty parameter.
        parts = getattr(parameter, "partitions", {"": parameter})
        yield from ((f"{name} {key}", part) for key, part in parts.items())
    yield from model.named_buffers()
    for name, layer in model.named_modules() if is_on_cpu else ():
        if _hides_its_matrix(layer):
            yield name, _probe(layer)


def hides_weights(worker: Any) -> bool:
    """Runs in a rank. Says whether a layer keeps a matrix as a plain attribute, which no view
    covers. Triton's kernels for MXFP4 keep the experts so."""
    models = (each for each in (worker.get_model(), worker.get_draft_model()) if each is not None)
    plain = (vars(layer) for model in models for layer in model.modules())
    return any(
        any(each.get(name) is not None for name in ("w13_weight", "w2_weight"))
        or len(getattr(each.get("weight"), "shape", ())) > 1
        for each in plain
    )


def view_of(worker: Any) -> View | None:
    """Runs in a rank, where an exception would stop the server."""
    try:
        models = [
            each for each in (worker.get_model(), worker.get_draft_model()) if each is not None
        ]
        with torch.inference_mode():
            prints = [fingerprint(_tensors(each, worker.device.type == "cpu")) for each in models]
    except Exception:
        logger.exception("flashstore: no KV is offloaded, since the weights cannot be read")
        return None
    layers = (layer for model in models for layer in model.modules())
    hooks = (n for each in layers for n in (*each._forward_pre_hooks, *each._forward_hooks))
    return View(digest(*prints), tuple(hooks))


class Weights:
    """Names the weights. It reads them again only after invalidate(), when the name is next
    needed."""

    def __init__(
        self, look: Callable[[], Sequence[View | None]], first_name: str, sees_all: bool
    ) -> None:
        """`first_name` counts beside the fingerprint of the weights as they are now. It is required
        unless `sees_all`, which says that `look` sees everything that decides the KV."""
        self._look, self._sees_all = look, sees_all
        self._first_views = self._views = look()
        self._first_name = self._name = self._name_of(self._views, first_name)
        self._is_stale = self._may_be_written = False

    @staticmethod
    def _name_of(views: Sequence[View | None], given: str = "") -> str | None:
        prints = [view.fingerprint for view in views if view]
        return digest(given, prints) if len(prints) == len(views) else None

    def invalidate(self, may_be_written: bool) -> None:
        """Notes that the weights may have changed. Pass `may_be_written` after a call that could
        have written even what a view does not show."""
        self._is_stale = True
        self._may_be_written |= may_be_written

    def name(self) -> str | None:
        """Returns the weights' name, or None if they cannot be read."""
        if self._is_stale:
            self._rename(self._look())
            self._is_stale = self._may_be_written = False
        return self._name

    def _rename(self, views: Sequence[View | None]) -> None:
        pairs = zip(views, self._first_views, strict=False)
        # A hook may compute anything.
        has_new_hooks = any(now and first and now.hooks != first.hooks for now, first in pairs)
        name = self._first_name if views == self._first_views else self._name_of(views)
        if name and (has_new_hooks or not self._sees_all):
            is_same = views == self._views and not self._may_be_written
            name = self._name if is_same else secrets.token_hex(32)
        if name and name != self._name:
            logger.info(
                "flashstore: the weights have changed, and KV goes by their name %.8s", name
            )
        self._views, self._name = views, name
