from pathlib import Path

import pytest
import torch
from helpers import flip_a_bit_in_the_largest_file
from serving import ON_GPU
from small import BLOCK, engine, make_model, tokens
from vllm.model_executor.layers.linear import LinearBase, UnquantizedLinearMethod
from vllm.model_executor.layers.quantization import QuantizationConfig, register_quantization_config
from vllm.model_executor.model_loader.default_loader import DefaultModelLoader
from vllm.model_executor.model_loader.reload.layerwise import initialize_online_processing

import flashstore
import flashstore.torch

PROMPT = tokens(1, BLOCK + 1)


def loading(**settings):
    settings = {"store": "weights"} | settings
    return engine(load_format="flashstore", model_loader_extra_config=settings)


def start(model, **settings):
    with loading(**settings) as running:
        return running.cached_tokens(model, PROMPT)


def lineages():
    with flashstore.Store("weights") as store:
        return [each.lineage for each in store.snapshots()]


def test_new_files_are_loaded_and_old_ones_are_restored():
    first = make_model()
    assert [start(first), start(first)] == [0, BLOCK]
    assert len(lineages()) == 1
    assert start(make_model(seed=2)) == 0
    assert len(lineages()) == 2

    Path("model/model.safetensors").unlink()
    with pytest.raises(flashstore.InvalidError, match='name it, with "weights"'):
        start(first)


def test_a_snapshot_that_does_not_fit_stops_the_start():
    model = make_model()
    start(model)
    (lineage,) = lineages()
    state = flashstore.torch.load("weights", lineage)
    tensors = state["weights"]
    tensors["surplus"] = tensors.pop("model.norm.weight")
    tensors["lm_head.weight"] = tensors["lm_head.weight"][1:]
    tensors["model.embed_tokens.weight"] = tensors["model.embed_tokens.weight"].half()
    flashstore.torch.save(state, "weights", lineage)
    with pytest.raises(flashstore.MismatchError) as refusal:
        start(model)
    for name in ("surplus", "model.norm.weight", "lm_head.weight", "model.embed_tokens.weight"):
        assert f"'weights/{name}'" in str(refusal.value)


def test_a_damaged_snapshot_is_replaced_from_the_files():
    model = make_model()
    start(model, weights="first")
    flip_a_bit_in_the_largest_file("weights")
    assert start(model, weights="first") == BLOCK
    Path("model/model.safetensors").unlink()
    assert start(model, weights="first") == BLOCK


@register_quantization_config("rounded")
class Rounding(QuantizationConfig):
    """vLLM's own ways to quantize while loading need a GPU or AMX. This one goes through the same
    steps of vLLM's: a layer is on the meta device until all of its tensors have come."""

    class Method(UnquantizedLinearMethod):
        uses_meta_device = True

        def create_weights(self, layer, *arguments, **options):
            with torch.device("meta"):
                super().create_weights(layer, *arguments, **options)
            initialize_online_processing(layer)

        def process_weights_after_loading(self, layer):
            if layer.weight.dtype != torch.int8:
                layer.weight = torch.nn.Parameter((layer.weight * 64).round().char(), False)

        def apply(self, layer, x, bias=None):
            return x @ (layer.weight.T / 64)

    def get_quant_method(self, layer, prefix):
        return self.Method() if isinstance(layer, LinearBase) else None

    get_name = classmethod(lambda _: "rounded")
    get_supported_act_dtypes = classmethod(lambda _: [torch.float32])
    get_min_capability = classmethod(lambda _: 0)
    get_config_filenames = staticmethod(list)
    from_config = classmethod(lambda kind, _: kind())


@pytest.mark.parametrize("quantization", ["rounded", "fp8"] if ON_GPU else ["rounded"])
def test_a_model_that_is_quantized_as_it_loads_is_restored(quantization):
    options = {"quantization": quantization} | (
        {"dtype": "bfloat16"} if quantization == "fp8" else {}
    )

    def answer(**loader):
        with engine(None, **options, **loader) as running:
            steps = running.ask(PROMPT).outputs[0].logprobs
            return [(token, each.logprob) for step in steps for token, each in step.items()]

    ours = {"store": "weights", "weights": "first"}
    ours = {"load_format": "flashstore", "model_loader_extra_config": ours}
    make_model()
    expected = answer()
    assert answer(**ours) == expected
    flip_a_bit_in_the_largest_file("weights")
    assert answer(**ours) == expected
    Path("model/model.safetensors").unlink()
    assert answer(**ours) == expected


def test_a_store_that_is_out_of_reach_stops_no_start():
    Path("weights").touch()
    assert start(make_model()) == 0


def test_what_a_model_notes_as_it_loads_is_restored_or_refused(monkeypatch):
    create, load = DefaultModelLoader.create_model, DefaultModelLoader.load_weights

    def create_more(loader, **arguments):
        model = create(loader, **arguments)
        model.model.scratch = torch.full([start_number], start_number)
        model.model.derived = torch.zeros(1)
        return model

    def load_more(loader, model, config):
        load(loader, model, config)
        model.model.has_own_head = True
        model.model.derived += start_number
        if start_number == 3:
            model.model.late = torch.ones(1)

    def notes(model):
        return model.model.has_own_head, model.model.derived.item(), model.model.scratch[0].item()

    make_model()
    monkeypatch.setattr(DefaultModelLoader, "create_model", create_more)
    monkeypatch.setattr(DefaultModelLoader, "load_weights", load_more)
    for start_number in (1, 2):
        with loading() as running:
            assert running.llm.apply_model(notes) == [(True, 1, start_number)]

    start_number = 3
    with pytest.raises(flashstore.UnsupportedError, match=r"makes tensors: model\.late"):
        start(None, weights="second")
