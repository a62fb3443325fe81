"""Shell blocks that call flashstore or the compiler are run, with folders for S3 and Vault.

The others install, test or start an engine, and are only parsed. But the tests of Vault run the
blocks that set it up, test_engines.py reads the engines' settings, and test_tutorial.py follows the
tutorial.
"""

import re

import pytest
from pages import PAGES, ROOT, TUTORIAL, blocks, relocate, run

RUNNABLE = [
    block
    for block in blocks("sh")
    if block.page != TUTORIAL and re.search("^(flashstore|cc) ", block.text, re.M)
]


def make_files(home):
    for name in ("models/qwen/weights", "shard0", "shard1"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(name)
    (home / "examples").symlink_to(ROOT / "examples")


def make_store(script, home):
    """Unless the script creates the first store that it names, that has two generations."""
    command = re.search(r"^(?:mv|flashstore (?:key )?(\w+)) +(\S+)", script, re.M)
    if not command or command[1] == "init":
        return
    store, owner = command[2], []
    if command[1] in ("import", "takeover"):
        owner = ["--authority", home / "owner"]
    run("flashstore", "init", store, *owner)
    for _ in range(2):
        run("flashstore", "save", store, "model", "models/qwen", *owner)
    if owner:
        run("flashstore", "key", "export", store, "store.key", *owner)


def program_before(block):
    programs = [each for each in blocks("c", block.page) if each.is_program]
    return [each for each in programs if each.line < block.line][-1]


@pytest.mark.parametrize("block", RUNNABLE, ids=str)
def test_runs(block, home, installed):
    script = relocate(block.text, home)
    make_files(home)
    make_store(script, home)
    promised = []
    if "cc example.c" in script:
        (home / "example.c").write_text(relocate(program_before(block).text, home))
        promised = program_before(block).promised_output
    # -e alone lets a command fail if it stands before &&.
    script = "vault() { :; }\nkubectl() { :; }\n" + script.replace(" && ", "\n")
    output = run("sh", "-euc", script).splitlines()
    assert [line for line in promised + block.promised_output if line not in output] == []


def test_every_whole_program_is_run():
    ran = {program_before(block) for block in RUNNABLE if "cc example.c" in block.text}
    assert ran == {block for block in blocks("c") if block.is_program}


def test_parses():
    for block in blocks("sh"):
        run("sh", "-n", input=block.text)


def test_scripts_that_the_pages_name_explain_themselves():
    for script in set(re.findall(r"\bscripts/[\w-]+\b(?![.-])", "\n".join(PAGES.values()))):
        assert run(ROOT / script, "--help").startswith(f"Usage: {script}")
