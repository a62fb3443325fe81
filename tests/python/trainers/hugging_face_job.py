import random

import numpy
import tokenizers
import transformers
from jobs import Augmented, digest, samples, seed, stop, tiny_model

from flashstore.torch.transformers import attach


class Watcher(transformers.TrainerCallback):
    def __init__(self, stop_at, how):
        self.stop_at, self.how, self.steps = stop_at, how, 0

    def on_step_end(self, args, state, control, **_):
        self.steps += 1
        if state.global_step == self.stop_at:
            stop(self.how)


def add_noise(module, inputs, output):
    return output * (1 + random.random() + numpy.random.rand())


def masking_collator(**options):
    words = tokenizers.models.WordLevel({str(each): each for each in range(64)}, "2")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), pad_token="0", mask_token="1"
    )
    return transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.7, **options)


def trainer_of(
    lineage, lora=False, callbacks=(), masking=None, data=None, dropout=0.2, **arguments
):
    """An epoch has 4 steps on one rank."""
    defaults = {
        "max_steps": 10,
        "save_steps": 2,
        "logging_steps": 2,
        "learning_rate": 0.01,
        "use_cpu": True,
        "disable_tqdm": True,
        "per_device_train_batch_size": 2,
        "gradient_accumulation_steps": 2,
    }
    if data is None:
        data = Augmented(16, True) if "dataloader_num_workers" in arguments else samples(16)
    trainer = transformers.Trainer(
        tiny_model(lora, dropout),
        transformers.TrainingArguments("output", report_to=[], **defaults | arguments),
        data_collator=None if masking is None else masking_collator(**masking),
        train_dataset=data,
        eval_dataset=samples(4),
        callbacks=list(callbacks),
    )
    trainer.model.get_output_embeddings().register_forward_hook(add_noise)
    if lineage:
        attach(trainer, "store", lineage)
    seed()
    return trainer


def train(lineage="run", stop_at=None, how="raise", resume=None, **arguments):
    """Returns the digest of the weights, the steps that this call took, and the trainer."""
    watcher = Watcher(stop_at, how)
    trainer = trainer_of(lineage, callbacks=[watcher], **arguments)
    trainer.train(resume)
    return digest(trainer.model), watcher.steps, trainer
