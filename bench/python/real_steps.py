"""The bytes that a real model's weights take: compressed, and as deltas after steps of training.

The weights and AdamW's state are bf16. Each step learns a passage of this project's documentation.
"""

import argparse
import copy
import sys
import tempfile
from pathlib import Path

import torch
from measuring import Row, require
from qwen import transformers

import flashstore.torch

DOCS = Path(__file__).parents[2] / "docs"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--tokens", type=int, default=32, help="in each step")
    parser.add_argument("--rate", type=float, default=1e-6)
    parser.add_argument("--dir", type=Path, default=Path("/dev/shm"), help="where to write")
    return parser.parse_args()


def find_gradients(model: torch.nn.Module, twin: torch.nn.Module, passage: torch.Tensor) -> None:
    """Through a twin in float32, since most processors multiply bf16 very slowly."""
    twin.load_state_dict(model.state_dict())
    twin.zero_grad()
    twin(passage, labels=passage).loss.backward()
    for own, other in zip(model.parameters(), twin.parameters(), strict=True):
        assert other.grad is not None
        own.grad = other.grad.to(own.dtype)


def train(arguments: argparse.Namespace, store: flashstore.Store) -> list[Row]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = transformers().AutoModelForCausalLM.from_pretrained(arguments.model, dtype="bfloat16")
    text = "".join(page.read_text() for page in sorted(DOCS.glob("*.md")))
    tokenizer = transformers().AutoTokenizer.from_pretrained(arguments.model)
    tokens = torch.tensor([tokenizer(text, verbose=False).input_ids])
    passages = torch.split(tokens, arguments.tokens, dim=1)
    optimizer = torch.optim.AdamW(model.to(device).parameters(), lr=arguments.rate, fused=True)
    twin = copy.deepcopy(model).float()
    size, stored = sum(each.nbytes for each in model.parameters()), []
    with flashstore.torch.Checkpointer(model, store, "run", compress=True, deltas=True) as saver:
        for passage in [None, *passages[: arguments.steps]]:
            if passage is not None:
                find_gradients(model, twin, passage.to(device))
                optimizer.step()
            bases_before = store.encoded_usage().compressed_bytes
            saver.save()
            renewed = store.encoded_usage().compressed_bytes - bases_before
            stored.append((saver.lineage.stats.storage_bytes / size, renewed / size))
            print(f"generation {len(stored)}: {stored[-1][0]:.4f}", file=sys.stderr, flush=True)
    loaded = flashstore.torch.load(store, "run", device=device)
    same = (torch.equal(loaded[name], each) for name, each in model.state_dict().items())
    require(all(same), "other weights came back")

    first = stored[0][0]
    whole, bases = (sum(column) / len(column) for column in zip(*stored[1:], strict=True))
    beside = f"the mean of {len(stored) - 1}, without renewed bases"
    return [
        Row("weights", size / 1e9, "GB"),
        Row("compressed-size", first, "", "", "at most 0.71", first <= 0.71),
        Row("step-size", whole - bases, "", beside, "at most 0.01", whole - bases <= 0.01),
        Row("renewed-bases", bases, "", f"for each step; {bases / whole:.0%} of what was stored"),
        Row("largest-step", max(step for step, _ in stored[1:]), "", "with its renewed bases"),
    ]


def main() -> None:
    arguments = parse_arguments()
    with (
        tempfile.TemporaryDirectory(prefix="flashstore-bench.", dir=arguments.dir) as folder,
        flashstore.Store(f"{folder}/store", authority=f"{folder}/authority") as store,
    ):
        print(*train(arguments, store), sep="\n")


if __name__ == "__main__":
    main()
