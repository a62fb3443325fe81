"""Lightning, with PEFT and torchao."""

import signal
import sys

import lightning
import pytest
import transformers
from helpers import run
from jobs import Crash, digest, files_outside_the_store, on_gpu, run_ranks
from lightning_job import train

import flashstore.torch
from flashstore.torch import _steps
from flashstore.torch.lightning import attach

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(many workers|no `val_dataloader`|LeafSpec|shuffling)"
)

EVERY_STEP = [{"every_n_train_steps": 1}]
PERSISTENT = {"num_workers": 2, "persistent_workers": True}
STREAM = {"streams": True}
SLOW = PERSISTENT | {"seconds": 0.03}
# As on a GPU, the model leaves PyTorch's generator for the CPU alone. A validation draws from it.
BUFFER = {"loading": {"shuffles_with": "torch"}, "dropout": 0, "val_check_interval": 1}
RELOAD = "reload_dataloaders_every_n_epochs"
GPU = {"accelerator": "cuda"}


@pytest.mark.parametrize(
    ("ranks", "options"), [(1, {}), (2, {"lora": True, "max_epochs": 5}), on_gpu(1, GPU)], ids=str
)
def test_a_killed_job_resumes_bit_for_bit(ranks, options):
    options = options | {"saving": [{"every_n_train_steps": 3}]}
    expected = run_ranks("lightning_job", ranks, lineage="whole", **options)
    run_ranks("lightning_job", ranks, -signal.SIGKILL, stop_at=7, how="kill", **options)
    resumed = run_ranks("lightning_job", ranks, **options)
    for (whole,), (rest,) in zip(expected, resumed, strict=True):
        assert rest.split()[0] == whole.split()[0]
        assert int(whole.split()[1]) - int(rest.split()[1]) in (3, 6)
    assert files_outside_the_store() == []


@pytest.mark.parametrize("stops", [(3, 4), (5, 7), (6, 10), (9,)], ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {"saving": []},
        {"saving": [], "validates": False, "max_epochs": None, "max_steps": 11},
        {"saving": [{"save_on_train_epoch_end": False, "save_last": "link"}], "resume": "last"},
        {"saving": EVERY_STEP, "lora": True},
        {"saving": EVERY_STEP, "validates": False},
        {"saving": EVERY_STEP, "val_check_interval": 2, "max_epochs": None, "max_steps": 11},
        {"saving": [{}], "val_check_interval": 2},
        {"saving": EVERY_STEP, "accumulate_grad_batches": 2, "max_epochs": 6},
        {"saving": EVERY_STEP, "loading": {"num_workers": 1}, RELOAD: 1},
        {"saving": EVERY_STEP, "loading": {"generator": True}},
        {"saving": EVERY_STEP, "loading": PERSISTENT},
        {"saving": [], "loading": PERSISTENT},
        BUFFER | {"saving": EVERY_STEP},
        BUFFER | {"saving": [{"save_on_train_epoch_end": False}]},
        on_gpu(GPU | {"saving": []}),
        on_gpu(GPU | {"saving": EVERY_STEP, "lora": True}),
        on_gpu(GPU | {"saving": EVERY_STEP, "precision": "16-mixed"}),
    ],
    ids=str,
)
def test_it_resumes_twice_within_an_epoch_and_at_its_end(options, stops):
    expected, all_steps, _ = train("whole", **options)
    for stop_at in stops:
        with pytest.raises(Crash):
            train(stop_at=stop_at, **options)
    found, steps, _ = train(**options)
    assert found == expected and steps <= all_steps - (stops[-1] - 1) // 4 * 4
    assert files_outside_the_store() == []


