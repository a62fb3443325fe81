import argparse
import os
import random
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

import lightning
import numpy
import torch
from jobs import Augmented, digest, samples, seed, stop, tiny_model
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
    def __init__(self, lora, torchao, args, activation=torch.nn.ReLU):
        super().__init__()
        self.save_hyperparameters()
        self.model = tiny_model(lora)
        if torchao:
            from torchao.quantization import Int8WeightOnlyConfig, quantize_

            self.frozen = torch.nn.Sequential(torch.nn.Linear(8, 8))
            self.frozen[0].weight.data.normal_(generator=torch.Generator().manual_seed(torchao))
            quantize_(self.frozen.requires_grad_(False), Int8WeightOnlyConfig())

    def training_step(self, batch, index):
        return self.model(**batch).loss * (1 + random.random() + numpy.random.rand())

    def validation_step(self, batch, index):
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


def train(
    lineage="run",
    stop_at=None,
    how="raise",
    resume=None,
    lora=False,
    torchao=0,
    validates=True,
    saving=({},),
    loading=None,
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
    module, loading = (
        Module(lora, torchao, argparse.Namespace(data=Path("data"), validates=validates)),
        dict(loading or {}),
    )
    if loading.get("generator"):
        loading["generator"] = torch.Generator().manual_seed(5)
    augmented = Augmented(8, owns_generator="num_workers" in loading)
    data = torch.utils.data.DataLoader(augmented, 2, shuffle=True, **loading)
    seed()
    validation = torch.utils.data.DataLoader(samples(2)) if validates else None
    trainer.fit(module, data, validation, ckpt_path=resume, weights_only=False)
    return digest(module), watcher.steps, trainer
