"""examples/llama, linked to the real llama.cpp, with a real model."""

import os
import re
import shutil
import subprocess

import gguf
import pytest
import small_model
from conftest import BUILD
from helpers import PAGE, flip_a_bit_in_the_largest_file, run

LINES = [
    "My cat is called Pumpernickel. Please remember that.",
    "Name three planets.",
    "Tell me a long story about the sea.",
    "What is my cat called?",
]
TOKEN_BYTES = 30 * 2 * 192 * 2  # layers, keys and values, channels, float16


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    run("cmake", "--build", BUILD, "--target", "llama-chat")
    path = small_model.write(tmp_path_factory.mktemp("model") / "small.gguf", "SmolLM2")
    yield path
    path.unlink()


def start(model, store, *options):
    command = [BUILD / "examples/llama-chat", model, store, "chat", *options]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # With one core it computes on one thread, which stays quick on a busy machine.
    core = {min(os.sched_getaffinity(0))}
    return subprocess.Popen(
        command, text=True, preexec_fn=lambda: os.sched_setaffinity(0, core), **pipes
    )


def chat(model, store, lines, *options, status=0):
    with start(model, store, *options) as process:
        answers, notes = process.communicate("".join(f"{line}\n" for line in lines), timeout=600)
    assert process.returncode == status, notes
    return answers, notes


def saves(notes):
    found = re.findall(r"saved turn \d+: (\d+) tokens, (\d+) bytes, (\d+) stored", notes)
    return [tuple(map(int, each)) for each in found]


def records(store):
    import flashstore

    return flashstore.Store(store).snapshot("chat").read("records")


@pytest.mark.parametrize("options", [(), ("--no-flash-attention",)])
def test_is_killed_in_mid_answer_and_resumes_with_the_same_tokens(model, options):
    expected, _ = chat(model, "whole", LINES, *options)
    before, first_notes = chat(model, "killed", LINES[:2], *options)
    with start(model, "killed", *options) as process:
        print(LINES[2], file=process.stdin, flush=True)
        assert process.stdout.read(1)
        process.kill()
    after, notes = chat(model, "killed", LINES[2:], *options)

    assert "resumed turn 2" in notes
    assert before + after == expected
    assert "Pumpernickel" in after
    assert records("killed") == records("whole")
    held = 0
    for tokens, state_bytes, stored_bytes in saves(first_notes + notes):
        new_bytes = (tokens - held) * TOKEN_BYTES
        print(f"{tokens - held} new tokens, {new_bytes} bytes: {stored_bytes} of {state_bytes}")
        assert new_bytes < stored_bytes < 1.01 * new_bytes + PAGE + 8192
        held = tokens
    assert held * TOKEN_BYTES > 4 * stored_bytes


def test_another_model_or_layout_and_a_flipped_bit_are_refused(model):
    chat(model, "store", ["Hello."])
    other = small_model.write("other.gguf", "A fine-tune")
    _, notes = chat(other, "store", LINES, status=1)
    assert re.search(r"is with SmolLM2 .* not with A fine-tune", notes)
    assert "KV layout" in chat(model, "store", LINES, "--no-flash-attention", status=1)[1]
    damaged = flip_a_bit_in_the_largest_file("store")
    answers, notes = chat(model, "store", LINES, status=1)
    assert not answers and damaged.name in notes
    os.remove(other)


def change_a_weight(path):
    tensors = gguf.GGUFReader(path, "r+").tensors
    [each for each in tensors if "attn_k" in each.name][-1].data[0, 0] += 1


def assert_refused(model, *options):
    answers, notes = chat(model, "store", LINES, *options, status=1)
    assert not answers and re.search("is with SmolLM2 .* not with SmolLM2", notes)


def test_other_weights_under_the_same_name_are_refused(model):
    chat(model, "store", ["Hello."])
    other = shutil.copy(model, "other.gguf")
    assert "resumed turn 1" in chat(other, "store", [])[1]
    change_a_weight(other)
    assert_refused(other)
    os.remove(other)


def test_other_weights_in_the_second_file_of_a_split_model_are_refused():
    small_model.write("split.gguf", "SmolLM2", split_max_tensors=200)
    first, second = "split-00001-of-00002.gguf", "split-00002-of-00002.gguf"
    chat(first, "store", ["Hello."])
    assert "resumed turn 1" in chat(first, "store", [])[1]
    change_a_weight(second)
    assert_refused(first)
    os.remove(first)
    os.remove(second)


def test_another_adapter_or_none_is_refused(model):
    own, other = (small_model.write_adapter(f"adapter-{seed}.gguf", seed) for seed in (1, 2))
    chat(model, "store", ["Hello."], "--lora", own)
    assert_refused(model)
    assert_refused(model, "--lora", other)
    assert "resumed turn 1" in chat(model, "store", [], "--lora", own)[1]


def test_a_conversation_of_release_0_1_goes_on_and_is_then_bound_to_its_weights(model):
    import flashstore

    chat(model, "store", LINES[:1])
    with flashstore.Store("store") as store, store.lineage("chat") as lineage:
        lineage.restore()
        lineage.set_blob("model", b"SmolLM2 (llama 256M F16 (guessed), 269100288 bytes)")
        lineage.save()
    assert "Pumpernickel" in chat(model, "store", LINES[3:])[0]
    assert_refused(model, "--lora", small_model.write_adapter("adapter.gguf", 1))


def test_a_model_with_two_caches_is_refused_by_its_layout(model):
    windowed = small_model.write("windowed.gguf", "Windowed", sliding_window=32)
    _, notes = chat(windowed, "store", ["Hello."], status=1)
    assert "KV layout is not that of one attention cache" in notes
    os.remove(windowed)
