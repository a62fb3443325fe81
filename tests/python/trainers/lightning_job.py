import argparse
import os
import random
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

import lightning
import numpy
import torch
from jobs import Augmented, Parts, Shuffled, Stream, digest, seed, stop, tiny_model
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.environments import TorchElasticEnvironment

from flashstore.torch.lightning import attach


@dataclass
class Record:
    losses: deque = field(default_factory=lambda: deque(maxlen=3))


class Watcher(lightning.Callback):
    def __init__(self, stop_at, how):
        self.stop_at, self.how, self.steps, self.record = stop_at, how, 0, Record()

    def on_before_optimizer_step(self, trainer, *_):
        self.steps += 1
        if trainer.global_step + 1 == self.stop_at:
            stop(self.how)

    def on_train_batch_end(self, trainer, module, outputs, *_):
        self.record.losses.append(outputs["loss"])

    def state_dict(self):
        return {"record": self.record}

    def load_state_dict(self, state):
        assert type(state["record"]) is Record
        self.record = state["record"]


class Module(lightning.LightningModule):
    def __init__(self, lora, torchao, dropout, args, activation=torch.nn.ReLU):
        super().__init__()
        self.save_hyperparameters()
        self.model = tiny_model(lora, dropout)
        self.register_buffer("seen", torch.tensor(0))  # puts the validations in the digest
        if torchao:
            from torchao.quantization import Int8WeightOnlyConfig, quantize_

            self.frozen = torch.nn.Sequential(torch.nn.Linear(8, 8))
            self.frozen[0].weight.data.normal_(generator=torch.Generator().manual_seed(torchao))
            quantize_(self.frozen.requires_grad_(False), Int8WeightOnlyConfig())

    def training_step(self, batch, index):
        batches = batch if isinstance(batch, list) else [batch]
        loss = sum(self.model(**each).loss for each in batches)
        return loss * (1 + random.random() + numpy.random.rand())

    def validation_step(self, batch, index):
        self.seen += batch["labels"].sum() * (not self.trainer.sanity_checking)
        self.log("score", float(abs(self.current_epoch - 1)), batch_size=1, sync_dist=True)

    def configure_optimizers(self):
        kind = torch.optim.AdamW
        if self.hparams.torchao:
            from torchao.optim import AdamW8bit as kind
        optimizer = kind([each for each in self.parameters() if each.requires_grad], lr=0.01)
        schedules = [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.7)]
        if self.hparams.args.validates:
            plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", patience=0)
            schedules.append({"scheduler": plateau, "monitor": "score"})
        return [optimizer], schedules


def loader(size, options, owns_generator=True):
    options = dict(options or {})
    if options.get("generator"):
        options["generator"] = torch.Generator().manual_seed(5)
    data = Augmented(size, owns_generator, options.pop("seconds", 0))
    if options.pop("parts", False):
        data = Parts(size)
    if source := options.pop("shuffles_with", None):
        return torch.utils.data.DataLoader(Shuffled(size, source), 2, **options)
    if options.pop("streams", False):
        return torch.utils.data.DataLoader(Stream(data), 2, **options)
    part = torch.utils.data.Subset(data, range(size))
    return torch.utils.data.DataLoader(part, 2, shuffle=True, **options)


def train(
    lineage="run",
    stop_at=None,
    how="raise",
    resume=None,
    lora=False,
    torchao=0,
    dropout=0.2,
    validates=True,
    saving=({},),
    loading=None,
    validating=None,
    size=8,
    second_size=0,
    second_loading=None,
    makes_loaders=False,
    peeks=False,
    **options,
):
    """Returns the digest of the weights, the steps that this call took, and the trainer. An epoch
    has 4 batches on one rank."""
    watcher, ranks = Watcher(stop_at, how), int(os.environ.get("WORLD_SIZE", "1"))
    if ranks > 1:
        options |= {"strategy": "ddp", "plugins": [TorchElasticEnvironment()]}
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        devices=ranks,
        callbacks=[watcher, *(ModelCheckpoint(**each) for each in saving)],
        **{"accelerator": "cpu", "max_epochs": 3} | quiet | options,
    )
    if lineage:
        attach(trainer, "store", lineage)
    args = argparse.Namespace(data=Path("data"), validates=validates)
    module = Module(lora, torchao, dropout, args)
    data, validation = loader(size, loading), loader(4, validating) if validates else None
    if peeks:
        next(iter(data))
    if second_size:
        data = [data, loader(second_size, loading if second_loading is None else second_loading)]
    if makes_loaders:
        data = validation = None
        module.train_dataloader = lambda: loader(size, loading, owns_generator=False)
        module.val_dataloader = lambda: loader(4, validating, owns_generator=False)
    seed()
    trainer.fit(module, data, validation, ckpt_path=resume, weights_only=False)
    return digest(module), watcher.steps, trainer
