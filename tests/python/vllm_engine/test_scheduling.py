"""vLLM's real scheduler and KV tensors, around a simulated model that writes a mark of each prefix
into its slot and checks all those that it attends to. It needs no kernels, so it can run steps that
overlap, as they do on a GPU."""

import copy
import importlib.util
import random
import zlib
from unittest import mock

import pytest
import torch
from serving import ON_GPU
from small import BLOCK, TIER, VOCABULARY, Worker, check, engine, make_model, tokens
from test_pressure import CASES, damage, until_every_mishap
from vllm import SamplingParams
from vllm.config import VllmConfig
from vllm.distributed.kv_transfer import get_kv_transfer_group
from vllm.distributed.kv_transfer.kv_connector.v1.base import KVConnectorTransferResults
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.outputs import EMPTY_MODEL_RUNNER_OUTPUT

from flashstore.vllm import FlashstoreConnector, _mover, _renewals

if not ON_GPU and importlib.util.find_spec("vllm.v1.worker.cpu.kv_connector"):
    from vllm.v1.worker.cpu.kv_connector import ActiveKVConnector
else:  # also before the CPU had a runner of its own
    from vllm.v1.worker.gpu.kv_connector import ActiveKVConnector

STATE = {"layer_types": ["full_attention", "conv"], "block_dim": 128, "conv_dim": 128}
CROWDED = {"enable_prefix_caching": True, "num_gpu_blocks_override": 22}
KINDS = {name: CASES[name] for name in ("full attention", "sliding window", "both kinds")} | {
    "recurrent state": ("lfm2", STATE, CROWDED),
    "every recurrent state": ("lfm2", STATE, CROWDED | {"prefix_cache_retention_interval": None}),
}
STOPS_AT_ONCE = {"allowed_token_ids": [7], "stop_token_ids": [7]}


def marks_of(prompt, count):
    """One for each position. After the prompt, each token follows from the mark before."""
    marks = [0]
    for position in range(count):
        token = prompt[position] if position < len(prompt) else marks[-1] % VOCABULARY
        marks.append(zlib.crc32(bytes([token]), marks[-1]) % (1 << 23))
    return marks[1:]


