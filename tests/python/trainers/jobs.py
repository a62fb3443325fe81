"""Small jobs for each trainer. As a program it takes the name of one, and its options as JSON."""

import hashlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy
import pytest
import torch
import transformers


class Crash(Exception):
    pass


def on_gpu(*values):
    return pytest.param(*values, marks=pytest.mark.gpu)


def tiny_model(lora=False, dropout=0.2):
    config = transformers.Qwen2Config(
        hidden_size=32,
        intermediate_size=128,
        num_hidden_layers=1,
        vocab_size=64,
        num_attention_heads=2,
        num_key_value_heads=2,
        tie_word_embeddings=True,
        attention_dropout=dropout,
    )
    torch.manual_seed(0)
    model = transformers.Qwen2ForCausalLM(config)
    if not lora:
        return model
    import peft

    adapter = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=2,
        lora_dropout=0.2,
        target_modules=["q_proj", "v_proj"],
        modules_to_save=["norm"],
    )
    return peft.get_peft_model(model, adapter)


def samples(count):
    tokens = torch.randint(64, (count, 6), generator=torch.Generator().manual_seed(count))
    return [{"input_ids": each, "labels": each} for each in tokens]


class Augmented(torch.utils.data.Dataset):
    """Each sample draws from the process's generators, as often as its index says, and from one of
    its own. It also depends on its worker's seed."""

    def __init__(self, count, owns_generator=False, seconds=0):
        self.samples, self.seconds = samples(count), seconds
        self.noise = numpy.random.default_rng(3) if owns_generator else None

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        time.sleep(self.seconds)
        shift = sum(random.randrange(64) for _ in range(1 + index)) + numpy.random.randint(64)
        shift += worker.seed % 64 if (worker := torch.utils.data.get_worker_info()) else 0
        shift += int(self.noise.integers(64)) if self.noise else 0
        return self.samples[index] | {"labels": (torch.randint(64, (6,)) + shift) % 64}


class Parts(torch.utils.data.ConcatDataset):
    """Each has one sample, and a list of transforms that own a generator each."""

    def __init__(self, count):
        super().__init__(Transformed(each) for each in samples(count))


class Transformed(torch.utils.data.Dataset):
    def __init__(self, sample):
        noises = [SimpleNamespace(noise=random.Random(each)) for each in range(8)]
        self.sample, self.transform = sample, SimpleNamespace(transforms=noises)

    def __len__(self):
        return 1

    def __getitem__(self, index):
        shift = sum(each.noise.randrange(64) for each in self.transform.transforms)
        return self.sample | {"labels": (self.sample["labels"] + shift) % 64}


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        return map(self.dataset.__getitem__, range(len(self.dataset)))


class Shuffled(torch.utils.data.IterableDataset):
    """A stream with a shuffle buffer. `source` is "epoch" for a generator that is seeded by the
    epoch, as in the package datasets, or the name of a module whose generator it draws from."""

    BUFFER = 4

    def __init__(self, count, source):
        self.samples, self.source, self.epoch, self.given = samples(count), source, 0, []

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        draw = {
            "epoch": random.Random(self.epoch).randrange,
            "random": random.randrange,
            "torch": lambda count: int(torch.randint(count, ())),
        }[self.source]
        self.given, left = [], list(range(len(self.samples)))
        while left:
            self.given.append(left.pop(draw(min(len(left), self.BUFFER))))
            yield self.samples[self.given[-1]]


def seed():
    """Each rank has random numbers of its own."""
    for seeding in (random.seed, numpy.random.seed, torch.manual_seed):
        seeding(1 + int(os.environ.get("RANK", "0")))


def stop(how):
    if how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    raise Crash


def digest(model):
    parts = (getattr(each, "qdata", each) for each in model.state_dict().values())
    return hashlib.sha256(b"".join(each.cpu().numpy().tobytes() for each in parts)).hexdigest()


def files_outside_the_store():
    paths = (each for each in Path().rglob("*") if not each.is_dir())
    return [str(each) for each in paths if each.parts[0] not in ("store", "authority")]


def run_ranks(job, count, status=0, **options):
    """Runs the job in new processes, and returns what each printed last."""
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    if count > 1:
        environment |= {
            "WORLD_SIZE": str(count),
            "LOCAL_WORLD_SIZE": str(count),
            "GLOO_SOCKET_IFNAME": "lo",
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": "1",
            "MEETING": Path(tempfile.mkdtemp(dir=".."), "meeting").resolve().as_uri(),
        }
    ranks = [
        subprocess.Popen(
            [sys.executable, __file__, job, json.dumps(options)],
            env=environment | ({"RANK": str(rank), "LOCAL_RANK": str(rank)} if count > 1 else {}),
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(count)
    ]
    try:
        printed = [each.communicate(timeout=600)[0] for each in ranks]
    finally:
        for each in ranks:
            each.kill()
    assert ranks[0].returncode == status
    return [each.splitlines()[-1:] for each in printed]


if __name__ == "__main__":
    if "MEETING" in os.environ:
        torch.distributed.init_process_group(
            "gloo",
            os.environ["MEETING"],
            rank=int(os.environ["RANK"]),
            world_size=int(os.environ["WORLD_SIZE"]),
        )
    print(*__import__(sys.argv[1]).train(**json.loads(sys.argv[2]))[:2])
