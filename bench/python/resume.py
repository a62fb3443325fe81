"""Checkpoints a model twice while it decodes. A new process, with other weights and another prompt,
then loads the second checkpoint, and must hold the same state and give the same tokens and logits.

As a program, this is that process: resume.py DEVICE FOLDER tiny|full
"""

import hashlib
import json
import subprocess
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import torch
from measuring import Row, Settings, Times, require
from qwen import build_model, random_tokens, transformers
from torch.nn.attention import SDPBackend, sdpa_kernel

from flashstore.torch import Checkpointer, LiveCheckpoint, load_into

PROMPT_TOKENS = 256
CACHE_TOKENS = 4096
MOST_WAITING_TOKENS = 900  # for each of four waits, which the cache has room for
COMPARED_TOKENS = 24


class Decoder:
    def __init__(self, settings: Settings, seed: int) -> None:
        self.model = build_model(settings.device, settings.tiny, seed)
        self.cache = transformers().StaticCache(self.model.config, CACHE_TOKENS)
        self.tokens: list[int] = []
        self.logits: list[str] = []  # their hashes
        self.feed(random_tokens(self.model, PROMPT_TOKENS, seed))
        layers = [(each.keys, each.values, each.cumulative_length) for each in self.cache.layers]
        self.state = {"model": self.model, "cache": layers, "tokens": self.tokens}

    def feed(self, tokens: torch.Tensor) -> None:
        # The default attention on a GPU does not round the same way in every run.
        with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            logits = self.model(tokens, past_key_values=self.cache, logits_to_keep=1).logits
        self.tokens.append(int(logits.argmax()))
        self.logits.append(hashlib.sha256(logits.float().cpu().numpy().tobytes()).hexdigest())

    def step(self) -> None:
        self.feed(torch.tensor([self.tokens[-1:]], device=self.model.device))

    def sums(self) -> list[int]:
        """Of each tensor's bits."""
        tensors = [*self.model.parameters(), *chain.from_iterable(self.state["cache"])]
        return [int(each.reshape(-1).view(torch.int16).sum()) for each in tensors]


def decode_until_ready(decoder: Decoder, checkpoint: LiveCheckpoint, times: Times) -> None:
    for _ in range(MOST_WAITING_TOKENS):
        with times.timing("resume-step-in-checkpoint"):
            decoder.step()
        if checkpoint.ready:
            return


def measure(settings: Settings) -> Iterator[Row]:
    decoder, times = Decoder(settings, seed=1), Times()
    for _ in range(COMPARED_TOKENS):
        with times.timing("resume-step"):
            decoder.step()
    with settings.open_store() as store, Checkpointer(decoder.state, store, "decoder") as saver:
        for which in ("first", "second"):
            with saver.checkpoint() as checkpoint:
                decode_until_ready(decoder, checkpoint, times)
                with times.timing(f"resume-{which}-pause"):
                    checkpoint.cut()
                cut, sums_at_cut = len(decoder.tokens), decoder.sums()
                decode_until_ready(decoder, checkpoint, times)
                checkpoint.commit()
            stats = saver.lineage.stats
            yield times.row(f"resume-{which}-pause", f"{1000 * stats.pause_seconds:.3g} ms in C")
            beside = f"of {stats.logical_bytes / 1e6:.0f} MB, in {stats.seconds:.3g} s"
            yield Row(f"resume-{which}-stored", stats.storage_bytes / 1e6, "MB", beside)
    yield times.row(
        "resume-step-in-checkpoint", f"{1000 * times.median('resume-step'):.3g} ms before"
    )

    while len(decoder.tokens) < cut + COMPARED_TOKENS:
        decoder.step()
    size = "tiny" if settings.tiny else "full"
    command = [sys.executable, __file__, settings.device, str(settings.folder), size]
    sums, tokens, logits, seconds = json.loads(subprocess.check_output(command).splitlines()[-1])
    require(sums == sums_at_cut, "the new process holds another state than that of the cut")
    require(tokens == decoder.tokens[: cut + COMPARED_TOKENS], "the new process gave other tokens")
    require(logits == decoder.logits[cut : cut + COMPARED_TOKENS], "it gave other logits")
    yield Row("resume-load", 1000 * seconds, "ms", "in a new process")
    beside = f"and their logits; {len(set(tokens[cut:]))} distinct"
    yield Row("resume-same-tokens", len(tokens) - cut, "tokens", beside)


def go_on(settings: Settings) -> None:
    decoder, times = Decoder(settings, seed=2), Times()
    with times.timing("load"), settings.open_store() as store:
        load_into(decoder.state, store, "decoder")
    decoder.tokens, sums = decoder.state["tokens"], decoder.sums()
    for _ in range(COMPARED_TOKENS):
        decoder.step()
    print(json.dumps([sums, decoder.tokens, decoder.logits[1:], times.median("load")]))


if __name__ == "__main__":
    with torch.no_grad():
        go_on(Settings(sys.argv[1], Path(sys.argv[2]), 1, 1, 0, sys.argv[3] == "tiny"))
