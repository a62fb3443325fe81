"""Hugging Face's Trainer, with PEFT and torchao."""

import multiprocessing
import signal
import sys

import peft
import pytest
import torch
import transformers
from helpers import run
from hugging_face_job import train, trainer_of
from jobs import (
    Augmented,
    Crash,
    Parts,
    Shuffled,
    Stream,
    digest,
    files_outside_the_store,
    on_gpu,
    run_ranks,
    tiny_model,
)

import flashstore.torch
from flashstore.torch import _steps

pytestmark = pytest.mark.filterwarnings("ignore:.*(pin_memory|worker processes)")

BEST = {"eval_strategy": "steps", "eval_steps": 2, "load_best_model_at_end": True}
PERSISTENT = {"dataloader_num_workers": 2, "dataloader_persistent_workers": True}
GPU = {"use_cpu": False}


@pytest.mark.parametrize(
    ("ranks", "options"), [(1, {}), (2, {"lora": True}), on_gpu(1, GPU)], ids=str
)
def test_a_killed_job_resumes_bit_for_bit(ranks, options):
    options = options | {"save_steps": 3, "ddp_find_unused_parameters": False, "masking": {}}
    expected = run_ranks("hugging_face_job", ranks, lineage="whole", **options)
    run_ranks("hugging_face_job", ranks, -signal.SIGKILL, stop_at=7, how="kill", **options)
    resumed = run_ranks("hugging_face_job", ranks, **options)
    for (whole,), (rest,) in zip(expected, resumed, strict=True):
        assert rest.split()[0] == whole.split()[0] and int(rest.split()[1]) in (4, 7)
    assert files_outside_the_store() == []


@pytest.mark.parametrize("stop_at", [3, 5])
@pytest.mark.parametrize(
    "options",
    [
        *({}, {"lora": True}, {"eval_strategy": "epoch"}, {"optim": "adamw_torch_8bit"}),
        {"bf16": True},
        *(on_gpu(GPU | each) for each in ({}, {"lora": True}, {"bf16": True}, {"fp16": True})),
    ],
    ids=str,
)
def test_it_resumes_within_an_epoch_and_at_its_end(options, stop_at):
    expected, _, whole = train("whole", **options)
    with pytest.raises(Crash):
        train(stop_at=stop_at, **options)
    found, steps, resumed = train(**options)
    assert (found, steps) == (expected, 11 - stop_at)
    losses = (
        [each["loss"] for each in it.state.log_history if "loss" in each] for it in (whole, resumed)
    )
    assert next(losses) == next(losses)
    assert train(**options)[:2] == (expected, 0)
    assert files_outside_the_store() == []


@pytest.mark.parametrize(
    "options",
    [
        {"masking": {}, "gradient_accumulation_steps": 1, "per_device_train_batch_size": 4},
        {"masking": {}, "train_sampling_strategy": "group_by_length"},
        {"masking": {"seed": 7}},
    ],
    ids=str,
)
def test_a_collators_random_numbers_are_those_of_a_job_that_never_stopped(options):
    options = options | {"save_steps": 1, "max_steps": 7}
    expected = train(None, **options)[0]
    for stop_at in range(2, 8):
        with pytest.raises(Crash):
            train(stop_at=stop_at, **options)
    assert train(**options)[:2] == (expected, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"dataloader_num_workers": 0},
        {"dataloader_num_workers": 2},
        {"dataloader_num_workers": 3, "masking": {"seed": 7}},
        {"dataloader_num_workers": 3, "dataloader_persistent_workers": True},
        on_gpu(GPU | PERSISTENT),
    ],
    ids=str,
)
def test_the_workers_random_numbers_are_those_of_a_job_that_never_stopped(options):
    options = options | {"save_steps": 1, "max_steps": 14}
    expected, _, _plain = train(None, **options)
    others = set(multiprocessing.active_children())
    for stop_at in (2, 4, 5, 8, 11):
        with pytest.raises(Crash):
            train(stop_at=stop_at, **options)
    assert train(**options)[:2] == (expected, 4)
    assert set(multiprocessing.active_children()) <= others


@pytest.mark.parametrize(
    ("data", "options"),
    [
        # As on a GPU, the model leaves PyTorch's generator for the CPU alone.
        pytest.param(lambda: Shuffled(16, "torch"), {"dropout": 0}, id="buffer"),
        pytest.param(lambda: Shuffled(14, "epoch"), {}, id="seeded buffer"),
        pytest.param(
            lambda: Stream(Augmented(9, True)),
            PERSISTENT | {"dataloader_drop_last": True},
            id="dropped batch",
        ),
        pytest.param(lambda: Parts(16), {}, id="parts"),
        pytest.param(lambda: Parts(16), PERSISTENT, id="parts in workers"),
    ],
)
def test_streams_and_parts_go_on_as_in_a_job_that_never_stopped(data, options):
    options = options | {"save_steps": 1, "max_steps": 14}
    expected, _, _plain = train(None, data=data(), **options)
    for stop_at in (3, 5, 7, 8, 11):
        with pytest.raises(Crash):
            train(stop_at=stop_at, data=data(), **options)
    assert train(data=data(), **options)[:2] == (expected, 4)


