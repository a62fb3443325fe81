"""Keeps Lightning's checkpoints in a store, and resumes from them."""

import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import CheckpointIO
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy, Strategy

from flashstore._convert import Location
from flashstore._errors import InvalidError, NotFoundError, UnsupportedError
from flashstore._library import c
from flashstore._snapshot import SnapshotInfo
from flashstore._store import Store
from flashstore.torch import load
from flashstore.torch._description import Description
from flashstore.torch._lightning_position import Position
from flashstore.torch._pretrained import StateOf
from flashstore.torch._subclasses import is_wrapper
from flashstore.torch._training import TrainerLineage, of_each_rank, rank, wrap
from flashstore.torch._values import is_record, items_of, of_own_type, record_like

__all__ = ["attach"]


def attach(
    trainer: Trainer, store: Store | Location, lineage: str, *, compress: bool = False
) -> None:
    """Makes the trainer save each checkpoint as a snapshot, in the background, and write no file
    for it. Its fit() resumes from the newest, unless `ckpt_path` names another. The trainer's
    ModelCheckpoint callbacks say when to save, and what to keep."""
    if not isinstance(trainer, Trainer):
        raise TypeError("the trainer must be of the package lightning, not of pytorch_lightning")
    strategy = trainer.strategy
    if not (
        isinstance(strategy, SingleDeviceStrategy | DDPStrategy)
        and type(strategy).save_checkpoint is Strategy.save_checkpoint
        and getattr(strategy, "_start_method", "popen") == "popen"
    ):
        raise UnsupportedError(
            'the strategy must be a single device, or "ddp" with no spawn or fork: for a sharded '
            "model, use flashstore.torch.distributed"
        )
    adapter = _Adapter(trainer, TrainerLineage(store, lineage, compress))
    strategy.checkpoint_io = _Storage(adapter)
    trainer.callbacks.insert(0, adapter)


def _or_its_text(value: object) -> object:
    if isinstance(value, torch.nn.Module):
        return type(value).__name__
    try:
        Description(value)
    except InvalidError:
        return repr(value)
    return value


