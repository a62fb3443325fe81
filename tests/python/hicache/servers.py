"""Running SGLang's server on the CPU."""

import contextlib
import http.client
import json
import multiprocessing
import os
import re
import runpy
import signal
import socket
import sys
import time
import tomllib
import urllib.request
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SEALED = ["--enable-hierarchical-cache", "--radix-cache-backend", "flashstore"]
ADMIN_KEY = "for-tests"
START_SECONDS = 900
DEVICE_TOKENS = 256
TWO_RANKS = {"SGLANG_CPU_OMP_THREADS_BIND": "0|0"}

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["sglang.srt.entrypoints.http_server", "sglang.srt.models.registry"])
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def declare_plug_ins(folder):
    """As pip would, with the entry point that pyproject.toml has."""
    project = tomllib.loads((HERE.parents[2] / "pyproject.toml").read_text())["project"]
    ours = project["entry-points"]["sglang.srt.plugins"]["flashstore"]
    for name, group, target in (
        ("flashstore", "plugins", ours),
        ("plain_cpu", "platforms", "plain_cpu:activate"),
    ):
        info = folder / f"{name}-0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n")
        (info / "entry_points.txt").write_text(f"[sglang.srt.{group}]\n{name} = {target}\n")


@pytest.fixture(scope="session", autouse=True)
def plug_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plug-ins")
    declare_plug_ins(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", f"{folder}{os.pathsep}{HERE}", prepend=os.pathsep)
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.setenv("TRITON_INTERPRET", "1")
        yield


def tier(**settings):
    settings = {"store": "store", "tier_bytes": "1GiB", "prefetch_threshold": 16} | settings
    settings["tier_timeout_ms"] = 60_000  # a busy machine is no stalled tier
    return [
        *SEALED,
        *("--hicache-storage-backend", "dynamic"),
        *("--hicache-storage-backend-extra-config", json.dumps(settings)),
        *("--hicache-storage-prefetch-policy", "wait_complete"),
    ]


def _launch(arguments, environment, folder, log, is_forked):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    with open(log, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if not is_forked:
        os.execv(sys.executable, [sys.executable, "-m", "sglang.launch_server", *arguments])
    # Its processes then share the imports, which take most of the time of a start.
    multiprocessing.set_start_method("fork", force=True)
    multiprocessing.set_start_method = lambda *_, **__: None
    sys.argv[1:] = arguments
    runpy.run_module("sglang.launch_server", run_name="__main__")


class Server(contextlib.AbstractContextManager):
    def __init__(self, model, *options, environment=None, is_forked=True):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        arguments = [
            *("--model-path", model, "--served-model-name", "model", "--skip-tokenizer-init"),
            *("--device", "cpu", "--dtype", "float32", "--attention-backend", "torch_native"),
            *("--host", "127.0.0.1", "--port", self.port, "--skip-server-warmup"),
            *("--max-total-tokens", DEVICE_TOKENS, "--page-size", 16, "--hicache-ratio", 8),
            *("--max-running-requests", 4, "--watchdog-timeout", START_SECONDS, "--sleep-on-idle"),
            *options,
        ]
        self._log = Path(f"server-{self.port}.log").resolve()
        self._log.touch()
        environment = os.environ | (environment or {})
        self.process = _forks.Process(
            target=_launch,
            args=(list(map(str, arguments)), environment, os.getcwd(), self._log, is_forked),
        )
        self.process.start()

    def __enter__(self):
        try:
            assert self.starts(), self.log
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, kind, *_):
        self.kill()
        if kind:
            print(self.log)

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def starts(self):
        wait_for(lambda: "ready to roll" in self.log or not self.process.is_alive(), START_SECONDS)
        return self.process.is_alive()

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()

    def open(self, path, body, method="POST"):
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}{path}",
            json.dumps(body).encode(),
            {"Content-Type": "application/json", "Authorization": f"Bearer {ADMIN_KEY}"},
            method=method,
        )
        return _direct.open(request, timeout=START_SECONDS)

    def call(self, path, body=None, method="POST"):
        with self.open(path, body or {}, method) as response:
            return response.read()

    def generate(self, prompt, **more):
        reply = json.loads(self.call("/generate", question(prompt, **more)))
        return Answer(reply["meta_info"])


def question(prompt, **more):
    sampling = {"temperature": 0, "max_new_tokens": 6, "ignore_eos": True}
    return {"input_ids": prompt, "sampling_params": sampling, "return_logprob": True} | more


class Answer:
    def __init__(self, info):
        self.logprobs, self.tokens, _ = zip(*info["output_token_logprobs"], strict=True)
        details = info.get("cached_tokens_details") or {}
        self.cached = {place: details.get(place) or 0 for place in ("device", "host", "storage")}

    def agrees_with(self, other):
        gaps = [abs(a - b) for a, b in zip(self.logprobs, other.logprobs, strict=True)]
        return self.tokens == other.tokens and max(gaps) < 1e-3


def flush(server):
    """Empties the device and the host pool, which SGLang does only when no write is under way."""
    server.call("/flush_cache?timeout=120")


def packs():
    """Oldest first. The tier may be deleting some meanwhile."""
    times = {}
    for folder, _, names in os.walk("store/kv"):
        for each in (Path(folder, name) for name in names):
            with contextlib.suppress(FileNotFoundError):
                times[each] = each.stat().st_mtime_ns
    return sorted(times, key=times.get)


def flip_in_memory(pid, ciphertext):
    """Changes a bit of each copy that the process has, and counts them."""
    count = 0
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, access, _, _, inode, *_ = line.split()
            start, end = (int(each, 16) for each in span.split("-"))
            if access.startswith("rw") and inode == "0" and end - start < 1 << 28:
                held = os.pread(memory.fileno(), end - start, start)
                for found in re.finditer(re.escape(ciphertext), held):
                    os.pwrite(memory.fileno(), bytes([ciphertext[0] ^ 1]), start + found.start())
                    count += 1
    return count


def stops_after_tampering(server, stored, text):
    """Changes the pool's copy of a page from each of the packs `stored`, and asks for `text`."""
    # The last rank, which is not the one that sends tokens out.
    victim = max(re.findall(r"(TP\d)? PID(\d+)\] Tree cache", server.log))[1]
    # A pack holds the very bytes that the pool does.
    samples = [each.read_bytes()[each.stat().st_size // 3 :][:32] for each in stored]
    assert sum(flip_in_memory(victim, each) for each in samples)
    heard = b""
    with (
        contextlib.suppress(OSError, http.client.HTTPException),
        server.open("/generate", question(text, stream=True)) as reply,
    ):
        while line := reply.readline():
            heard += line
    assert b"output_ids" not in heard
    wait_for(lambda: "did not come back from the host pool" in server.log)
    wait_for(lambda: "SIGQUIT received" in server.log)
    assert "DamagedError" in server.log
    assert "in run_and_check" in server.log  # so the layers had run


def refusal(model, *options, **more):
    """The log of a server that must not start."""
    server = Server(model, *options, **more)
    try:
        assert not server.starts(), server.log
    finally:
        server.kill()
    return server.log


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.1)
