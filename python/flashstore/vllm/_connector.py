"""The KV connector. vLLM makes one in its scheduler, where it delegates to a Planner, and one in
each rank, where it delegates to a Mover."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from vllm.config import VllmConfig
from vllm.distributed import get_pp_group, get_tp_group
from vllm.distributed.kv_events import KVCacheEvent
from vllm.distributed.kv_transfer import get_kv_transfer_group
from vllm.distributed.kv_transfer.kv_connector.v1 import base
from vllm.v1.core.kv_cache_manager import KVCacheBlocks, KVCacheManager
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.kv_cache_interface import KVCacheConfig
from vllm.v1.metrics.cache_hit_source import CacheHitSource
from vllm.v1.outputs import KVConnectorOutput
from vllm.v1.request import Request

from flashstore._errors import UnsupportedError
from flashstore.kv._meter import POOL_GAUGES, TIER_GAUGES, Figures, Meter
from flashstore.vllm import _events, _identity
from flashstore.vllm._blocks import Blocks, shares_of_the_pool
from flashstore.vllm._core import Core
from flashstore.vllm._jobs import Commands, Progress, Rank
from flashstore.vllm._layout import Layout
from flashstore.vllm._metrics import Exported, Report
from flashstore.vllm._mover import Mover
from flashstore.vllm._planner import Conversation, Planner
from flashstore.vllm._renewals import Renewals
from flashstore.vllm._settings import Settings
from flashstore.vllm._support import require_offloadable
from flashstore.vllm._tracker import Tracker

FLUSH_SECONDS = 4  # vLLM kills a rank that takes much longer to stop


@dataclass
class _StepMetadata(base.KVConnectorMetadata):
    commands: Commands


@dataclass
class _WorkerMetadata(base.KVConnectorWorkerMetadata):
    progress: Progress

    def aggregate(self, other: Self) -> Self:
        self.progress.moved += other.progress.moved
        self.progress.ended += other.progress.ended
        self.progress.stalled += other.progress.stalled
        self.progress.damaged += other.progress.damaged
        return self


def _ours(connector: Any) -> Iterator["FlashstoreConnector"]:
    if isinstance(connector, FlashstoreConnector):
        yield connector
    for each in getattr(connector, "sub_connectors", ()):
        yield from _ours(each)


def _own_mover() -> Mover:
    """Returns the mover of this process's rank."""
    first, *others = _ours(get_kv_transfer_group())
    if others:
        raise UnsupportedError("a MultiConnector may hold only one FlashstoreConnector")
    return first._mover


def _introduce(_worker: object) -> Rank:
    """Takes the place of vLLM's handshake, which some releases give to only one connector."""
    return _own_mover().rank


def _finish_with_blocks(_worker: object) -> None:
    _own_mover().finish_with_blocks()


