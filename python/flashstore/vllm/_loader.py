"""--load-format flashstore. A rank's first start loads the model's files and saves its own shard.
Later starts restore that, in place.

The snapshot is taken before vLLM repacks the weights for its kernels, which it then does as usual.
A model that is quantized as it loads is never whole in that form, so its files' tensors are saved.
"""

import contextlib
import copy
import hashlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import vllm
from vllm.config import LoadConfig, ModelConfig, get_current_vllm_config
from vllm.distributed import get_pp_group, get_tp_group
from vllm.logger import init_logger
from vllm.model_executor.model_loader.default_loader import DefaultModelLoader

from flashstore._errors import (
    ConflictError,
    DamagedError,
    InvalidError,
    StorageError,
    UnsupportedError,
)
from flashstore._settings import parse, text
from flashstore._store import Store
from flashstore.torch import Checkpointer
from flashstore.vllm import _file_tensors, _release
from flashstore.vllm._file_tensors import Named
from flashstore.vllm._versions import digest

logger = init_logger("vllm.flashstore")

SETTING = "--model-loader-extra-config"

_RESTORED, _SAVED = "restored from", "loaded from their files, and saved as"

Tensors = dict[str, torch.Tensor]
Log = Callable[[str, int], None]


def _attributes(model: torch.nn.Module) -> Iterator[tuple[str, object]]:
    """Yields every attribute. Unlike state_dict(), that includes what a model's load_weights()
    computes and keeps elsewhere."""
    for prefix, module in model.named_modules():
        for name, value in (vars(module) | module._buffers | module._parameters).items():
            yield f"{prefix}.{name}".lstrip("."), value


def _tensors(model: torch.nn.Module) -> Tensors:
    return {name: each for name, each in _attributes(model) if isinstance(each, torch.Tensor)}


def _scalars(model: torch.nn.Module) -> dict[str, object]:
    kinds = (bool, int, float, str, type(None))
    return {name: each for name, each in _attributes(model) if type(each) in kinds}


def _shapes(model: torch.nn.Module) -> set[tuple[str, object]]:
    return {(name, (t.shape, t.dtype, t.device)) for name, t in _tensors(model).items()}


def _split(model: torch.nn.Module) -> tuple[Tensors, Tensors]:
    """Returns the weights, and the model's other tensors. Most of the others are tables and scratch
    space, which belong to this process and its settings."""
    weights = model.state_dict()
    weights = {name: each for name, each in weights.items() if isinstance(each, torch.Tensor)}
    places = {each.untyped_storage().data_ptr() for each in weights.values()}
    tensors = _tensors(model).items()
    return weights, {n: t for n, t in tensors if t.untyped_storage().data_ptr() not in places}


def _checksum(tensor: torch.Tensor) -> bytes:
    if not tensor.numel():
        return b""
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype, device="cpu")
    flat.copy_(tensor.detach().reshape(-1))
    return hashlib.sha256(flat.view(torch.uint8).numpy().data).digest()


def _refuse(names: list[str], reason: str) -> None:
    if names:
        raise UnsupportedError(
            f"flashstore cannot restore this model in place, since {reason}: "
            f"{', '.join(names[:5])}{', ...' * (len(names) > 5)}. Use another --load-format"
        )


def _log(lineage: str, started: float, done: str, generation: int) -> None:
    seconds = time.monotonic() - started
    logger.info("flashstore: weights %s %s@%d in %.2f s", done, lineage, generation, seconds)


@contextlib.contextmanager
def _or_from_files() -> Iterator[None]:
    try:
        yield
    except (DamagedError, StorageError) as error:
        logger.warning("flashstore: loading the weights from their files, since %s", error)


@contextlib.contextmanager
def _or_unsaved() -> Iterator[None]:
    try:
        yield
    except (ConflictError, DamagedError, StorageError) as error:
        logger.warning("flashstore: the weights were not saved: %s", error)


