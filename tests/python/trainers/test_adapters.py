"""What `flashstore export` makes of a PEFT model, against PEFT's own files."""

import sys

import peft
import pytest
import torch
import torch.distributed.checkpoint as dcp
import transformers
from helpers import run
from jobs import tiny_model
from safetensors.torch import load_file
from torch.distributed.fsdp import fully_shard

import flashstore.torch
from flashstore.torch.distributed import Writer

EMBEDDINGS = "base_model.model.model.embed_tokens.weight"


def exported():
    run(sys.executable, "-m", "flashstore", "export", "store", "run", "out")
    return load_file("out/adapter_model.safetensors")


def assert_is_pefts_file(tensors):
    torch.testing.assert_close(tensors, load_file("peft/adapter_model.safetensors"), rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:Setting `save_embedding_layers`")
@pytest.mark.parametrize("tokens", [64, 70])
def test_an_adapter_has_the_embeddings_if_they_were_resized(store, tokens):
    base = tiny_model()
    base.config.tie_word_embeddings = False
    type(base)(base.config).save_pretrained("base")
    base = transformers.AutoModelForCausalLM.from_pretrained("base")
    base.resize_token_embeddings(tokens, mean_resizing=False)
    model = peft.get_peft_model(base, peft.LoraConfig(r=2, target_modules=["q_proj"]))
    model.save_pretrained("peft")
    flashstore.torch.save(model, store, "run")
    assert_is_pefts_file(tensors := exported())
    assert (EMBEDDINGS in tensors) == (tokens == 70)


def test_an_adapter_has_the_embeddings_if_its_base_cannot_be_found(store):
    base = tiny_model()
    base.name_or_path = "./absent"
    model = peft.get_peft_model(base, peft.LoraConfig(r=2, target_modules=["q_proj"]))
    flashstore.torch.save(model, store, "run")
    assert torch.equal(exported()[EMBEDDINGS], base.get_input_embeddings().weight)


def test_an_adapter_that_fsdp_has_sharded_is_exported(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    model = tiny_model(lora=True)
    model.save_pretrained("peft")
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        fully_shard(model, mesh=torch.distributed.init_device_mesh("cpu", (1,)))
        dcp.save({"model": model.state_dict()}, storage_writer=Writer("store", "run", model=model))
    finally:
        torch.distributed.destroy_process_group()
    assert_is_pefts_file(exported())
