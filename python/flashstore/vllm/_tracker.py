"""Follows, in the scheduler, which weights and adapters compute each request's KV."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vllm.v1.core.kv_cache_manager import KVCacheBlocks, KVCacheManager
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.request import Request

from flashstore.vllm import _identity
from flashstore.vllm._ages import Ages, Origin
from flashstore.vllm._blocks import Blocks
from flashstore.vllm._core import Core
from flashstore.vllm._planner import NULL_BLOCK, Conversation
from flashstore.vllm._settings import Settings
from flashstore.vllm._versions import Adapter, Adapters
from flashstore.vllm._weights import Weights, hides_weights, logger, view_of

_WEIGHTS = "weights"
_MEMORY_CALLS = ("sleep", "wake_up", "discard")


@dataclass
class _Admission:
    request: Request
    origin: Origin
    hit_tokens: int  # from vLLM's own cache
    loaded_tokens: int = 0  # by this connector


class Tracker:
    def __init__(self, core: Core, blocks: Blocks, settings: Settings, is_alone: bool) -> None:
        """Unless the connector `is_alone`, others load blocks too."""
        self._is_alone = is_alone
        self._core, self._ages, self._adapters = core, Ages(), Adapters()
        self._spans = blocks.spans
        are_hidden = any(core.call_ranks(hides_weights))
        sees_all = _identity.ranks_hold_all_weights(core.config) and not are_hidden
        self._weights = Weights(
            lambda: core.call_ranks(view_of),
            _identity.first_weights(core.config, settings, sees_all),
            sees_all,
        )
        self._name = self._weights.name()
        logger.info("flashstore: KV goes by the weights' name %.8s", self._name)
        self._ages.note(_WEIGHTS, self._name)
        self._old_media: set[str] = set()  # in vLLM's encoder cache, from other weights
        self._admissions: dict[str, _Admission] = {}
        self._admitted: dict[str, KVCacheBlocks] = {}  # in this step
        self._watch_resets(blocks.manager)
        self._watch_model(core.callers_model())

    def _watch_resets(self, manager: KVCacheManager) -> None:
        """A program that writes the weights unseen, as from another process, must reset vLLM's
        cache. So a reset makes the tracker check the weights."""
        reset = manager.reset_prefix_cache

        def reset_prefix_cache() -> bool:
            self._weights.invalidate(may_be_written=False)
            self._core.free_deferred_blocks()
            if is_empty := bool(reset()):
                self._ages.clear()
            return is_empty

        manager.reset_prefix_cache = reset_prefix_cache

    def _watch_model(self, model: Any) -> None:
        """The program can reach a model in its own process without any call of the engine's."""
        self._parameters = [] if model is None else list(model.parameters())
        self._parameters = [each for each in self._parameters if not each.is_inference()]
        self._writes = self._count_writes()
        if load := getattr(model, "load_weights", None):

            def load_weights(*arguments: Any, **options: Any) -> Any:
                self._weights.invalidate(may_be_written=True)
                return load(*arguments, **options)

            model.load_weights = load_weights

    def _count_writes(self) -> int:
        return sum(map(operator.attrgetter("_version"), self._parameters))

    def watch_call(self, method: str, arguments: list[Any], call: Callable[[], Any]) -> Any:
        if method == "add_lora":
            return self._add_adapter(arguments[0], call)
        if method == "remove_lora":
            # A request that is still running would have the ranks read its files again.
            if not any(arguments[0] in each.origin.sources for each in self._admissions.values()):
                self._adapters.forget(arguments[0])
        elif method == "reset_encoder_cache":
            self._old_media.clear()
        else:
            self._weights.invalidate(may_be_written=method not in _MEMORY_CALLS)
        return call()

    def _add_adapter(self, lora: Any, call: Callable[[], Any]) -> Any:
        adapter = _identity.adapter(lora.lora_path)
        try:
            with self._adapters.loading(lora.lora_int_id, adapter, lora.load_inplace):
                return call()
        finally:
            self._ages.note(lora.lora_int_id, self._adapters.held(lora.lora_int_id))

    def _adapter(self, lora: Any) -> Adapter | None:
        """Returns the adapter only if the ranks are sure to compute with what its files hold."""
        number, adapter = lora.lora_int_id, _identity.adapter(lora.lora_path)
        if lora.load_inplace and adapter and not self._adapters.expect(number, adapter):
            # Within a batch, vLLM may skip reading the adapter because another request did not ask
            # for that.
            self._add_adapter(lora, lambda: self._core.call_ranks("add_lora", args=(lora,)))
        sure = adapter if self._adapters.expect(number, adapter) else None
        # The ranks know an adapter by its number, and vLLM's block hashes by its name and path.
        for source in (number, (lora.lora_name, lora.lora_path)):
            self._ages.note(source, sure.contents if sure else None)
        return sure

    def _follow_weights(self) -> None:
        if (name := self._weights.name()) != self._name:
            self._name, self._old_media = name, self._core.encoded_media()
            self._ages.note(_WEIGHTS, name)

    def admit(self, request: Request, hit_tokens: int) -> Conversation | None:
        """Notes that a request starts or restarts, with `hit_tokens` from vLLM's own cache. Returns
        None if its weights or its adapter cannot be named."""
        if (writes := self._count_writes()) != self._writes:
            self._writes = writes
            self._weights.invalidate(may_be_written=True)
        self._follow_weights()
        lora = request.lora_request
        adapter = self._adapter(lora) if lora else None
        is_named = bool(self._name and (adapter or not lora))
        media = (feature.identifier for feature in request.mm_features or ())
        is_sound = is_named and self._old_media.isdisjoint(media)
        sources = (lora.lora_int_id, (lora.lora_name, lora.lora_path)) if lora else ()
        origin = self._ages.begin((_WEIGHTS, *sources), is_sound)
        self._admissions[request.request_id] = _Admission(request, origin, hit_tokens)
        if not is_named:
            return None
        variant = f"{self._name} {adapter.contents if adapter else ''}"
        hashes = request.block_hashes
        return Conversation(request.request_id, variant, hashes, adapter, request, hit_tokens)

    def note_blocks(self, request_id: str, blocks: KVCacheBlocks, loaded_tokens: int) -> None:
        self._admitted[request_id] = blocks
        self._admissions[request_id].loaded_tokens += loaded_tokens

    def _cached_tokens(self, request: Request) -> int:
        """vLLM does not count the end of a hit that it computes again, as for DeepSeek-V4.1."""
        is_replaying = getattr(request, "replay_start", 0)
        replayed_tokens = self._core.replayed_tokens if is_replaying else 0
        return int(request.num_computed_tokens + replayed_tokens)

    def note_step(self, output: SchedulerOutput) -> None:
        # With no tokens to compute, the weights may be asleep or half written.
        if output.total_num_scheduled_tokens:
            self._follow_weights()
        admitted, self._admitted = self._admitted, {}
        if self._ages.is_tracking or not self._is_alone:
            # Any further tokens come from another connector, which vouches for nothing, or were
            # copied from part of a block whose age is not known.
            for each in map(self._admissions.__getitem__, admitted):
                if self._cached_tokens(each.request) > each.hit_tokens + each.loaded_tokens:
                    self._ages.distrust(each.origin)
        if not self._ages.is_tracking:
            return
        # In the scheduler's order, since a request can hit what another was given in this step.
        running = output.scheduled_cached_reqs
        for request_id, tables in zip(running.req_ids, running.new_block_ids, strict=True):
            if tables and request_id not in admitted:
                for table in tables:
                    self._ages.fill(self._admissions[request_id].origin, table)
        for request_id, blocks in admitted.items():
            admission, tables = self._admissions[request_id], blocks.get_block_ids()
            hits = [len(span.blocks(0, admission.hit_tokens)) for span in self._spans]
            for table, count in zip(tables, hits, strict=True):
                reused = (each for each in table[:count] if each != NULL_BLOCK)
                self._ages.reuse(admission.origin, reused)
            for table, count in zip(tables, hits, strict=True):
                self._ages.fill(admission.origin, table[count:])

    def is_current(self, request_id: str) -> bool:
        """Whether all of the request's KV was computed with the weights and adapter that its
        variant names."""
        return self._ages.is_current(self._admissions[request_id].origin)

    def forget(self, request_id: str) -> None:
        self._admissions.pop(request_id, None)
