"""Keeps the checkpoints of Hugging Face's Trainer in a store, and resumes from them."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from transformers import Trainer, TrainerCallback
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_callback import ExportableState

from flashstore._convert import Location
from flashstore._errors import NotFoundError, UnsupportedError
from flashstore._store import Store
from flashstore.torch import load, wait_for_reads
from flashstore.torch._training import TrainerLineage, file_in_memory, of_each_rank, rank, wrap
from flashstore.torch._transformers_position import Position

__all__ = ["attach"]

Method = Callable[..., Any]


def attach(
    trainer: Trainer, store: Store | Location, lineage: str, *, compress: bool = False
) -> None:
    """Makes the trainer save each checkpoint as a snapshot, in the background, and write none to
    its output_dir. Its train() resumes from the newest, unless `resume_from_checkpoint` is False
    or a folder. The trainer's own arguments say when to save, and how many to keep."""
    if trainer.accelerator.distributed_type not in ("NO", "MULTI_CPU", "MULTI_GPU") or any(
        hasattr(each, "device_mesh") for each in getattr(trainer.model, "parameters", tuple)()
    ):
        raise UnsupportedError(
            "each rank of the Trainer must have the whole model, as with DDP: for a sharded one, "
            "use flashstore.torch.distributed"
        )
    adapter = _Adapter(trainer, TrainerLineage(store, lineage, compress))
    trainer.callback_handler.callbacks.insert(0, adapter)


@contextmanager
def _folder_with_state(state: dict[str, Any]) -> Iterator[str]:
    """The Trainer reads its state from a checkpoint's folder. This one has a link to memory."""
    with open(file_in_memory(), "w") as file, TemporaryDirectory() as folder:
        json.dump(state, file)
        file.flush()
        os.symlink(f"/proc/self/fd/{file.fileno()}", os.path.join(folder, TRAINER_STATE_NAME))
        yield folder


class _Adapter(TrainerCallback):
    """The Trainer has no interface for its storage, so this replaces some of its methods."""

    def __init__(self, trainer: Any, lineage: TrainerLineage) -> None:
        self._trainer, self._lineage = trainer, lineage
        # Of the snapshot that train() is resuming from.
        self._folder: str | None = None
        self._generation = 0
        self._best_step: int | None = None  # of this job's best that was saved
        self._position = Position(trainer)
        wrap(trainer, "train", self._train)
        wrap(trainer, "_save_checkpoint", self._save)
        wrap(trainer, "_load_from_checkpoint", self._in_place_of(lambda: None))
        wrap(trainer, "_load_optimizer_and_scheduler", self._in_place_of(self._load))
        wrap(trainer, "_load_rng_state", self._in_place_of(lambda: None))
        wrap(trainer, "_run_epoch", self._run_epoch)
        wrap(trainer, "_evaluate", self._evaluate)

    def _in_place_of(self, load_own: Callable[[], None]) -> Method:
        """A checkpoint in any other folder is still the Trainer's to load."""

        def load_either(method: Method, folder: str | None, *arguments: Any) -> Any:
            return load_own() if folder and folder == self._folder else method(folder, *arguments)

        return load_either

    def _train(
        self,
        train: Method,
        resume_from_checkpoint: Any = None,
        trial: Any = None,
        *arguments: Any,
        **options: Any,
    ) -> Any:
        if trial is not None:
            raise UnsupportedError("the trials of a search cannot share one lineage")
        self._best_step = None
        self._position.load_state_dict(None)
        try:
            listed = self._lineage.snapshots() if resume_from_checkpoint in (None, True) else None
            self._lineage.require_agreement(listed[-1].generation if listed else None)
            if not listed:
                return train(
                    resume_from_checkpoint if listed is None else None, None, *arguments, **options
                )
            self._generation, keys = listed[-1].generation, ["trainer", "positions", "best_step"]
            saved = load(self._lineage.store, self._lineage.name, self._generation, keys=keys)
            self._best_step, positions = saved["best_step"], saved["positions"]
            self._position.load_state_dict(positions[rank()] if rank() < len(positions) else None)
            with _folder_with_state(vars(saved["trainer"])) as self._folder:
                return train(self._folder, None, *arguments, **options)
        finally:
            self._position.stop_workers()
            self._lineage.close()

    def _training_state(self) -> dict[str, Any]:
        trainer = self._trainer
        return {
            "model": trainer.model,
            "optimizer": getattr(trainer.optimizer, "optimizer", trainer.optimizer),
            "scheduler": trainer.lr_scheduler,
            "scaler": trainer.accelerator.scaler,
        }

    def _load(self) -> None:
        state = self._training_state() | {"trainer": None, "positions": None, "best_step": None}
        self._lineage.load_into(state, self._generation)

    def _run_epoch(self, run: Method, *arguments: Any, **options: Any) -> None:
        """The Trainer would take one more step after resuming a job that had ended."""
        if self._trainer.state.global_step < self._trainer.state.max_steps:
            run(*arguments, **options)
        else:
            self._trainer.control.should_training_stop = True

    def _evaluate(self, evaluate: Method, *arguments: Any, **options: Any) -> Any:
        wait_for_reads()  # a schedule-free optimizer changes the weights for it
        return evaluate(*arguments, **options)

    def _note_callbacks(self) -> None:
        found: dict[str, list[Any]] = {}
        for each in [*self._trainer.callback_handler.callbacks, self._trainer.control]:
            if isinstance(each, ExportableState):
                found.setdefault(type(each).__name__, []).append(each.state())
        self._trainer.state.stateful_callbacks = {
            name: states if len(states) > 1 else states[0] for name, states in found.items()
        }

    def _save(self, *_: object, **__: object) -> None:
        trainer, state = self._trainer, self._trainer.state
        trainer.store_flos()
        positions = of_each_rank(self._position.state_dict())
        step, is_best = state.global_step, state.best_global_step == state.global_step
        if is_best:
            self._best_step = step
        if rank() > 0:
            return
        self._note_callbacks()
        labels = {"step": step, "epoch": f"{state.epoch:.6g}"}
        for logged in (each for each in state.log_history[-2:] if each.get("step") == step):
            labels |= {
                name: f"{logged[name]:.6g}" for name in ("loss", "eval_loss") if name in logged
            }
        if is_best:
            labels["best"] = f"{state.best_metric:.6g}"
        self._lineage.save(
            self._training_state()
            | {"trainer": state, "positions": positions, "best_step": self._best_step},
            labels,
            is_best,
            trainer.args.save_total_limit or None,
        )
        if is_best:
            self._lineage.release(
                lambda it: "best" in it.labels and it.labels.get("step") != str(step)
            )

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """This runs before the other callbacks, so that they find the last snapshot durable, and
        the best model loaded. As with the Trainer's files, a best that fell between two checkpoints
        is passed over."""
        self._lineage.close()
        if not (args.load_best_model_at_end and self._best_step):
            return
        of_each_rank(None)  # the others wait for the first rank's commit
        best = [
            each
            for each in self._lineage.snapshots()
            if "best" in each.labels and each.labels.get("step") == str(self._best_step)
        ]
        if not best:
            raise NotFoundError(f"{self._lineage.name!r} has no snapshot of the best model")
        self._lineage.load_into({"model": self._trainer.model}, best[-1].generation, strict=False)
