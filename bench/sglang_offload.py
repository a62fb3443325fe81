"""Compares KV offload in SGLang on a GPU: none, its own HiCache in the clear, and flashstore's.

The model has Qwen2.5-7B's shapes and random weights. The host needs about 70 GiB of memory, with
--dir's. On a CPU, give --tiny: that only tries the script, and its figures mean nothing.
"""

from pathlib import Path

import torch
from offload import compare, parser_for
from plug_in import environment_with_plug_in


def main() -> None:
    on_gpu = torch.cuda.is_available()
    arguments = parser_for(__doc__, on_gpu, []).parse_args()
    if not on_gpu and not arguments.tiny:
        raise SystemExit("there is no GPU: give --tiny")
    program = Path(__file__).with_name("sglang_offload_arm.py")
    compare(program, arguments, lambda _, folder: environment_with_plug_in(folder))


if __name__ == "__main__":
    main()