@pytest.mark.parametrize("saving", [[], EVERY_STEP], ids=str)
@pytest.mark.parametrize(
    "options",
    [
        # Slow workers are still busy with the epoch that was cut short when it is saved.
        {"loading": SLOW, "size": 24, "limit_train_batches": 4},
        {"loading": SLOW | STREAM, "size": 6, "limit_train_batches": 4},
        {"loading": PERSISTENT},
        {"loading": PERSISTENT, "validating": PERSISTENT, RELOAD: 1},
        {"loading": PERSISTENT, "validating": PERSISTENT, RELOAD: 2, "makes_loaders": True},
        {RELOAD: 1},
        {"validating": PERSISTENT},
        {"validating": PERSISTENT, "num_sanity_val_steps": 0, "limit_val_batches": 1},
        {"size": 10, "second_size": 6},
        {"size": 14, "second_size": 6, "second_loading": {"num_workers": 0}, "loading": STREAM},
        {"size": 20, "second_size": 6, "loading": PERSISTENT},
        {"loading": PERSISTENT | STREAM | {"drop_last": True}, "size": 5},
        {"loading": PERSISTENT | {"parts": True}},
    ],
    ids=str,
)
def test_the_loaders_draw_as_in_a_job_that_never_stopped(options, saving):
    options = options | {"saving": saving, "max_epochs": 4}
    plain = options | {"saving": [], "enable_checkpointing": False}
    expected, all_steps = train(None, **plain)[:2]
    for stop_at in (3, 5, 7, 9, 15):
        with pytest.raises(Crash):
            train(stop_at=stop_at, **options)
    found, steps, _ = train(**options)
    assert found == expected and steps <= all_steps - 14 + 14 % (all_steps // 4)


def test_workers_that_ran_before_fit_resume():
    options = {"loading": PERSISTENT, "peeks": True}
    with pytest.raises(Crash):
        train(stop_at=6, **options)
    assert train(**options)[:2] == (train("whole", **options)[0], 8)


def test_torchaos_weights_and_optimizer_resume():
    expected = train("whole", torchao=1)[0]
    with pytest.raises(Crash):
        train(torchao=1, stop_at=6)
    found, steps, trainer = train(torchao=2)  # which starts with other frozen weights
    assert (found, steps) == (expected, 8)
    kinds = {type(each["exp_avg"]).__name__ for each in trainer.optimizers[0].state.values()}
    assert "OptimState8bit" in kinds


def test_it_trains_as_without_flashstore_and_takes_over_from_files():
    expected, _, plain = train(None, saving=[{"save_top_k": -1}])
    assert train("whole")[0] == expected
    assert train(resume=plain.checkpoint_callback.best_model_path, max_epochs=4)[1] == 4
    with pytest.raises(flashstore.NotFoundError, match="neither a file nor a snapshot"):
        train(resume="absent.ckpt")


def test_training_goes_on_while_the_optimizers_tensors_are_read(monkeypatch):
    reading, begin, save = [], flashstore.Lineage.checkpoint, lightning.Trainer.save_checkpoint
    slow = {"background_bytes_per_second": 1 << 18}
    monkeypatch.setattr(
        flashstore.Lineage, "checkpoint", lambda it, **given: begin(it, **given | slow)
    )
    monkeypatch.setattr(
        lightning.Trainer,
        "save_checkpoint",
        lambda *all: save(*all) or reading.append(bool(_steps._holds)),
    )
    train(max_epochs=2, saving=[{"save_last": True, "monitor": "score"}])
    assert reading == [True] * 4


def test_the_best_is_pinned_and_loaded_by_its_path(store):
    saving = [{"monitor": "score", "filename": "best"}, {"save_last": True}]
    with pytest.raises(Crash):
        train(saving=saving, stop_at=6)
    trainer = train(saving=saving, max_epochs=4)[2]
    best, last = store.snapshots()
    assert best.is_pinned and not last.is_pinned
    assert best.labels == {"step": "8", "epoch": "1", "file": "checkpoints/best.ckpt", "score": "0"}
    assert last.labels == {"step": "16", "epoch": "3", "file": "checkpoints/epoch=3-step=16.ckpt"}

    trainer.validate(trainer.lightning_module, trainer.val_dataloaders, ckpt_path="best")
    run(sys.executable, "-m", "flashstore", "export", "store", f"run@{best.generation}", "out")
    exported = transformers.AutoModelForCausalLM.from_pretrained("out")
    assert digest(exported) == digest(trainer.lightning_module.model)


def test_weights_alone_and_saves_by_hand_leave_a_snapshot_to_resume_from(store):
    trainer = train()[2]
    for _ in range(2):
        trainer.save_checkpoint("final.ckpt", weights_only=True)
    assert [each.is_pinned for each in store.snapshots()] == [False, False, True]
    assert train(max_epochs=4)[1] == 4
    assert [each.labels["file"] for each in store.snapshots()] == [
        "final.ckpt",
        "checkpoints/epoch=3-step=16.ckpt",
    ]
    assert flashstore.torch.load(store, "run")["hyper_parameters"]["args"].data.name == "data"


def test_a_strategy_that_would_write_files_is_refused():
    with pytest.raises(flashstore.UnsupportedError, match="no spawn"):
        attach(
            lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp_spawn"), "store", "run"
        )