def _with_text_for_code(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Hyperparameters may be classes, functions or modules. No resumed job reads them back."""
    changed = dict(checkpoint)
    for key, value in checkpoint.items():
        if str(key).endswith("hyper_parameters") and isinstance(value, Mapping):
            changed[key] = {name: _or_its_text(each) for name, each in value.items()}
        elif str(key).endswith("hparams_type"):
            changed[key] = repr(value)
    return changed


def _with_classes_of(own: Any, loaded: Any) -> Any:
    """A snapshot names no class, so a dataclass comes back as the one that is in its place now."""
    if is_record(own) and is_record(loaded):
        return record_like(own, _with_classes_of(dict(items_of(own)), dict(items_of(loaded))))
    if not isinstance(loaded, dict | list):
        return of_own_type(own, loaded)
    parts = dict(items_of(own))
    for key, each in list(items_of(loaded)):
        loaded[key] = _with_classes_of(parts.get(key), each)
    return loaded


class _Storage(CheckpointIO):
    """A callback has methods of the same names, so this cannot be the adapter itself."""

    def __init__(self, adapter: "_Adapter") -> None:
        self._adapter = adapter

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        self._adapter.save(checkpoint, os.fspath(path))

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: Any = None
    ) -> dict[str, Any]:
        return self._adapter.load(os.fspath(path), weights_only)

    def remove_checkpoint(self, path: Any) -> None:
        self._adapter.remove(os.fspath(path))

    def teardown(self) -> None:
        self._adapter.lineage.close()


class _Adapter(Callback):
    """Each snapshot has the path that Lightning gave it as the label `file`. Those that are saved
    for a score or by hand are pinned, and retention takes the others."""

    def __init__(self, trainer: Any, lineage: TrainerLineage) -> None:
        self._trainer, self.lineage, self._position = trainer, lineage, Position(trainer)
        self._files = trainer.strategy.checkpoint_io
        self._resumed_from: int | None = None
        self._subclasses_from: int | None = None  # for the optimizers, once they exist
        self._last_saved: object = None
        self._postponed: str | None = None
        self._has_postponed = False
        wrap(trainer, "fit", self._fit)

    def _fit(self, fit: Callable[..., None], *arguments: Any, **options: Any) -> None:
        given = inspect.signature(fit).bind(*arguments, **options).arguments
        path, self._resumed_from, self._last_saved = given.get("ckpt_path"), None, None
        if path == "last" or (
            not (path or self._trainer.ckpt_path) and not self._trainer.global_step
        ):
            whole = [each for each in self.lineage.snapshots() if "weights_only" not in each.labels]
            self._resumed_from = whole[-1].generation if whole else None
            given["ckpt_path"] = f"{self.lineage.name}@{self._resumed_from}" if whole else None
        self._position.load_state_dict(None)
        fit(**given)

    def _checkpoint_callbacks(self) -> list[Any]:
        return [each for each in self._trainer.callbacks if isinstance(each, ModelCheckpoint)]

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        for each in self._checkpoint_callbacks():
            each.save_last = bool(each.save_last)  # there is no file for a link to lead to
        if stage == "fit":
            self.lineage.require_agreement(self._resumed_from)

    def _label_of(self, path: str) -> str:
        root = os.path.join(os.path.abspath(self._trainer.default_root_dir), "")
        name = os.path.abspath(path).removeprefix(root).encode(errors="replace")
        return name[-c.MAX_LABEL_VALUE_BYTES :].decode(errors="ignore")

    def _is_between_steps(self) -> bool:
        """A checkpoint has no gradients, so one that is taken while they accumulate loses them."""
        return not (self._trainer.training and self._trainer.fit_loop._should_accumulate())

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["flashstore"] = of_each_rank(self._position.state_dict())
        self._has_postponed |= not self._is_between_steps()

    def on_train_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        if self._has_postponed and self._is_between_steps():
            if path := trainer.strategy.broadcast(self._postponed):
                trainer.save_checkpoint(path)
            self._postponed, self._has_postponed = None, False

    def _is_routine(self, path: str) -> bool:
        """Whether the path is that of a callback's latest checkpoint, whatever its score."""
        return path == self._postponed or any(
            path == each.last_model_path or (each.monitor is None and path == each.best_model_path)
            for each in self._checkpoint_callbacks()
        )

    def save(self, checkpoint: dict[str, Any], path: str) -> None:
        trainer, callbacks = self._trainer, self._checkpoint_callbacks()
        unscored = [each for each in callbacks if each.monitor is None]
        is_routine = self._is_routine(path)
        is_whole = "optimizer_states" in checkpoint
        if is_routine and is_whole and not self._is_between_steps():
            self._postponed = path
            return
        moment = trainer.global_step, trainer.fit_loop.total_batch_idx
        if is_routine and moment == self._last_saved:
            return  # the newest snapshot stands for it
        file = self._label_of(path)
        labels = {"step": trainer.global_step, "epoch": trainer.current_epoch, "file": file}
        for each in callbacks:
            if path in each.best_k_models:
                labels["score"] = f"{float(each.best_k_models[path]):.6g}"
        if is_whole:
            self._last_saved = moment
        else:
            labels["weights_only"] = "yes"
        older = {each.generation for each in self._with_label(file)} if not is_routine else set()
        # Weights alone must not take the place of the last snapshot that a job can resume from.
        keeps_all = not is_whole or any(each.save_top_k == -1 for each in unscored)
        state = _with_text_for_code(checkpoint)
        if "state_dict" in state:
            state["state_dict"] = StateOf(trainer.lightning_module, state["state_dict"])
        self.lineage.save(state, labels, not is_routine, None if keeps_all else 1)
        if older:
            self.lineage.release(lambda each: each.generation in older)
        if not trainer.state.stage:
            self.lineage.close()

    def remove(self, path: str) -> None:
        file = self._label_of(path)
        self.lineage.release(
            lambda each: "score" in each.labels and each.labels.get("file") == file
        )

    def _with_label(self, file: str) -> list[SnapshotInfo]:
        return [each for each in self.lineage.snapshots() if each.labels.get("file") == file]

    def _generation_of(self, path: str) -> int | None:
        name, _, number = path.rpartition("@")
        if name == self.lineage.name and number.isdecimal():
            return int(number)
        found = (
            self.lineage.snapshots()
            if self._is_routine(path)
            else self._with_label(self._label_of(path))
        )
        return found[-1].generation if found else None

    def load(self, path: str, weights_only: Any) -> dict[str, Any]:
        trainer = self._trainer
        self.lineage.snapshots()
        of_each_rank(None)  # the others wait for the first rank's commit
        if (generation := self._generation_of(path)) is None:
            try:
                return dict(self._files.load_checkpoint(path, weights_only=weights_only))
            except FileNotFoundError:
                raise NotFoundError(
                    f"{path!r} is neither a file nor a snapshot of {self.lineage.name!r}"
                ) from None
        checkpoint: dict[str, Any] = load(self.lineage.store, self.lineage.name, generation)
        weights = trainer.lightning_module.state_dict()
        if wrappers := {name: each for name, each in weights.items() if is_wrapper(each)}:
            self.lineage.load_into({"state_dict": wrappers}, generation, strict=False)
            checkpoint["state_dict"].update(wrappers)
        self._subclasses_from = generation
        own = {"callbacks": {each.state_key: each.state_dict() for each in trainer.callbacks}}
        if trainer.datamodule is not None:
            own[type(trainer.datamodule).__qualname__] = trainer.datamodule.state_dict()
        for key in own.keys() & checkpoint.keys():
            checkpoint[key] = _with_classes_of(own[key], checkpoint[key])
        positions = checkpoint.get("flashstore", [])
        if trainer.state.fn == "fit" and rank() < len(positions):
            self._position.load_state_dict(positions[rank()])
        return checkpoint

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        generation, self._subclasses_from = self._subclasses_from, None
        states = (state for each in trainer.optimizers for state in each.state.values())
        # load() has given each tensor subclass as a dict of its parts.
        if generation and any(isinstance(it, dict) for each in states for _, it in items_of(each)):
            for each in trainer.optimizers:
                each.state.clear()
            self.lineage.load_into(
                {"optimizer_states": trainer.optimizers}, generation, strict=False
            )
        self._position.start_training()

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        """Later callbacks may write to the weights."""
        self.lineage.close()
