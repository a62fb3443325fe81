"""The connector's two halves, joined as vLLM joins them, on tensors that the test fills."""

import hashlib
import pickle
import time

import torch
from vllm_layouts import SHAPES

from flashstore.kv import Namespace
from flashstore.vllm._layout import Layout
from flashstore.vllm._mover import Mover
from flashstore.vllm._planner import Conversation, Planner
from flashstore.vllm._settings import Settings
from flashstore.vllm._spans import Span

BLOCKS = 40
STATE = "state"  # in place of a window
TIER = {"store": "store", "tier_bytes": "1GiB", "tier_delay_ms": 1, "tier_refresh_ms": 5}
TIER |= {"tier_timeout_ms": 60_000}  # a busy machine is no stalled tier


def conversation(name, length, variant=""):
    hashes = [hashlib.sha256(f"{name} {i}".encode()).digest() for i in range(length)]
    return Conversation(name, variant, hashes)


def sent(message):
    return pickle.loads(pickle.dumps(message))


class Rank:
    def __init__(self, settings, shape, layers, groups, device, shard, is_replica):
        self.raw, self.layers = shape.allocate(layers, BLOCKS, device)
        self.names = [list(self.layers)[group::groups] for group in range(groups)]
        layout = Layout.of(self.layers, self.names, BLOCKS)
        namespace = Namespace("model", layout=layout.description, shard=shard)
        self.mover = Mover(settings, layout, namespace, is_replica)

    def stat(self):
        """Of the tier."""
        return self.mover.parts[1].stat()

    def views(self, group=0):
        layers = (self.layers[name] for name in self.names[group])
        return [each.view(torch.uint8).unflatten(0, (BLOCKS, -1)) for each in layers]

    def read(self, blocks, group=0):
        return torch.stack([view[blocks] for view in self.views(group)])


class Rig:
    """Lengths are in blocks. `layers` has a number for each rank; `windows`, for each group."""

    def __init__(
        self,
        device,
        shape=SHAPES["FlashAttention"],
        slots=BLOCKS,
        layers=(4,),
        windows=(BLOCKS,),
        replicated=False,
        keeps_events=False,
        **settings,
    ):
        torch.manual_seed(1)
        settings |= {"pool_bytes": slots * max(layers) * shape.layer_bytes}
        settings = Settings.parse(settings | {"gpu_buffer_bytes": "32MiB"})
        self.ranks = []
        for number, count in enumerate(layers):
            shard = "all" if replicated else str(number)
            place = len(windows), device, shard, replicated and number > 0
            self.ranks.append(Rank(settings, shape, count, *place))
        spans = [
            Span(1, lambda end: max(end - 1, 0), is_state=True, is_checkpointed=True)
            if each == STATE
            else Span(1, lambda end, window=each: max(end - window, 0))
            for each in windows
        ]
        ranks = [sent(rank.mover.rank) for rank in self.ranks]
        self.planner = Planner(settings, ranks, spans, 1, keeps_events)
        self.failed, self.bad_blocks = set(), set()

    def scramble(self):
        for rank in self.ranks:
            rank.raw.random_()

    def read(self, blocks, group=0):
        return torch.cat([rank.read(blocks, group) for rank in self.ranks])

    def step(self, allocated=(), model=lambda: None):
        commands = self.planner.end_step(allocated)
        for rank in self.ranks:
            rank.mover.fence(sent(commands).fences)
            rank.mover.load(sent(commands).loads)
        model()
        for rank in self.ranks:
            rank.mover.store(sent(commands).stores)
            rank.mover.poll()
            loads = rank.mover.take_loads()
            self.failed |= loads.failed
            self.bad_blocks |= loads.bad_blocks
            self.planner.update(sent(rank.mover.take_progress()))
        return commands

    def run_until_idle(self):
        deadline = time.monotonic() + 60
        self.step()
        while self.planner.is_busy:
            assert time.monotonic() < deadline
            time.sleep(0.001)
            self.step()

    def store(self, talk, *tables):
        self.planner.store(talk, len(tables[0]), tables)
        self.run_until_idle()

    def begin_load(self, talk, table):
        """Returns the share of the blocks that come from the tier."""
        assert self.planner.find(talk, 0, len(table)) == len(table)
        return self.planner.accept(talk, len(table), [table])

    def load(self, talk, *tables, start=0):
        """Returns how many blocks were found."""
        found = self.planner.find(talk, start, len(tables[0]))
        if found:
            self.planner.accept(talk, found, tables)
        self.run_until_idle()
        return found

    def refresh_scheduler(self):
        for opener in self.planner._openers.values():
            opener.tier.flush(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.planner.close(60)
        for rank in self.ranks:
            rank.mover.close(60)
