"""Finds the models of transformers and PEFT in a module, and what from_pretrained() needs beside
their weights. It imports neither package."""

import json
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from flashstore.torch._modules import dotted
from flashstore.torch._values import Opaque, Path

Models = dict[str, dict[str, Any]]
"""By the dotted path of each model's weights: the text of its `files` and, for PEFT, the names that
its `adapter`'s tensors have in a file, with those in the model."""


@dataclass(frozen=True, eq=False)
class StateOf(Opaque):
    """Is saved as `state`, which someone else has taken from `module`."""

    module: nn.Module
    state: Any


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


@cache
def _base_vocabulary_size(config_class: Any, base_model: str) -> int | None:
    with suppress(OSError, ValueError):
        config = config_class.from_pretrained(base_model, local_files_only=True)
        return getattr(config.get_text_config(), "vocab_size", None)
    return None


def _may_be_resized(model: Any, base_model: str | None) -> bool:
    """Whether the embeddings may differ in size from the base model's. PEFT would ask the Hub."""
    config: Any = getattr(model, "config", None)
    if not base_model or not hasattr(config, "get_text_config"):
        return False
    size = getattr(config.get_text_config(), "vocab_size", None)
    return size is not None and size != _base_vocabulary_size(config.__class__, base_model)


def _describe_adapter(model: Any, prefix: str) -> dict[str, Any]:
    active = model.active_adapters
    adapter = (active() if callable(active) else active)[0]
    config = model.peft_config[adapter]
    if config.is_prompt_learning:
        raise ValueError("its file holds no parameter, but what the prompt encoder computes")
    # PEFT would gather a distributed tensor from all ranks.
    tensors = {
        name: torch.empty(each.shape, device="meta") if hasattr(each, "full_tensor") else each
        for name, each in (*model.named_parameters(), *model.named_buffers())
    }
    names = {id(tensor): dotted([name]) for name, tensor in tensors.items()}
    with_embeddings = _may_be_resized(model, config.base_model_name_or_path)
    in_file = sys.modules["peft"].get_peft_model_state_dict(
        model, tensors, adapter, save_embedding_layers=with_embeddings
    )
    settings = json.dumps(config.to_dict() | {"inference_mode": True}, default=sorted, indent=2)
    return {
        "files": {"adapter_config.json": settings},
        "adapter": {prefix + dotted([name]): names[id(each)] for name, each in in_file.items()},
    }


def _describe_model(model: Any) -> dict[str, Any]:
    config = json.loads(model.config.to_json_string()) | {
        "architectures": [type(model).__name__.removeprefix("FSDP")],
        "dtype": str(model.dtype).removeprefix("torch."),
    }
    files = {"config.json": json.dumps(config, indent=2)}
    if model.can_generate():
        files["generation_config.json"] = model.generation_config.to_json_string()
    return {"files": files}


_described: WeakKeyDictionary[nn.Module, tuple[str, dict[str, Any]]] = WeakKeyDictionary()


def _describe_if_changed(model: Any) -> dict[str, Any]:
    """transformers is slow to write a config, and this is part of a checkpoint's pause."""
    generating = getattr(getattr(model, "generation_config", None), "__dict__", None)
    settings = repr((vars(model.config), generating, model.dtype))
    if model not in _described or _described[model][0] != settings:
        _described[model] = settings, _describe_model(model)
    return _described[model][1]


def models_in(module: nn.Module, path: Path = ()) -> Models:
    """Describes the outermost models. One whose settings cannot be written is left out, since that
    must not cost a job its checkpoint."""
    if "transformers.modeling_utils" not in sys.modules:
        return {}
    is_peft = _is_instance(module, "peft.peft_model", "PeftModel")
    if not is_peft and not _is_instance(module, "transformers.modeling_utils", "PreTrainedModel"):
        found = (models_in(child, (*path, name)) for name, child in module.named_children())
        return {key: model for models in found for key, model in models.items()}
    with suppress(Exception):
        if is_peft or getattr(module, "_hf_peft_config_loaded", False):
            return {dotted(path): _describe_adapter(module, "" if is_peft else "base_model.model.")}
        return {dotted(path): _describe_if_changed(module)}
    return {}
