"""examples/update_vllm.py, with SmolLM2 and a real S3 server."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import transformers
from serving import FRUGAL, Server

ROOT = Path(__file__).parents[3]
sys.path.append(str(ROOT / "tests/servers"))

import s3_server  # noqa: E402

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def bucket(monkeypatch):
    try:
        with s3_server.running("seaweedfs") as server:
            environment = server.environment()
            for name in filter(re.compile("AWS_").match, environment):
                monkeypatch.setenv(name, environment[name])
            yield environment["FLASHSTORE_TEST_S3"]
    except s3_server.NotInstalled as reason:
        pytest.skip(str(reason))


def test_the_example_trains_and_updates_a_server_through_s3(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_SERVER_DEV_MODE", "1")
    options = {"enforce_eager": True, "kv_cache_memory_bytes": 32 << 20, "max_model_len": 256}
    options |= {"weight_transfer_config": {"backend": "flashstore"}, "load_format": "dummy"}
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)

    def next_word():
        return tokenizer.decode(server.complete(tokenizer.encode("Thank you very"), 1).tokens)

    with Server(MODEL, tmp_path, FRUGAL | options) as server:
        assert next_word() != " much"
        example = [sys.executable, ROOT / "examples/update_vllm.py", f"{bucket}/rl", server.url]
        said = subprocess.run(
            [*example, "--steps=2"], stdout=subprocess.PIPE, text=True, check=True
        ).stdout
        assert next_word() == " much"
    steps = re.findall(r"^generation (\d), ([\d.]+) MB: Once", said, re.MULTILINE)
    assert [generation for generation, _ in steps] == ["1", "2"]
    assert float(steps[0][1]) < 0.71 * 270 and float(steps[1][1]) < 270 / 40