class FlashstoreConnector(base.KVConnectorBase_V1, base.SupportsHMA):
    def __init__(
        self, vllm_config: VllmConfig, role: base.KVConnectorRole, kv_cache_config: KVCacheConfig
    ) -> None:
        super().__init__(vllm_config, role, kv_cache_config)
        self._config, self._transfer = vllm_config, vllm_config.kv_transfer_config
        self._settings = Settings.parse(self._transfer.kv_connector_extra_config)
        if not self._transfer.is_kv_producer:
            self._settings = replace(self._settings, tier_is_read_only=True)
        require_offloadable(vllm_config, kv_cache_config)
        # vLLM later adds the layers that use another's cache to these lists.
        self._layer_names = [list(group.layer_names) for group in kv_cache_config.kv_cache_groups]
        self._has_new_stats = True
        self._bad_blocks: set[int] = set()
        self._delegate: Mover | Planner | None = None
        if role is base.KVConnectorRole.SCHEDULER:
            self._core = Core()
            # The scheduler reads this next. By default it would fail a request for a bad page.
            self._core.config.kv_transfer_config.kv_load_failure_policy = "recompute"

    @property
    def requires_kv_delivery(self) -> bool:
        return False

    @property
    def supports_transfer_polling(self) -> bool:
        return True

    @classmethod
    def only_restores_canonical_kv(cls, kv_transfer_config: object) -> bool:
        return True

    @classmethod
    def build_kv_connector_stats(cls, data: Figures | None = None) -> Report:
        return Report(data or {})

    @classmethod
    def build_prom_metrics(cls, *arguments: Any) -> Exported:
        return Exported(*arguments)

    def get_kv_connector_stats(self) -> Report | None:
        has_new_stats, self._has_new_stats = self._has_new_stats, False
        if not (delegate := self._delegate) or not has_new_stats:
            return None
        figures: Figures = {}
        parts = delegate.parts if isinstance(delegate, Mover) else [delegate.directory]
        for meter, part in zip(self._meters, parts, strict=True):
            meter.read(part, figures)
        return Report(figures) if figures else None

    def shutdown(self) -> None:
        delegate, self._delegate = self._delegate, None
        if isinstance(delegate, Mover):
            delegate.close(FLUSH_SECONDS)
        elif delegate:
            delegate.close()

    # In each rank.

    def register_kv_caches(self, kv_caches: dict[str, torch.Tensor]) -> None:
        cache, settings = self._kv_cache_config, self._settings
        layout = Layout.of(
            kv_caches, self._layer_names, cache.num_blocks, shares_of_the_pool(cache)
        )
        stage, tensor = get_pp_group(), get_tp_group()
        # Ranks that hold the same bytes, as under MLA, share what the first of them writes.
        part, replica = divmod(tensor.rank_in_group, cache.kv_tp_replicas)
        shard = f"{stage.rank_in_group}/{stage.world_size} {part}/{tensor.world_size}"
        namespace = _identity.namespace(self._config, cache, settings, layout, shard)
        self.shutdown()
        self._delegate = self._mover = Mover(settings, layout, namespace, is_replica=replica > 0)
        is_first = not stage.rank_in_group and not tensor.rank_in_group
        self._meters = [
            Meter({}, "put_seconds", "get_seconds"),
            Meter(TIER_GAUGES if is_first else {}, "tier_write_seconds", "tier_read_seconds"),
        ]
        # Some of vLLM's runners zero new blocks, and copy recurrent state to them, before they call
        # handle_preemptions().
        self._writes_blocks_early = cache.needs_kv_cache_zeroing or cache.has_mamba_layers
        self._begun: Commands | None = None

    def unregister_kv_caches(self) -> None:
        self._mover.finish_with_blocks()

    def handle_preemptions(self, kv_connector_metadata: _StepMetadata) -> None:
        """Loads start here, so that they run beside this step's model and do not wait for it."""
        commands = kv_connector_metadata.commands
        if commands is self._begun:
            return
        self._begun = commands
        if commands.fences:
            # Another connector may write the blocks from outside any stream.
            self._mover.fence(commands.fences, on_host=get_kv_transfer_group() is not self)
        self._mover.load(commands.loads)

    def start_load_kv(self, forward_context: object, **kwargs: object) -> None:
        if self._get_connector_metadata().commands is not self._begun:
            raise UnsupportedError(
                "this release of vLLM began a step without calling the connector's "
                "handle_preemptions(), so it may overwrite blocks that flashstore is storing"
            )

    def wait_for_layer_load(self, layer_name: str) -> None:
        """A request runs only once all of its blocks are loaded and authenticated."""

    def save_kv_layer(self, *args: object, **kwargs: object) -> None:
        """Blocks are stored whole, after the step."""

    def wait_for_save(self) -> None:
        stores = self._get_connector_metadata().commands.stores
        self._mover.store(stores)
        if self._writes_blocks_early:
            self._mover.fence([job.number for job in stores])

    def get_transfer_results(self, finished_req_ids: set[str]) -> base.KVConnectorTransferResults:
        self._mover.poll()
        self._has_new_stats |= self._mover.has_progress
        loads = self._mover.take_loads()
        self._bad_blocks |= loads.bad_blocks
        return base.KVConnectorTransferResults(
            set(), loads.complete | loads.incomplete, loads.failed
        )

    def get_block_ids_with_load_errors(self) -> set[int]:
        blocks, self._bad_blocks = self._bad_blocks, set()
        return blocks

    def build_connector_worker_meta(self) -> _WorkerMetadata | None:
        return _WorkerMetadata(self._mover.take_progress()) if self._mover.has_progress else None

    # In the scheduler.

    def bind_kv_cache_manager(self, kv_cache_manager: KVCacheManager) -> None:
        super().bind_kv_cache_manager(kv_cache_manager)
        self._blocks = Blocks(kv_cache_manager, self._kv_cache_config)
        self._conversations: dict[str, Conversation] = {}
        self._renewals = Renewals(self._blocks.hash_tokens, self._blocks.has_windows)
        self._tier_share, self._meters = 0.0, [Meter(POOL_GAUGES)]
        self._has_events = bool(kv_cache_manager.block_pool.enable_kv_cache_events)
        self._lookahead_tokens: int = self._config.num_prefill_lookahead_tokens
        self._delegate = self._planner = Planner(
            self._settings,
            self._core.call_ranks(_introduce),
            self._blocks.spans,
            self._blocks.hash_tokens,
            self._has_events,
        )
        is_alone = self._core.config.kv_transfer_config is self._transfer
        self._tracker = Tracker(self._core, self._blocks, self._settings, is_alone)
        self._core.watch_calls(self._watch_call)
        polls_itself = hasattr(base.KVConnectorBase_V1, "supports_transfer_polling")
        self._near_mover = _own_mover() if self._core.holds_the_rank and not polls_itself else None

    def set_xfer_handshake_metadata_pp_aware(self, metadata: object) -> None:
        """It is another connector's."""

    def _watch_call(self, method: str, arguments: list[Any], call: Callable[[], Any]) -> Any:
        if self._planner.is_moving:
            # The call may unmap the blocks, as a sleep does.
            self._core.call_ranks(_finish_with_blocks)
        return self._tracker.watch_call(method, arguments, call)

    def may_load_async(self, request: Request) -> bool:
        return bool(self._transfer.is_kv_consumer)

    def get_num_new_matched_tokens(
        self, request: Request, num_computed_tokens: int
    ) -> tuple[int | None, bool]:
        before = self._end_conversation(request)
        if not (conversation := self._tracker.admit(request, num_computed_tokens)):
            return 0, False
        conversation.has_failed = bool(before and before.has_failed)
        self._conversations[request.request_id] = conversation
        if not self._transfer.is_kv_consumer:
            return 0, False
        # The last token must be computed, for its logits.
        end = min(request.num_tokens - 1, _identity.hashed_tokens(self._config, request))
        found = self._planner.find(conversation, num_computed_tokens, end)
        if conversation.shared_tokens > num_computed_tokens + (found or 0):
            # Requests part here, so vLLM should keep the state of this place.
            boundary = max(request.shared_prefix_boundary, conversation.shared_tokens)
            request.shared_prefix_boundary = boundary
        return found, bool(found)

    def update_state_after_alloc(
        self, request: Request, blocks: KVCacheBlocks, num_external_tokens: int
    ) -> None:
        self._tracker.note_blocks(request.request_id, blocks, num_external_tokens)
        if num_external_tokens:
            conversation, tables = self._conversations[request.request_id], blocks.get_block_ids()
            self._tier_share = self._planner.accept(conversation, num_external_tokens, tables)

    def get_external_cache_hit_sources(
        self, request: Request, num_external_tokens: int
    ) -> dict[CacheHitSource, int]:
        tier_tokens = round(num_external_tokens * self._tier_share)
        sources = {
            CacheHitSource.HOST: num_external_tokens - tier_tokens,
            CacheHitSource.DISK: tier_tokens,
        }
        return {source: tokens for source, tokens in sources.items() if tokens}

    def _store_states(self, conversation: Conversation, states: list[tuple[int, int, int]]) -> None:
        limit = _identity.hashed_tokens(self._config, conversation.request)
        for group, block, end in states:
            if end <= limit and self._blocks.holds_state(block, conversation, end):
                self._planner.store_state(conversation, group, end, block)

    def _renew(self, conversation: Conversation) -> None:
        tokens = self._renewals.take_due(conversation)
        if tokens and self._tracker.is_current(conversation.id):
            self._planner.offer(conversation, 0, tokens, self._blocks.tables(conversation.id))

    def _end_conversation(self, request: Request) -> Conversation | None:
        if ended := self._conversations.pop(request.request_id, None):
            self._renewals.note_end(ended)
        return ended

    def _store(self, conversation: Conversation, end: int) -> None:
        request, is_first = conversation.request, not conversation.offered_tokens
        # Draft tokens, and those that are still being sampled, have no hashes yet. A drafter's KV
        # for the last tokens is not final until it has seen the next ones.
        end = min(end, request.num_tokens) - self._lookahead_tokens
        if self._planner.has_new_blocks(conversation, end) and self._tracker.is_current(
            conversation.id
        ):
            end = min(end, _identity.hashed_tokens(self._config, request))
            tables = self._blocks.tables(conversation.id)
            if is_first:
                self._renewals.set_aside(conversation, min(request.num_computed_tokens, end))
            self._planner.store(conversation, end, tables)
            if is_first and (states := self._blocks.states_at(tables, conversation.hit_tokens)):
                self._store_states(conversation, states)

    def _store_step(self, output: SchedulerOutput) -> None:
        conversations, has_new_blocks = self._conversations, self._planner.has_new_blocks
        self._renewals.begin_step(output.total_num_scheduled_tokens)
        for request_id, tokens in output.num_scheduled_tokens.items():
            if conversation := conversations.get(request_id):
                if conversation.unrenewed_tokens:
                    self._renew(conversation)
                end = conversation.request.num_computed_tokens + tokens
                if has_new_blocks(conversation, end):
                    self._store(conversation, end)
        for request_id, states in output.kv_connector_block_state.boundary_state_offloads.items():
            if request_id in conversations and self._tracker.is_current(request_id):
                self._store_states(conversations[request_id], states)

    def build_connector_meta(self, scheduler_output: SchedulerOutput) -> _StepMetadata:
        self._core.note_step()
        self._tracker.note_step(scheduler_output)
        if self._transfer.is_kv_producer:
            self._store_step(scheduler_output)
        return _StepMetadata(self._planner.end_step(self._blocks.take_allocated()))

    def update_connector_output(self, connector_output: KVConnectorOutput) -> None:
        if report := connector_output.kv_connector_worker_meta:
            self._planner.update(report.progress)
            self._has_new_stats = True
        if self._near_mover and self._planner.is_loading:
            # The rank reported when it launched this step, and its next report is two steps away.
            # Failures still go that way, since vLLM has looked for them by now.
            self._near_mover.poll()
            if complete := self._near_mover.take_complete_loads():
                connector_output.finished_recving = complete.union(
                    connector_output.finished_recving or ()
                )

    def take_events(self) -> list[KVCacheEvent]:
        return _events.take_events(self._planner, self._blocks.manager) if self._has_events else []

    def has_pending_push_work(self) -> bool:
        """The ranks advance their jobs only during a step, so an idle engine must keep stepping.
        While the jobs wait only for the tier, it steps only now and then, and not at all during a
        pause or a stall, because a rank's process spins for a while after each step."""
        planner = self._delegate
        if not isinstance(planner, Planner) or not planner.is_busy:
            return False
        if planner.is_moving:
            return True
        if self._core.is_paused:
            return False
        return not self._core.has_own_loop or self._core.is_poll_due()

    def request_finished(self, request: Request, block_ids: object) -> tuple[bool, None]:
        """The request's blocks may be reused at once. If a store is still reading one, a fence
        makes its next owner wait."""
        self._end_conversation(request)
        self._tracker.forget(request.request_id)
        return False, None

    request_finished_all_groups = request_finished

    def reset_cache(self) -> bool:
        """A page's name includes the weights that computed it, so no page is ever out of date."""
        return True
