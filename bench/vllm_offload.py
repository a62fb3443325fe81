"""Compares KV offload in vLLM on a GPU: none, vLLM's own in the clear, and flashstore's.

The model has Qwen2.5-7B's shapes and random weights. The host needs about 70 GiB of memory, with
--dir's. On a CPU, give --tiny: that only tries the script, and its figures mean nothing.
"""

from pathlib import Path

from offload import compare, parser_for
from vllm_server import ON_GPU, environment_for


def main() -> None:
    parser = parser_for(__doc__, ON_GPU, ["sleep"])
    add = parser.add_argument
    add("--mode", choices=["compiled", "graphs", "eager"], default="compiled", help="vLLM's")
    add("--in-process", action="store_true", help="no separate process for the engine")
    arguments = parser.parse_args()
    if not ON_GPU and (not arguments.tiny or "sleep" in arguments.only):
        raise SystemExit("this vLLM is for a CPU: give --tiny, and leave out the sleep")

    def environment(arm: str, folder: Path) -> dict[str, str]:
        given = environment_for(folder)
        given["VLLM_ENABLE_V1_MULTIPROCESSING"] = str(int(not arguments.in_process))
        given.pop("FLASHSTORE_SLEEP_STORE", None)
        if arm == "flashstore":
            given["FLASHSTORE_SLEEP_STORE"] = str(folder / "asleep")
        return given

    compare(Path(__file__).with_name("vllm_offload_arm.py"), arguments, environment)


if __name__ == "__main__":
    main()
