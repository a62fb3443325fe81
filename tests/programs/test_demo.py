"""The demo's program; test_scripts.py covers the script around it."""

import re

import pytest
from programs import BIN, run
from weights import SIZES, safetensors

DEMO = BIN / "flashstore-demo"


def run_steps(folder, *file):
    return "".join(run(DEMO, step, folder, *file).stdout for step in ("save", "restore", "refuse"))


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "weights"
    path.write_bytes(safetensors())
    return path


def test_runs_on_generated_data(tmp_path):
    output = run_steps(tmp_path)
    assert f"All {128 << 20} bytes are the same" in output
    assert output.count("Refused: ") == 2


def test_takes_safetensors_tensor_by_tensor_and_leaves_the_file_alone(tmp_path, file):
    output = run_steps(tmp_path, file)
    assert f"Load {len(SIZES)} tensors" in output
    assert f"All {sum(SIZES.values())} bytes are the same" in output
    assert file.read_bytes() == safetensors()


@pytest.mark.parametrize("content", [b"x", bytes(100_000), b"not a model\n" * 9], ids=len)
def test_takes_any_other_file_as_one_region(tmp_path, file, content):
    file.write_bytes(content)
    assert f"All {len(content)} bytes are the same" in run_steps(tmp_path, file)


def test_fails_if_the_restored_bytes_are_not_the_files(tmp_path, file):
    run(DEMO, "save", tmp_path, file)
    content = bytearray(file.read_bytes())
    content[-1] ^= 1
    file.write_bytes(content)
    assert "large differs" in run(DEMO, "restore", tmp_path, file, status=1).stderr


def test_refuses_a_download_that_was_cut_short(tmp_path, file):
    file.write_bytes(safetensors()[:-1])
    assert "cut short" in run(DEMO, "save", tmp_path, file, status=1).stderr


def test_a_live_checkpoint_holds_the_bytes_at_its_cut(tmp_path, file):
    output = run(DEMO, "live", tmp_path, file).stdout
    assert int(re.search(r"rounds: (\d+)", output)[1]) >= 1
    assert float(re.search(r"a pause of [\d.]+ ms, ([\d.]+) MB staged", output)[1]) > 0
    assert f"All {sum(SIZES.values()) + (64 << 20)} bytes are as they were at the cut" in output


def test_kv_blocks_come_back_in_a_new_process_but_for_the_tampered_one(tmp_path, file):
    run(DEMO, "offload", tmp_path, file)
    output = run(DEMO, "reload", tmp_path, file).stdout
    assert "1 of 64 KV pages damaged" in output
    assert "The other 63 came back" in output
