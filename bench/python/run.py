"""Measures the Python package, on the GPU if PyTorch finds one.

overhead     against flashstore-bench, on the same bytes
decode       what a captured decode loop loses to a checkpoint
resume       checkpoints while a model decodes; a new process must go on with the same tokens
training     what training loses to a checkpoint, against PyTorch's dcp.async_save
first-token  with a prefix from the KV cache, against one that is in place
encoding     compressed floats, and publishing steps as deltas
export       flashstore export, against flashstore restore

The model has Qwen2.5-7B's architecture and random weights, and for training Qwen2.5-1.5B's.
On a CPU, give --tiny.
"""

import argparse
import gc
import json
import sys
import tempfile
import traceback
from dataclasses import asdict
from pathlib import Path

import decode
import encoding
import export
import first_token
import overhead
import resume
import torch
import training
from measuring import Row, Settings

import flashstore

BENCHMARKS = {
    "overhead": overhead.measure,
    "decode": decode.measure,
    "resume": resume.measure,
    "training": training.measure,
    "first-token": first_token.measure,
    "encoding": encoding.measure,
    "export": export.measure,
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--dir", type=Path, default=Path("/dev/shm"), help="where to write")
    parser.add_argument("--disk", type=Path, help="a folder on a drive, for encoding and export")
    parser.add_argument("--runs", type=positive, default=3)
    parser.add_argument("--peer-runs", type=positive, help="of each peer; default: as many")
    parser.add_argument(
        "--mib",
        type=positive,
        help="for overhead, export, and encoding on a CPU; default: 8192, or 1024",
    )
    parser.add_argument("--tiny", action="store_true", help="a model of 28 narrow layers")
    parser.add_argument("--json", action="store_true")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    if gpu and not flashstore.describe_system().gpus:
        raise SystemExit("PyTorch finds a GPU, but flashstore does not: build it with CUDA")
    if (
        not gpu
        and not arguments.tiny
        and not {"overhead", "encoding", "export"}.issuperset(arguments.only)
    ):
        raise SystemExit("PyTorch finds no GPU: give --tiny, or --only overhead encoding export")
    torch.set_grad_enabled(False)
    rows: list[Row] = []
    failed = []
    for name in arguments.only:
        with tempfile.TemporaryDirectory(prefix="flashstore-bench.", dir=arguments.dir) as folder:
            settings = Settings(
                device="cuda" if gpu else "cpu",
                folder=Path(folder),
                runs=arguments.runs,
                peer_runs=arguments.peer_runs or arguments.runs,
                size=(arguments.mib or (8192 if gpu else 1024)) << 20,
                tiny=arguments.tiny,
                disk=arguments.disk,
            )
            try:
                for row in BENCHMARKS[name](settings):
                    print(row, file=sys.stderr if arguments.json else sys.stdout, flush=True)
                    rows.append(row)
            except Exception:
                traceback.print_exc()
                failed.append(name)
        gc.collect()
        torch.cuda.empty_cache()
    if arguments.json:
        print(json.dumps({"gpu": gpu, "rows": [asdict(row) for row in rows]}, indent=2))
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
