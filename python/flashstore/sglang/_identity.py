"""The namespace of a rank's pages. SGLang's keys add the tokens, media, salt and adapter's name."""

import hashlib
import json
import logging
from collections.abc import Iterator
from typing import Any

import sglang
import torch
from sglang.srt.plugins.hook_registry import HookRegistry, HookType
from sglang.srt.runtime_context import get_model, get_parallel, get_serving

from flashstore import kv
from flashstore._errors import UnsupportedError
from flashstore.sglang._fingerprint import fingerprint
from flashstore.sglang._settings import Settings

# Every other way to update weights needs a session.
_UPDATES = ("begin_weight_update", "update_weights_from_disk", "update_weights_from_ipc")
_NOT_OF_THE_MODEL = {"_name_or_path", "transformers_version"}
_logger = logging.getLogger(__name__)


class Identity:
    def __init__(self, runner: Any) -> None:
        self._runner = runner
        self.have_weights_changed = False

    def namespace(self, pool: Any, config: Any, settings: Settings) -> kv.Namespace:
        """Every rank of a replica must call this at once."""
        ranks = "all" if config.is_rank_replicated else config.tp_rank
        backend = type(self._runner.attn_backend).__name__
        return kv.Namespace(
            model=f"{get_serving().served_model_name} {self._configuration()}",
            weights=_of_all_ranks(f"{settings.weights or self._weights()} {self._adapters()}"),
            dtype=f"{self._runner.model_config.dtype} {pool.device_pool.dtype}",
            layout=f"sglang {sglang.__version__} {backend} {pool.layout_name}",
            shard=f"tp {ranks}/{config.tp_size} cp {config.attn_cp_rank}/{config.attn_cp_size} "
            f"layers {pool.start_layer}+{pool.layer_num}",
            tenant=settings.tenant,
        )

    def watch_weights(self) -> None:
        from sglang.srt.managers.scheduler_components.weight_updater import (
            SchedulerWeightUpdaterManager as Updater,
        )

        before = {name: getattr(Updater, name) for name in _UPDATES}
        for name in _UPDATES:
            target = f"{Updater.__module__}.{Updater.__name__}.{name}"
            HookRegistry.register(target, self._note_update, HookType.BEFORE)
        HookRegistry.apply_hooks()
        if missed := [name for name in _UPDATES if getattr(Updater, name) is before[name]]:
            raise UnsupportedError(f"flashstore cannot watch SGLang's {', '.join(missed)}")

    def _note_update(self, *arguments: object, **options: object) -> None:
        if not self.have_weights_changed:
            _logger.warning("The weights are changing: flashstore's tier is off until a restart.")
        self.have_weights_changed = True

    def _configuration(self) -> str:
        config, options = self._runner.model_config.hf_config.to_dict(), get_model()
        config = {name: value for name, value in config.items() if name not in _NOT_OF_THE_MODEL}
        return _digest([config, options.quantization, options.quantization_param_path])

    def _weights(self) -> str:
        return fingerprint(self._runner.model.named_parameters())

    def _adapters(self) -> str:
        """Those given at the start keep their ids when their files change. Later ones do not."""
        manager = self._runner.lora_manager
        adapters = manager.loras if manager else {}
        return _digest(
            {
                name: [adapter.scaling, fingerprint(_tensors_of(adapter))]
                for name, adapter in adapters.items()
            }
        )


def _tensors_of(adapter: Any) -> Iterator[tuple[str, torch.Tensor]]:
    layers = [layer.weights for layer in adapter.layers]
    for tensors in (*layers, adapter.embedding_layers, adapter.added_tokens_embeddings):
        yield from sorted(tensors.items())


def _of_all_ranks(own: str) -> str:
    """A rank's KV depends on the others' weights too."""
    parallel = get_parallel()
    for group in (parallel.tp_group, parallel.pp_group):
        if group.world_size > 1:
            gathered = [""] * group.world_size
            torch.distributed.all_gather_object(gathered, own, group=group.cpu_group)
            own = _digest(gathered)
    return own


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
