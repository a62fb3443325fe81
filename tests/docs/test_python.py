"""A page's blocks of Python are run in order, after what they take for granted."""

import sys

import pytest
from pages import BUILD, TUTORIAL, blocks, python_with_torch, relocate, run

CONTEXT = {
    "README.md": "",
    "docs/python.md": """
import numpy

weights, state, stream = numpy.arange(1 << 16), b"state", None
keys_and_values_of_each_layer = numpy.ones((8, 16, 256))
hashes, blocks, new_blocks = [b"first", b"second"], [0, 1], [2, 3]

def serve(): pass
""",
    "docs/encoding.md": """
import threading

import torch

trained, served, serving_lock = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8), threading.Lock()
""",
    "docs/pytorch.md": """
import torch

model = torch.nn.Linear(8, 8)
optimizer = torch.optim.AdamW(model.parameters())
schedule, step = torch.optim.lr_scheduler.StepLR(optimizer, 10), 0

def train_step():
    model(torch.ones(8)).sum().backward()
    optimizer.step()

def serve(): pass

train_step()
""",
}


@pytest.mark.parametrize("page", sorted({block.page for block in blocks("python")} - {TUTORIAL}))
def test_runs(page, home, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    code = relocate("".join(block.text for block in blocks("python", page)), home)
    (home / "example.py").write_text(CONTEXT[page] + code.replace('"cuda"', '"cpu"'))
    python = python_with_torch() if "import flashstore.torch" in code else sys.executable
    promised = [line for block in blocks("python", page) for line in block.promised_output]
    assert run(python, "-B", "example.py").splitlines() == promised
