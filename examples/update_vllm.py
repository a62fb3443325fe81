"""Trains a model on a text, and after each step updates a running vLLM through a store.

Start the server first; docs/encoding.md has the command. It must reach the same store and its keys.
"""

import argparse
import json
import urllib.request
from pathlib import Path

import torch
import transformers

import flashstore.torch

LINEAGE = "policy"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("store", help="such as s3://bucket/rl")
parser.add_argument("server", help="vLLM's address, such as http://localhost:8000")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--text", type=Path, default=Path(__file__))
parser.add_argument("--steps", type=int, default=3)
parser.add_argument("--rate", type=float, default=1e-6)
arguments = parser.parse_args()


def call(path: str, **body: object) -> bytes:
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(arguments.server + path, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as reply:
        return bytes(reply.read())


def serve(generation: int) -> None:
    call("/start_weight_update")
    call("/update_weights", update_info={"generation": generation})
    call("/pause?mode=wait")
    call("/finish_weight_update", weight_version=str(generation))
    call("/resume")


model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")
served = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype="bfloat16")
tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
passages = torch.split(torch.tensor([tokenizer.encode(arguments.text.read_text())]), 32, dim=1)
optimizer = torch.optim.AdamW(model.parameters(), lr=arguments.rate, fused=True)

with flashstore.torch.Checkpointer(
    served, arguments.store, LINEAGE, keep_last=2, compress=True, deltas=True
) as publisher:
    source = {"store": arguments.store, "lineage": LINEAGE}
    call("/init_weight_transfer_engine", init_info=source)
    for passage in passages[: arguments.steps]:
        model(passage, labels=passage).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        served.load_state_dict(model.state_dict())
        generation = publisher.save()
        serve(generation)
        answer = json.loads(call("/v1/completions", prompt="Once", max_tokens=4, temperature=0))
        megabytes = publisher.lineage.stats.storage_bytes / 1e6
        print(f"generation {generation}, {megabytes:.1f} MB: Once{answer['choices'][0]['text']}")