def test_a_buffer_that_shares_the_models_generator_loses_no_more_than_it_holds():
    before, after = Shuffled(40, "random"), Shuffled(40, "random")
    with pytest.raises(Crash):
        train(stop_at=7, data=before)
    assert train(data=after)[1] == 4
    assert len(after.given) == 40
    assert len({*before.given[:24], *after.given[24:]}) > 40 - Shuffled.BUFFER


def test_it_trains_as_without_flashstore_and_takes_over_from_files():
    expected = train(None)[0]
    assert train("whole")[0] == expected
    assert train(resume="output/checkpoint-6")[:2] == (expected, 4)
    assert train(resume=False)[:2] == (expected, 10)
    assert train("new", resume=True)[:2] == (expected, 10)


def test_training_goes_on_while_the_optimizers_tensors_are_read(monkeypatch):
    class Observer(transformers.TrainerCallback):
        def on_save(self, *_, **__):
            reading.append(bool(_steps._holds))

    reading, begin = [], flashstore.Lineage.checkpoint
    slow = {"background_bytes_per_second": 1 << 18}
    monkeypatch.setattr(
        flashstore.Lineage, "checkpoint", lambda it, **given: begin(it, **given | slow)
    )
    trainer_of("run", callbacks=[Observer()], max_steps=6, save_steps=3).train()
    assert reading == [True, True]


def test_the_best_is_pinned_across_a_restart_and_loaded_at_the_end(store, monkeypatch):
    scores = {2: 5.0, 4: 3.0, 6: 1.0, 8: 2.0, 10: 4.0}

    def evaluate(trainer, *_, **__):
        trainer.control.should_evaluate = False
        return {"eval_loss": scores[trainer.state.global_step]}

    monkeypatch.setattr(transformers.Trainer, "evaluate", evaluate)
    with pytest.raises(Crash):
        train(stop_at=5, save_total_limit=1, **BEST)
    found = train(save_total_limit=1, **BEST)[0]
    best, last = store.snapshots()
    assert (best.is_pinned, best.labels["step"], best.labels["best"]) == (True, "6", "1")
    assert (last.is_pinned, list(last.labels)) == (False, ["step", "epoch", "loss"])
    model = flashstore.torch.from_pretrained(
        transformers.AutoModelForCausalLM, store, "run", best.generation, device=torch.device("cpu")
    )
    assert digest(model) == found


def test_a_best_that_was_never_saved_leaves_the_last_model(monkeypatch):
    def evaluate(trainer, *_, **__):
        trainer.control.should_evaluate = False
        return {"eval_loss": trainer.state.global_step}

    monkeypatch.setattr(transformers.Trainer, "evaluate", evaluate)
    expected, options = train(None)[0], BEST | {"save_steps": 4}
    assert train(**options)[0] == expected
    assert train(resume=False, **BEST)[0] != expected
    assert train(resume=False, **options)[0] == expected  # and not the earlier job's best


def test_callbacks_get_their_state_back():
    def stopping():
        return [transformers.EarlyStoppingCallback(9, early_stopping_threshold=100)]

    options = BEST | {"restore_callback_states_from_checkpoint": True}
    trainer_of("run", callbacks=stopping(), max_steps=6, **options).train()
    (trainer := trainer_of("run", callbacks=stopping(), **options)).train()
    assert (
        trainer.pop_callback(transformers.EarlyStoppingCallback).early_stopping_patience_counter
        == 4
    )


def test_peft_loads_the_adapter_that_is_exported():
    model = train(lora=True)[2].model.eval()
    model.get_output_embeddings()._forward_hooks.clear()
    run(sys.executable, "-m", "flashstore", "export", "store", "run", "out")
    assert sorted(files_outside_the_store()) == [
        "out/adapter_config.json",
        "out/adapter_model.safetensors",
    ]
    tokens = torch.arange(9)[None]
    loaded = peft.PeftModel.from_pretrained(tiny_model(), "out")
    assert torch.equal(loaded(tokens).logits, model(tokens).logits)
    assert not torch.equal(tiny_model().eval()(tokens).logits, model(tokens).logits)


def test_an_adapter_that_transformers_holds_is_exported(store):
    model = tiny_model()
    model.add_adapter(peft.LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False))
    flashstore.torch.save(model.eval(), store, "run")
    run(sys.executable, "-m", "flashstore", "export", "store", "run", "out")
    tokens = torch.arange(9)[None]
    assert torch.equal(
        peft.PeftModel.from_pretrained(tiny_model(), "out")(tokens).logits, model(tokens).logits
    )


def test_a_model_that_does_not_fit_is_refused_and_evicts_nothing(store):
    train(save_total_limit=1)
    with pytest.raises(flashstore.MismatchError):
        train(lora=True, save_total_limit=1, max_steps=12)
    assert [each.labels["step"] for each in store.snapshots()] == ["10"]
