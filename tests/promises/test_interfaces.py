"""The C API, the Python package and the command line keep all that their baselines promise."""

import dataclasses
import shutil
from pathlib import Path

import c_api
import command_line
import pytest
import python_api
from baseline import broken_promises, describe
from conftest import BUILD

import flashstore


@pytest.mark.parametrize("name", ["c_api", "command_line", "python"])
def test_no_promise_is_broken(name):
    assert broken_promises(name, describe(name, BUILD)) == []


def test_no_python_module_is_public_by_accident():
    source = c_api.ROOT / "python"
    files = (file.relative_to(source).with_suffix("") for file in source.glob("*/**/*.py"))
    modules = {".".join(file.parts).removesuffix(".__init__") for file in files}
    assert {name for name in modules if "._" not in name} == {
        *python_api.PLAIN_MODULES,
        *python_api.TORCH_MODULES,
        *python_api.ENGINES,
        *python_api.TRAINERS,
    }


def broken_by_editing(*edits):
    include = Path(shutil.copytree(c_api.ROOT / "include", "include")).resolve()
    for header, old, new in edits:
        file = include / "flashstore" / header
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))
    return broken_promises("c_api", c_api.describe(BUILD, include))


def test_changes_to_the_headers_that_source_cannot_tell_pass():
    broken = broken_by_editing(
        ("upkeep.h", "} flashstore_gc_options;", "bool later; } flashstore_gc_options;"),
        ("mark.h", "} flashstore_range;", "int later; } flashstore_range;"),
        ("store.h", "} flashstore_mode;", ", FLASHSTORE_LATER = 99 } flashstore_mode;"),
        ("store.h", "FLASHSTORE_CREATE_NEW = 3", "FLASHSTORE_CREATE_NEW = 40"),
        ("system.h", "char name[256]", "char name[512]"),
        ("mark.h", "typedef", "#define FLASHSTORE_MOST 1\nvoid flashstore_later(void);\ntypedef"),
        ("store.h", "flashstore_close(flashstore *store)", "flashstore_close(flashstore *handle)"),
    )
    assert broken == []


def test_each_kind_of_change_that_breaks_source_fails():
    broken = broken_by_editing(
        ("store.h", "FLASHSTORE_CREATE_NEW", "FLASHSTORE_CREATE"),
        ("lineage.h", "MAX_RANKS", "MOST_RANKS"),
        ("upkeep.h", "uint64_t keep_seconds;", "int64_t keep_seconds;"),
        ("mark.h", "uint64_t size;", "int later; uint64_t size;"),
        ("kv.h", "int timeout_ms", "double timeout_ms"),
        ("key.h", "flashstore_key_free(", "flashstore_key_wipe("),
        ("status.h", "uint64_t total_bytes", "uint32_t total_bytes"),
    )
    assert broken == [
        "constants: FLASHSTORE_MAX_RANKS",
        "flashstore_key_free is gone",
        "flashstore_kv_flush: flashstore_status (flashstore_kv *, int)",
        "flashstore_mode: FLASHSTORE_CREATE_NEW",
        "flashstore_progress_fn: bool (void *, uint64_t, uint64_t)",
        "flashstore_range: 1 size uint64_t",
        "flashstore_retention: 2 keep_seconds uint64_t",
    ]


def test_changes_to_the_package_fail_and_additions_pass(monkeypatch):
    def optional_more(self, name: str, later: int = 0, *, more: bool = False) -> None: ...
    def required_more(self, name: str, *, more: bool) -> bytes: ...
    def renamed(self, line: str) -> int: ...
    def other_default(
        self, name: str, *, rank: int = 1, rank_count: int = 1
    ) -> flashstore.Lineage: ...

    monkeypatch.setattr(flashstore.Lineage, "remove", optional_more)
    monkeypatch.setattr(flashstore.Lineage, "get_blob", required_more)
    monkeypatch.setattr(flashstore.Store, "latest_generation", renamed)
    monkeypatch.setattr(flashstore.Store, "lineage", other_default)
    monkeypatch.delattr(flashstore.Store, "rotate_key")
    fields = [("objects", int), ("later", int)]
    usage = dataclasses.make_dataclass("Usage", fields, kw_only=True)
    usage.__module__ = "flashstore"
    monkeypatch.setattr(flashstore, "Usage", usage)
    assert broken_promises("python", describe("python", BUILD)) == [
        "Lineage.get_blob(): needs 1",
        "Store.latest_generation(): 0 lineage",
        "Store.lineage(): rank=0",
        "Store.rotate_key() is gone",
        "Usage: bytes int",
    ]


def test_changes_to_the_command_line_fail_and_additions_pass():
    def edited(*arguments):
        text = command_line.help_of(*arguments).replace("--now ", "--now WHEN")
        text = text.replace("  --json ", "  --later  more\n  --json ")
        return text.replace("\n  scrub ", "\n").replace("stat STORE", "stat STORE MORE")

    assert broken_promises("command_line", command_line.describe(BUILD, edited)) == [
        "gc: --now",
        "scrub is gone",
        "stat: needs 1",
    ]