class Simulation:
    def __init__(self, running, caches):
        self.scheduler, self.caches = running.core.scheduler, caches
        self.layers = get_kv_transfer_group()._layer_names
        # Its constructor would register the caches again, and the scheduler knows the first pool.
        with mock.patch.object(FlashstoreConnector, "register_kv_caches"):
            self.hooks = ActiveKVConnector(running.core.vllm_config, caches)

    def carry_state(self, layers, table, marks, start):
        """A step takes the state from the block of the token before it, and leaves it in the block
        of its own last token."""
        for layer in layers:
            states = self.caches[layer].flatten(1)[:, :4].view(torch.float32)
            assert not start or states[table[(start - 1) // BLOCK]] == marks[start - 1]
            states[table[(len(marks) - 1) // BLOCK]] = marks[-1]

    def forward(self, name, count):
        request, manager = self.scheduler.requests[name], self.scheduler.kv_cache_manager
        end = request.num_computed_tokens
        marks = torch.tensor(marks_of(request.prompt_token_ids, end), dtype=torch.float32)
        marks = marks.to(next(iter(self.caches.values())).device)
        kinds = manager.coordinator.single_type_managers
        for layers, table, kind in zip(
            self.layers, manager.get_block_ids(name), kinds, strict=True
        ):
            if type(kind).__name__ == "MambaManager":
                self.carry_state(layers, table, marks, end - count)
                continue
            seen = torch.arange(kind.get_num_skipped_tokens(end - count), end)
            blocks, slots = torch.tensor(table)[seen // BLOCK], seen % BLOCK
            for cache in (self.caches[layer][:, -1, :, -1] for layer in layers):
                cache[blocks[-count:], slots[-count:]] = marks[-count:]
                assert torch.equal(cache[blocks, slots], marks[seen])
        return [int(marks[-1]) % VOCABULARY] if end >= request.num_tokens else []

    def step(self, output):
        counts = output.num_scheduled_tokens
        self.hooks.pre_forward(output)
        sampled = [self.forward(name, count) for name, count in counts.items()]
        result = copy.copy(EMPTY_MODEL_RUNNER_OUTPUT)
        result.req_ids, result.sampled_token_ids = list(counts), sampled
        if hasattr(result, "req_id_to_index"):
            result.req_id_to_index = {name: index for index, name in enumerate(counts)}
        result.kv_connector_output = self.hooks.post_forward(output.finished_req_ids)
        return result


@pytest.mark.parametrize("case", KINDS)
def test_overlapping_steps_only_ever_read_their_own_prefixes(case, monkeypatch):
    kind, config, options = KINDS[case]
    make_model(kind, **config)
    caches, results, draw = {}, [], random.Random(3)
    register = FlashstoreConnector.register_kv_caches

    def note_caches(connector, given):
        caches.update(given)
        register(connector, given)

    def execute_model(_, output):
        results.append(simulation.step(output))
        return None if output.total_num_scheduled_tokens else results.pop()

    monkeypatch.setattr(FlashstoreConnector, "register_kv_caches", note_caches)
    monkeypatch.setattr(VllmConfig, "max_concurrent_batches", 2)
    monkeypatch.setattr(Worker, "execute_model", execute_model)
    monkeypatch.setattr(Worker, "sample_tokens", lambda *_: results.pop())
    options = {"num_gpu_blocks_override": 14, "scheduler_cls": AsyncScheduler} | options
    with engine(TIER | {"pool_bytes": "1MiB"}, **options) as running:
        simulation, front = Simulation(running, caches), running.llm.llm_engine
        for number in until_every_mishap(running, at_least=100):
            prompt = tokens(draw.randrange(6), draw.randrange(2 * BLOCK, 7 * BLOCK))
            wanted = SamplingParams(max_tokens=draw.randint(1, 50), ignore_eos=True)
            front.add_request(str(number), {"prompt_token_ids": prompt}, wanted)
            running.step()
            if draw.random() < 0.15:
                front.abort_request([str(number)])
            while front.get_num_unfinished_requests() > 4:
                running.step()
            if number % 20 == 19:
                damage(draw)
        running.drain()

        assert running.core.scheduler.defer_block_free
        assert running.llm.reset_prefix_cache()


def test_an_engine_sleeps_while_the_step_after_a_request_s_end_is_in_flight(monkeypatch):
    monkeypatch.setattr(VllmConfig, "max_concurrent_batches", 2)
    monkeypatch.setattr(Worker, "sleep", lambda *_, **__: None)
    monkeypatch.setattr(Worker, "wake_up", lambda *_, **__: None)
    model, prompt = make_model(), tokens(1, 3 * BLOCK + 1)
    stopping = SamplingParams(max_tokens=8, **STOPS_AT_ONCE)
    with engine(scheduler_cls=AsyncScheduler) as running:
        running.llm.generate({"prompt_token_ids": prompt}, stopping)
        assert running.core.scheduler.deferred_frees
        running.llm.sleep(level=1)
        running.llm.wake_up()
        assert running.cached_tokens(model, prompt) == 3 * BLOCK
        assert running.core.scheduler.kv_cache_manager.usage == 0


def test_a_load_that_ends_during_a_step_joins_the_next():
    model, prompt = make_model(), tokens(1, 3 * BLOCK + 1)
    with engine() as running:
        if not running.core.scheduler.connector._near_mover:
            pytest.skip("this release polls between steps by itself")
        running.cached_tokens(model, prompt)
        assert running.llm.reset_prefix_cache()
        rank, scheduler = get_kv_transfer_group(), running.core.scheduler

        def too_early(_):
            """As when a step is launched, and the load then ends while the step runs."""
            rank._mover.finish_with_blocks()
            return KVConnectorTransferResults()

        running.add(tokens(2, 5), 50)
        with (
            mock.patch.object(rank, "get_transfer_results", too_early),
            # On a busy machine the load could else end before the rank first asks about it.
            mock.patch.object(_mover, "_until_done", lambda request: [_mover.Wait(request)]),
        ):
            running.add(prompt, 1)
            for _ in range(4):
                finished = running.step()
                if finished:
                    break
        check(model, finished[0])
        assert finished[0].num_cached_tokens == 3 * BLOCK
        running.drain()
        assert not scheduler.connector._planner._pending


def stored_blocks(running, prompt, count, **stop):
    """Returns how many blocks a request's first step stores, and how many all of its steps do."""
    mover, wanted = get_kv_transfer_group()._mover, SamplingParams(max_tokens=count, **stop)
    running.llm.llm_engine.add_request("counted", {"prompt_token_ids": prompt}, wanted)
    with mock.patch.object(mover, "store", wraps=mover.store) as store:
        running.drain()
    blocks = [sum(len(job.pages) for job in call.args[0]) for call in store.call_args_list]
    return blocks[0], sum(blocks)


def test_a_hit_in_the_engine_s_own_cache_replaces_lost_pages(monkeypatch):
    def hit_after_a_loss(seed, count, **stop):
        running.core.scheduler.connector._planner.directory.clear()
        prompt = prefix + tokens(seed, BLOCK + 1)
        return stored_blocks(running, prompt, count, **stop or {"ignore_eos": True})

    monkeypatch.setattr(_renewals, "RENEWAL_SECONDS", 0)
    model, prefix = make_model(), tokens(1, 3 * BLOCK)
    with engine({}, async_scheduling=False) as running:
        running.ask([*prefix, 1])
        assert hit_after_a_loss(2, 1) == (4, 4)  # it is about to end
        assert hit_after_a_loss(3, 8, **STOPS_AT_ONCE) == (1, 1)
        assert hit_after_a_loss(4, 8) == (4, 4)  # the one before ended too soon
        monkeypatch.setattr(_renewals, "RENEWAL_SECONDS", 3600)
        assert hit_after_a_loss(5, 8) == (1, 4)
        assert stored_blocks(running, prefix + tokens(6, BLOCK + 1), 8, ignore_eos=True) == (1, 1)
        assert running.cached_tokens(model, prefix + tokens(5, BLOCK + 1)) == 4 * BLOCK
