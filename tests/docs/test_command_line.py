"""docs/cli.md and the installed man page agree with the program's own help."""

import json
import re

import pytest
from pages import BUILD, PAGES, relocate, run

PROGRAM = BUILD / "bin/flashstore"


def options_in(text):
    return set(re.findall(r"--[a-z][a-z-]+", text))


@pytest.fixture(scope="module")
def commands():
    listed = json.loads(run(PROGRAM, "help", "--json"))["commands"]
    return [each | {"help": run(PROGRAM, "help", *each["name"].split())} for each in listed]


@pytest.fixture(scope="module")
def man_page(prefix):
    return (prefix / "share/man/man1/flashstore.1").read_text().replace("\\-", "-")


def test_the_page_has_every_command_and_no_other(commands):
    section = PAGES["docs/cli.md"].partition("## Commands")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `([a-z]+(?: [a-z]+)?)", section, re.M)
    assert set(rows) == {command["name"] for command in commands} | {"help"}


def test_the_page_has_every_option_and_no_other(commands):
    all_help = "\n".join(command["help"] for command in commands)
    assert options_in(PAGES["docs/cli.md"]) == options_in(all_help)


def test_the_man_page_has_each_command_with_its_options(commands, man_page):
    common = options_in(man_page.partition(".SH OPTIONS")[2].partition(".SH")[0])
    assert common == options_in(run(PROGRAM, "help"))
    for command in commands:
        heading = f'.SS "flashstore {command["name"]} {command["operands"]}"\n'
        section = man_page.split(heading)[1].partition("\n.S")[0]
        assert section.startswith(command["description"])
        items = options_in(" ".join(re.findall(r"^\.TP\n\\fB(.*)", section, re.M)))
        assert items | common == set(re.findall(r"^  (--\S+)", command["help"], re.M))


def test_the_man_page_s_examples_run(man_page, home, installed):
    (home / "models/qwen").mkdir(parents=True)
    examples = man_page.partition(".EX\n")[2].partition(".EE")[0].replace("\\(ti", "~")
    run("sh", "-euc", relocate(examples, home))
    assert (home / "tmp/out/qwen").is_dir()
