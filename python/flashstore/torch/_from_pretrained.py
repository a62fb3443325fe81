"""Makes a model of transformers from a snapshot, with no file in between."""

import json
from typing import Any

import torch

from flashstore._convert import Location
from flashstore._errors import InvalidError, MismatchError, NotFoundError
from flashstore._store import Store
from flashstore.torch._description import SavedTensor
from flashstore.torch._modules import dotted
from flashstore.torch._selection import leaves_of, name_within
from flashstore.torch._sources import Source, read_from
from flashstore.torch._values import walk


def _without_code(settings: dict[str, Any]) -> dict[str, Any]:
    """These settings make transformers import modules, or fetch kernels from the Hub."""
    return {
        name: value
        for name, value in settings.items()
        if name not in ("auto_map", "custom_pipelines") and "_implementation" not in name
    }


def _decode_object(fields: dict[str, Any]) -> Any:
    """transformers writes a float that JSON lacks as {"__float__": "Infinity"}."""
    return float(fields["__float__"]) if fields.keys() == {"__float__"} else _without_code(fields)


def _choose_key(source: Source) -> str:
    keys = [key for key, model in source.models.items() if model["files"]]
    if not keys:
        named = (
            key
            for key in ("model", "state_dict")
            if isinstance(source.state, dict) and isinstance(source.state.get(key), dict)
        )
        return next(named, "")
    outermost = min(keys, key=len)
    if any(name_within(key, outermost) is None for key in keys):
        raise InvalidError(f"{source.name} has several models: give one of {keys} as `key`")
    return outermost


def _weights_under(source: Source, key: str) -> dict[str, SavedTensor]:
    inner = [each for each in source.models if name_within(each, key)]
    weights = {
        within: leaf
        for name, leaf in leaves_of(source.state)
        if isinstance(leaf, SavedTensor) and (within := name_within(name, key))
        if not (key in source.models and any(name_within(name, each) for each in inner))
    }
    if not weights:
        raise NotFoundError(f"{source.name} has no tensors under {key!r}")
    return weights


def _config_class(model_class: Any, settings: dict[str, Any]) -> Any:
    import transformers

    # torchao's names functions to call, and others make transformers fetch kernels.
    if any(isinstance(each, dict) and each.get("quantization_config") for each in walk(settings)):
        raise InvalidError(
            "the snapshot's config.json has a quantization_config, which can name code to run: if "
            "you trust it, restore that file, and give it as `config`"
        )
    if issubclass(model_class, transformers.PreTrainedModel):
        return model_class.config_class
    if settings.get("model_type") not in transformers.CONFIG_MAPPING:
        raise InvalidError(
            f"transformers has no model of type {settings.get('model_type')!r}: give its class"
        )
    return transformers.CONFIG_MAPPING[settings["model_type"]]


def _with_config(
    model_class: Any, settings: dict[str, Any], options: dict[str, Any]
) -> dict[str, Any]:
    """Returns `options` with a config, which takes those that override it, such as `num_labels`."""
    for_loader = {
        name: value
        for name, value in options.items()
        if name in ("dtype", "torch_dtype", "quantization_config")
    }
    others = {name: value for name, value in options.items() if name not in for_loader}
    config, unused = _config_class(model_class, settings).from_dict(
        settings, return_unused_kwargs=True, **others
    )
    return {"config": config, **unused, **for_loader}


def _concrete_class(model_class: Any, config: Any) -> Any:
    """`config` may be the path of its file or folder."""
    import transformers

    if issubclass(model_class, transformers.PreTrainedModel):
        return model_class
    if not isinstance(config, transformers.PretrainedConfig):
        config = transformers.AutoConfig.from_pretrained(config, trust_remote_code=False)
    if type(config) not in model_class._model_mapping:
        raise MismatchError(f"{model_class.__name__} has no model of type {config.model_type!r}")
    return model_class._model_mapping[type(config)]


def from_pretrained(
    model_class: Any,
    store: Store | Location,
    lineage: str,
    generation: int | None = None,
    *,
    device: torch.device | str | int = "cpu",
    key: str | None = None,
    **options: Any,
) -> Any:
    """Returns a model of transformers, from any snapshot that load() reads. `model_class` may be an
    auto class. The model is built on the meta device, and takes tensors that were decrypted on
    `device`. `key` is the model's path in a state that has several.

    `options` go to the class's own from_pretrained(). Give `config` if the snapshot has none, or if
    its model is quantized."""
    import transformers

    def read(source: Source) -> tuple[str, dict[str, Any], dict[str, Any]]:
        chosen = _choose_key(source) if key is None else dotted([key])
        files = source.models.get(chosen, {}).get("files", {})
        if "adapter_config.json" in files:
            raise InvalidError(f"{source.name} has a PEFT model: build that, and use load_into()")
        settings = {
            name: json.loads(text, object_hook=_decode_object) for name, text in files.items()
        }
        made = dict(options)
        if "config" not in options:
            if "config.json" not in settings:
                raise NotFoundError(
                    f"{source.name} has no config.json for its model: give `config`"
                )
            made = _with_config(model_class, settings["config.json"], options)
        if generating := settings.get("generation_config.json"):
            made = {"generation_config": transformers.GenerationConfig.from_dict(generating)} | made
        return source.name, source.read(_weights_under(source, chosen), device), made

    name, weights, made = read_from(store, lineage, generation, read)
    options = ({} if device == "cpu" else {"device_map": device}) | made
    model_class = _concrete_class(model_class, options["config"])
    wants_report = options.pop("output_loading_info", False)
    model, report = model_class.from_pretrained(
        None, state_dict=weights, output_loading_info=True, **options
    )
    if set(report["missing_keys"]) >= dict(model.named_parameters()).keys():
        raise MismatchError(f"{name} has none of the weights of a {model_class.__name__}")
    return (model, report) if wants_report else model
