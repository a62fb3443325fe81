"""The fragments of C and CUDA compile against the headers. test_shell.py runs whole programs."""

import re
import shutil
from pathlib import Path

import pytest
from pages import ROOT, blocks, run

HERE = Path(__file__).parent
# Fragments leave out their error checks, and may define what only their readers call.
WARNINGS = ["-Wall", "-Wconversion", "-Werror", "-Wno-unused-result", "-Wno-unused-function"]


def as_file(block):
    """A block that defines a function stands as it is; statements go into one."""
    text = f'#line {block.line} "{block.page}"\n{block.text}'
    return (
        text if re.search(r"^{$", text, re.M) else f"void line_{block.line}(void)\n{{\n{text}}}\n"
    )


@pytest.mark.parametrize("block", blocks("c"), ids=str)
def test_c_compiles(block, home):
    (home / "llama.h").write_text("struct llama_context; struct llama_model;")
    context = ["-include", HERE / "context.h", "-include", ROOT / "examples/llama/sequence.h"]
    flags = ["-std=c17", *WARNINGS, "-I.", f"-I{ROOT}/include", "-fsyntax-only"]
    run("cc", *flags, *([] if block.is_program else context), "-xc", "-", input=as_file(block))


@pytest.mark.parametrize("page", sorted({block.page for block in blocks("cuda")}))
def test_cuda_compiles(page, home):
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not nvcc:
        pytest.skip("there is no nvcc")
    (home / "page.cu").write_text("".join(map(as_file, blocks("cuda", page))))
    run(nvcc, "-ptx", f"-I{ROOT}/include", "-include", HERE / "context.h", "page.cu")
