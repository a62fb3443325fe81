"""A PyTorch program that knows nothing of checkpoints. A thread keeps it busy with a captured
graph, products and memory that comes and goes. For each line of its input it checks its state."""

import os
import sys
import threading
import time

import torch

start = torch.randint(1 << 40, (32 << 20,), device="cuda")
state, matrix = start.clone(), torch.randn(1024, 1024, device="cuda", dtype=torch.bfloat16)
product, steps, lock = matrix @ matrix, 0, threading.Lock()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    state += 1

# As a data loader's worker is.
if os.fork() == 0:
    time.sleep(3600)
    os._exit(0)


def work():
    global steps, product
    while True:
        with lock:
            graph.replay()
            product = matrix @ matrix
            steps += 1
            if steps % 20 == 0:
                torch.ones(steps % 300 + 1 << 20, device="cuda").sum().item()
                torch.cuda.empty_cache()
        time.sleep(0.0005)


first_product = product.cpu()
threading.Thread(target=work, daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    if line == "exit\n":
        break
    with lock:
        is_right = torch.equal(state, start + steps) and torch.equal(product.cpu(), first_product)
    print("ok" if is_right else "failed: the state is wrong", flush=True)
os._exit(0)
