"""The connector within a MultiConnector, beside one that has a handshake and loads blocks too."""

import dataclasses
from unittest import mock

import pytest
import torch
from serving import connector
from small import BLOCK, TIER, check, engine, make_model, tokens
from vllm.config import KVTransferConfig
from vllm.distributed.kv_transfer import get_kv_transfer_group
from vllm.distributed.kv_transfer.kv_connector.v1 import base

from flashstore import UnsupportedError

HELD = 3 * BLOCK
PROMPT, FOREIGN = tokens(1, HELD + 1), tokens(2, HELD + 1)
OURS = connector(pool_bytes="4MiB", **TIER)


@dataclasses.dataclass
class Greeting(base.KVConnectorHandshakeMetadata):
    text: str


@dataclasses.dataclass
class Loads(base.KVConnectorMetadata):
    blocks: dict[str, list[int]]


class Neighbour(base.KVConnectorBase_V1, base.SupportsHMA):
    """Loads zeros as the first block of one prompt, as a peer with other weights might."""

    def __init__(self, vllm_config, role, kv_cache_config):
        super().__init__(vllm_config, role, kv_cache_config)
        self.greetings, self.loads, self.offers = None, {}, 1

    def register_kv_caches(self, kv_caches):
        self.caches = kv_caches

    def get_handshake_metadata(self):
        return Greeting("hello")

    def set_xfer_handshake_metadata_pp_aware(self, metadata):
        self.greetings = list(metadata.values())

    def get_num_new_matched_tokens(self, request, num_computed_tokens):
        if request.prompt_token_ids != FOREIGN or not self.offers:
            return 0, False
        self.offers -= 1
        return BLOCK, True

    def update_state_after_alloc(self, request, blocks, num_external_tokens):
        if num_external_tokens:
            self.loads[request.request_id] = blocks.get_block_ids()[0]

    def build_connector_meta(self, scheduler_output):
        loads, self.loads = self.loads, {}
        return Loads(loads)

    def start_load_kv(self, forward_context, **options):
        for request_id, blocks in self._get_connector_metadata().blocks.items():
            self.loads[request_id] = blocks
            with torch.inference_mode():
                for cache in self.caches.values():
                    cache[blocks] = 0

    def get_finished(self, finished_req_ids):
        loads, self.loads = self.loads, {}
        return None, set(loads)

    def request_finished_all_groups(self, request, block_ids):
        return False, None

    def wait_for_save(self, *arguments, **options):
        pass

    wait_for_layer_load = save_kv_layer = wait_for_save


NEIGHBOUR = {
    "kv_connector": "Neighbour",
    "kv_connector_module_path": __name__,
    "kv_role": "kv_both",
}


def together(*connectors, **options):
    transfer = KVTransferConfig(
        kv_connector="MultiConnector",
        kv_role="kv_both",
        kv_connector_extra_config={"connectors": list(connectors)},
    )
    return engine(kv_transfer_config=transfer, **options)


@pytest.mark.parametrize("place", [0, 1])
def test_each_gets_its_own_handshake_and_foreign_blocks_are_never_stored(place):
    model, longer = make_model(), FOREIGN + tokens(3, BLOCK)
    with together(*[OURS, NEIGHBOUR][:: -1 if place else 1]) as running:
        neighbour = running.core.scheduler.connector.sub_connectors[1 - place]
        assert neighbour.greetings == [Greeting("hello")]
        assert [running.cached_tokens(model, PROMPT) for _ in range(2)] == [0, HELD]

        spoiled = running.ask(FOREIGN)
        assert spoiled.num_cached_tokens == BLOCK
        with pytest.raises(AssertionError):
            check(model, spoiled)
        assert running.ask(longer).num_cached_tokens == HELD  # from vLLM's own cache
        assert running.ask(unrelated := tokens(4, HELD + 1)).num_cached_tokens == 0
        assert running.counter("flashstore_put_bytes") == 2 * running.counter(
            "flashstore_get_bytes"
        )
        assert [running.cached_tokens(model, each) for each in (longer, unrelated)] == [0, HELD]


def test_a_store_ends_before_another_connector_may_load_into_its_blocks():
    make_model()
    options = {"num_gpu_blocks_override": 5, "max_model_len": 4 * BLOCK, "async_scheduling": False}
    with together(OURS, NEIGHBOUR, **options) as running:
        mover = get_kv_transfer_group().sub_connectors[0]._mover
        # The scheduler does not hear that the store has ended. The three blocks that it reads are
        # the only cached ones, and a second request takes the fourth.
        with mock.patch.object(mover, "poll"), mock.patch.object(mover, "fence") as fence:
            running.add(PROMPT, 1)
            while not running.step():
                pass
            running.core.scheduler.kv_cache_manager.block_pool.get_new_blocks(1)
            running.add(FOREIGN, 1)
            with mock.patch.object(running.core.scheduler, "scheduler_reserve_full_isl", False):
                running.step()
        fence.assert_called_once_with([0], on_host=True)


def test_two_of_ours_are_refused():
    make_model()
    with pytest.raises(UnsupportedError, match="only one"), together(OURS, OURS):
        pass
