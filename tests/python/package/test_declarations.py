import ctypes
import importlib

from conftest import BUILD, ROOT
from helpers import run, run_python

import flashstore

declarations = importlib.import_module("flashstore._declarations")
OURS = {name: each for name, each in vars(declarations).items() if "flashstore_" in name.lower()}


def test_the_c_compiler_agrees_with_every_struct_and_constant():
    claims = [f"{name} == {value}" for name, value in OURS.items() if isinstance(value, int)]
    for name, kind in OURS.items():
        for field, _ in getattr(kind, "_fields_", ()):
            place = getattr(kind, field)
            claims.append(f"sizeof({name}) == {ctypes.sizeof(kind)}")
            claims.append(f"offsetof({name}, {field}) == {place.offset}")
            claims.append(f"sizeof((({name} *)0)->{field}) == {place.size}")
    assert len(claims) > 300
    source = "".join(f'#include "{header}"\n' for header in ROOT.glob("include/flashstore/*.h"))
    source += "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    run("cc", "-fsyntax-only", f"-I{ROOT}/include", "-xc", "-", input=source)


def test_every_function_but_those_for_plug_ins_is_declared():
    exported = run("nm", "--dynamic", "--defined-only", BUILD / "lib/libflashstore.so").split()
    names = {word.partition("@")[0] for word in exported if word.startswith("flashstore_")}
    plug_ins = "".join(header.read_text() for header in ROOT.glob("include/flashstore/sys/*.h"))
    assert [name for name in names - set(declarations.FUNCTIONS) if name not in plug_ins] == []


def test_every_status_has_its_own_exception():
    for status in range(1, declarations.FLASHSTORE_TIMED_OUT + 1):
        word = flashstore._library.c.status_name(status).decode()
        assert flashstore._errors.BY_STATUS[word].status == word


def test_importing_needs_neither_torch_nor_numpy():
    loaded = run_python("import sys, flashstore; print(*sys.modules)").split()
    assert "flashstore" in loaded and not {"torch", "numpy"} & set(loaded)
