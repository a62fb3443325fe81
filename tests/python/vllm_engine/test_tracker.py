"""The tracker under DeepSeek-V4.1, whose windows vLLM rebuilds by computing the end of a hit again.
That model needs a GPU, so the scheduler is simulated."""

from types import SimpleNamespace
from unittest import mock

import pytest

from flashstore.vllm import _tracker
from flashstore.vllm._spans import Span
from flashstore.vllm._weights import View

BLOCK, REPLAYED = 32, 48


class Scheduler:
    def __init__(self, is_alone):
        self.view = View("first")
        core = mock.Mock(replayed_tokens=REPLAYED)
        core.call_ranks = lambda call: [self.view if call is _tracker.view_of else False]
        core.callers_model, core.encoded_media = lambda: None, set
        blocks = mock.Mock(spans=[Span(BLOCK), Span(BLOCK, is_rebuilt=True)])
        self.tracker = _tracker.Tracker(core, blocks, None, is_alone)

    def may_store(self, tables, hit=0, loaded=0, foreign=0):
        """Admits a request with so many blocks from vLLM, from us and from another connector."""
        start = max((hit + loaded + foreign) * BLOCK - REPLAYED, 0)
        request = SimpleNamespace(request_id="a", num_computed_tokens=start, replay_start=start)
        request.lora_request = request.mm_features = request.block_hashes = None
        self.tracker.admit(request, hit * BLOCK)
        self.tracker.note_blocks("a", mock.Mock(get_block_ids=lambda: tables), loaded * BLOCK)
        self.tracker.note_step(
            mock.Mock(scheduled_cached_reqs=mock.Mock(req_ids=[], new_block_ids=[]))
        )
        return self.tracker.is_current("a")


@pytest.fixture(autouse=True)
def plain_identity(monkeypatch):
    monkeypatch.setattr(_tracker._identity, "ranks_hold_all_weights", lambda _: True)
    monkeypatch.setattr(_tracker._identity, "first_weights", lambda *_: "")


def test_a_replay_does_not_hide_what_another_connector_loaded():
    scheduler, tables = Scheduler(is_alone=False), ([1, 2, 3, 4, 5], [0, 0, 6, 7, 8])
    assert scheduler.may_store(tables, hit=2, loaded=2)
    assert not scheduler.may_store(tables, hit=3, foreign=1)


def test_a_rebuilt_window_does_not_take_the_age_of_the_blocks_that_it_overwrites():
    scheduler = Scheduler(is_alone=True)
    assert scheduler.may_store(([1, 2, 3], [4, 5, 6]))
    scheduler.view = View("second")
    scheduler.tracker.watch_call("reload_weights", [], lambda: None)
    assert scheduler.may_store(([7, 8, 9], [10, 11, 12]))
    assert scheduler.may_store(([7, 8, 9, 13], [0, 4, 5, 6]), hit=3)
    assert not scheduler.may_store(([1, 2, 3, 14], [0, 10, 11, 12]), hit=3)
