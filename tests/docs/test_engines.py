"""The settings in the engines' pages are those that the plug-ins read. No engine is needed."""

import dataclasses
import importlib
import json
import shlex

import pytest
from pages import BUILD, PAGES, blocks, manifest


@pytest.fixture
def settings_of(monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "python")
    return lambda engine: importlib.import_module(f"flashstore.{engine}._settings").Settings


def json_after(option, page):
    words = shlex.split("".join(block.text for block in blocks("sh", page)), comments=True)
    return json.loads(words[words.index(option) + 1])


@pytest.mark.parametrize("page", ["README.md", "docs/vllm.md"])
def test_vllm_s_connector_takes_the_example(page, settings_of):
    given = json_after("--kv-transfer-config", page)["kv_connector_extra_config"]
    assert settings_of("vllm").parse(given).writes_tier


def test_vllm_s_connector_takes_the_serving_pod_s_settings(settings_of):
    (container,) = manifest("Pod")["spec"]["containers"]
    options = dict(word.split("=", 1) for word in container["command"] if word.startswith("--"))
    given = json.loads(options["--kv-transfer-config"])["kv_connector_extra_config"]
    assert settings_of("vllm").parse(given).writes_tier
    assert json.loads(options["--model-loader-extra-config"]) == {"store": given["store"]}


def test_sglang_s_tier_takes_the_example(settings_of):
    given = json_after("--hicache-storage-backend-extra-config", "docs/sglang.md")
    assert settings_of("sglang").of(given).tier_bytes > 0


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_the_page_has_every_setting(engine, settings_of):
    names = [field.name for field in dataclasses.fields(settings_of(engine))]
    assert [name for name in names if f"`{name}`" not in PAGES[f"docs/{engine}.md"]] == []
