"""The namespace of a rank's pages. SGLang's keys add the tokens, media, salt and adapter's name."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import sglang
import torch
from sglang.srt.arg_groups.fields.model import Model as ModelSettings
from sglang.srt.constants import GPU_MEMORY_TYPE_WEIGHTS
from sglang.srt.runtime_context import (
    get_exec,
    get_model,
    get_parallel,
    get_spec,
    is_control_broadcast_local,
)

from flashstore import kv
from flashstore._errors import InvalidError
from flashstore.kv._fingerprint import fingerprint
from flashstore.kv._naming import architecture, describe, hardware, scales_with_length
from flashstore.kv._weight_files import files_at, outline
from flashstore.sglang._layout import Kind
from flashstore.sglang._release import wrap
from flashstore.sglang._settings import Settings

# Every other way to update weights needs a session.
_UPDATES = (
    *("begin_weight_update", "end_weight_update"),
    *("update_weights_from_disk", "update_weights_from_ipc"),
)
# These calls treat every rank's weights alike: they either keep them or destroy them.
_UPKEEP = ("release_memory_occupation", "resume_memory_occupation", "check_weights")
# The model's settings that decide no KV, or only through what has a place of its own in the
# namespace. Any other counts, so one that a later release adds does too.
_IDLE = re.compile(
    "model_(path|impl|checksum|config_parser)|revision|trust_remote_code|json_model_override_args"
    "|context_length|(kv_cache_)?dtype|disable_normalize_embedding|quantization_param_path"
    "|.*(load|weight_cache|download|decrypted|bootstrap|modelexpress|checkpoint|export).*"
)
_logger = logging.getLogger(__name__)


class Identity:
    def __init__(self, runners: Sequence[Any], is_cache_empty: Callable[[], bool]) -> None:
        """`runners` are the model's, and then its drafter's."""
        self._runners, self._is_cache_empty = runners, is_cache_empty
        self._spaces: list[kv.Namespace] = []  # of each group, once a tier is attached
        self._own = ""  # this rank's fingerprint, and its adapters'
        self._first_adapters = ""
        self._name: str | None = None  # of all ranks' weights
        self._given_names: dict[str, str] = {}
        self._was_updated = self._is_changing = False
        self._is_mixed = False  # SGLang's caches may hold KV of other weights
        self._sees_all = True  # the fingerprints cover all the weights

    def namespace(self, group: int = 0) -> kv.Namespace | None:
        """None while pages must be neither loaded nor stored."""
        spaces, name = self._spaces, self._name
        if not spaces or not name or self._is_changing or self._is_mixed:
            return None
        is_unnamed = self._given_names and name not in self._given_names
        if not self._sees_all and (self._was_updated or is_unnamed):
            return None
        return replace(spaces[group], weights=self._given_names.get(name, name))

    def attach(self, kinds: Sequence[Kind], config: Any, settings: Settings) -> None:
        """Every rank of a replica must call this at once."""
        hidden = any(_hides_weights(each.model) for each in self._runners)
        self._sees_all = _of_all_ranks(str(hidden)) == _of_all_ranks(str(False))  # on no rank
        if not self._sees_all and settings.store and not settings.weights:
            raise InvalidError(
                "flashstore cannot tell this model's weights from others, since some are outside "
                'its parameters: name them, with "weights" in '
                "--hicache-storage-backend-extra-config"
            )
        self._spaces = [self._space_of(kind, config, settings.tenant) for kind in kinds]
        self._first_adapters, self._given_names = self._adapters(), {}
        if self._is_changing:
            return
        self._own = self._weights()
        self._name = _of_all_ranks(self._own)
        if settings.weights and not self._was_updated:
            # Two fine-tunes may both be a "v1", so the name only adds to the fingerprint.
            unseen = [] if self._sees_all else map(_origin, self._runners)
            named = [self._name, settings.weights, *unseen]
            self._given_names[self._name] = _of_all_ranks(_digest(named))
        self._log_weights()

    def _space_of(self, kind: Kind, config: Any, tenant: str) -> kv.Namespace:
        runner, *drafts = self._runners
        of_model = _model(runner) | {
            "settings": _settings(),
            "draft": drafts and _digest([get_spec().speculative_algorithm, *map(_model, drafts)]),
        }
        backends = runner.prefill_attention_backend_str, runner.decode_attention_backend_str
        of_layout = {
            "sglang": sglang.__version__,
            "hardware": hardware(kind.tensors[0][1].device),
            "backend": "+".join(dict.fromkeys(backends)),
            "kind": str(kind.name),
            "pages": _digest([kind.page_size, kind.formats]),
        }
        dtype = str(runner.model_config.dtype)
        rank = "all" if kind.is_replicated else config.tp_rank
        shard = (
            f"tp {rank}/{config.tp_size} cp {config.attn_cp_rank}/{config.attn_cp_size} "
            f"pp {config.pp_rank}/{config.pp_size} from {runner.token_to_kv_pool.start_layer}"
        )
        space = kv.Namespace(
            _digest(of_model), dtype=dtype, layout=_digest(of_layout), shard=shard, tenant=tenant
        )
        _logger.info("%s", describe(space, of_model | of_layout | {"dtype": dtype, "shard": shard}))
        return space

    def _log_weights(self) -> None:
        if space := self.namespace():
            _logger.info("flashstore: KV goes by the weights' name %.8s", space.weights)
        elif self._spaces:
            until = "the cache is flushed" if self._name else "it is attached again"
            until = until if self._sees_all else "the server is started again"
            _logger.warning("The weights changed: flashstore's tier is off until %s.", until)

    def watch_weights(self) -> None:
        from sglang.srt.managers.scheduler_components import weight_updater

        for name in (*_UPDATES, *_UPKEEP):
            wrap(weight_updater.SchedulerWeightUpdaterManager, name, self._around_change)

    def note_flush(self) -> None:
        self._is_mixed = False

    def _around_change(self, method: Any, updater: Any, request: Any) -> Any:
        self._is_changing = True
        self._was_updated |= method.__name__ in _UPDATES
        reply = method(updater, request)
        if updater._session is None and GPU_MEMORY_TYPE_WEIGHTS not in updater.offload_tags:
            name = self._new_name() if self._spaces else None
            is_same = name is not None and name == self._name and not self._is_mixed
            self._name, self._is_mixed = name, not is_same and not self._is_cache_empty()
            self._is_changing = False
            self._log_weights()
        return reply

    def _new_name(self) -> str | None:
        own, self._own = self._own, self._weights()
        if get_parallel().pp_group.world_size == 1 and not is_control_broadcast_local():
            return _of_all_ranks(self._own)
        # The ranks get such calls at different times, so they cannot ask each other.
        return self._name if own == self._own and not self._was_updated else None

    def _weights(self) -> str:
        prints = [fingerprint(_weights_of(each.model)) for each in self._runners]
        return _digest([*prints, self._first_adapters])

    def _adapters(self) -> str:
        """Fingerprints the adapters. Those given at the start keep their ids when their files
        change, so the id does not identify them. Adapters that are loaded later get new ids."""
        manager = self._runners[0].lora_manager
        adapters = manager.loras if manager else {}
        return _digest(
            {
                name: [adapter.scaling, fingerprint(_tensors_of(adapter))]
                for name, adapter in adapters.items()
            }
        )


def _source(runner: Any) -> str:
    return f"{os.path.normpath(runner.model_config.model_path)}@{runner.model_config.revision}"


def _origin(runner: Any) -> object:
    """What is known of weights that no fingerprint sees."""
    return _source(runner), [*map(outline, files_at(Path(runner.model_config.model_path)))]


def _model(runner: Any) -> dict[str, object]:
    code = type(runner.model).__name__
    # Only transformers' implementation runs the code that comes with a model.
    if code.startswith("Transformers") and get_model().trust_remote_code:
        code += f" {_source(runner)}"
    config = runner.model_config
    length = config.context_len if scales_with_length(config) else "any"
    return {"config": _digest(architecture(config)), "code": code, "context_length": length}


def _settings() -> str:
    given = get_model()
    names = (name for name in ModelSettings.__struct_fields__ if not _IDLE.fullmatch(name))
    scales = given.quantization_param_path and Path(given.quantization_param_path).read_text()
    return _digest([{name: getattr(given, name) for name in names}, scales])


def _weights_of(model: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    """Gemma 4 and others load some of their weights into buffers. The buffers that no checkpoint
    holds, such as RoPE's tables, may vary with settings that decide no KV."""
    yield from model.named_parameters()
    for path, module in model.named_modules():
        for name, buffer in module.named_buffers(recurse=False):
            if name not in module._non_persistent_buffers_set:
                yield f"{path}.{name}", buffer


def _hides_weights(model: torch.nn.Module) -> bool:
    """Triton's kernels for MXFP4 take the experts out of the parameters, and so does offloading."""
    moe = get_exec().moe
    experts = (
        layer
        for layer in model.modules()
        if hasattr(layer, "num_local_experts") and hasattr(layer, "quant_method")
    )
    return (
        bool(moe.kt_weight_path or moe.enable_paged_experts)
        or any(each.is_meta for each in model.parameters())
        or any(all(each.dim() < 3 for each in layer.parameters()) for layer in experts)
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