class FlashstoreLoader(DefaultModelLoader):
    def __init__(self, load_config: LoadConfig) -> None:
        _release.require(_release.FOR_LOADER)
        readers = dict.fromkeys(("store", "authority", "weights"), text)
        self._settings = parse(load_config.model_loader_extra_config, readers, SETTING)
        if "store" not in self._settings:
            raise InvalidError(f'--load-format flashstore needs {SETTING} \'{{"store": "..."}}\'')
        from_files = copy.copy(load_config)
        from_files.load_format, from_files.model_loader_extra_config = "auto", {}
        super().__init__(from_files)
        self._source: Iterator[Named] | None = None  # in place of the files

    def get_all_weights(self, model_config: ModelConfig, model: torch.nn.Module) -> Iterator[Named]:
        yield from self._source or super().get_all_weights(model_config, model)

    def _lineage(self, model: torch.nn.Module, model_config: ModelConfig) -> str:
        # This import is not at the top of the file, since that runs in every version of vLLM that
        # has this package installed.
        from flashstore.vllm._identity import config_hash, weights_version

        config = get_current_vllm_config()
        parallel, stage, tensor = config.parallel_config, get_pp_group(), get_tp_group()
        experts = model_config.is_moe and (config_hash(parallel), parallel.data_parallel_rank)
        version = digest(
            self._settings.get("weights")
            or weights_version(model_config, config.load_config, SETTING),
            vllm.__version__,
            config_hash(model_config),
            # vLLM reads only the files that the model's parts need, and may not miss the others.
            [name for name, _ in model.named_parameters()],
            getattr(model_config.multimodal_config, "mm_encoder_only", False),
            config.device_config.device_type,
            config.cache_config.cache_dtype,
            (stage.world_size, tensor.world_size, experts),
        )
        rank = stage.rank_in_group * tensor.world_size + tensor.rank_in_group
        return f"vllm/{Path(model_config.model).name[:40]}/{version[:32]}/rank{rank}"

    def _load_files(self, model: torch.nn.Module, model_config: ModelConfig) -> dict[str, Any]:
        """Returns all that loading has set."""
        shapes, scalars = _shapes(model), _scalars(model)
        before = {name: _checksum(tensor) for name, tensor in _split(model)[1].items()}
        super().load_weights(model, model_config)
        _refuse(sorted({name for name, _ in shapes ^ _shapes(model)}), "loading it makes tensors")
        weights, others = _split(model)
        return {
            "weights": weights,
            "derived": {n: each for n, each in others.items() if _checksum(each) != before.get(n)},
            "scalars": dict(_scalars(model).items() - scalars.items()),
        }

    def _restore(self, model: torch.nn.Module, store: Store, lineage: str) -> int:
        """After a failure only the weights have been written, and loading them from their files
        overwrites those."""
        weights, others = _split(model)
        with store.snapshot(lineage) as snapshot:
            derived = {
                n: t.clone() for n, t in others.items() if f"derived/{n}" in snapshot.regions
            }
        state: dict[str, Any] = {"weights": weights, "derived": derived, "scalars": {}}
        with Checkpointer(state, store, lineage, keep_last=1) as checkpointer:
            generation = checkpointer.load()
        for name, tensor in derived.items():
            others[name].data.copy_(tensor)
        for path, value in state["scalars"].items():
            owner, _, name = path.rpartition(".")
            setattr(model.get_submodule(owner), name, value)
        return generation

    def _open_store(self, closing: contextlib.ExitStack) -> Store | None:
        with _or_from_files():
            location, authority = self._settings["store"], self._settings.get("authority")
            return closing.enter_context(Store(location, authority=authority))
        return None

    def _load_in_place(
        self, model: torch.nn.Module, config: ModelConfig, store: Store, lineage: str, log: Log
    ) -> None:
        with _or_from_files():
            if store.snapshots(lineage):
                log(_RESTORED, self._restore(model, store, lineage))
                return
        state = self._load_files(model, config)
        with _or_unsaved(), Checkpointer(state, store, lineage, keep_last=1) as checkpointer:
            log(_SAVED, checkpointer.save())

    def _stream(
        self, model: torch.nn.Module, config: ModelConfig, store: Store, lineage: str, log: Log
    ) -> Iterator[Named]:
        """Yields the files' tensors from the store, and after a failure the rest from the files."""
        given = set()
        with _or_from_files():
            if snapshots := store.snapshots(lineage):
                device = torch.device(get_current_vllm_config().device_config.device)
                generation = snapshots[-1].generation
                for name, tensor in _file_tensors.read(store, lineage, generation, device):
                    given.add(name)
                    yield name, tensor
                log(_RESTORED, generation)
                return
        # They are saved first, since a model may change them in place. They map their files.
        tensors = list(super().get_all_weights(config, model))
        with _or_unsaved():
            log(_SAVED, _file_tensors.save(store, lineage, tensors))
        yield from (each for each in tensors if each[0] not in given)

    def load_weights(self, model: torch.nn.Module, model_config: ModelConfig) -> None:
        lineage = self._lineage(model, model_config)
        log = partial(_log, lineage, time.monotonic())
        self.counter_before_loading_weights = time.perf_counter()
        with contextlib.ExitStack() as closing:
            store = self._open_store(closing)
            if store and not any(tensor.is_meta for tensor in _tensors(model).values()):
                self._load_in_place(model, model_config, store, lineage, log)
                return
            if store:
                self._source = self._stream(model, model_config, store, lineage, log)
                closing.callback(setattr, self, "_source", None)
            super().load_weights(model, model_config)
