"""Each message that the page on troubleshooting quotes is in a string of the product."""

import functools
import re

import pytest
from pages import PAGES, ROOT

FOLDERS = ["backends", "cli", "gpu", "libflashstore", "process", "python"]
FIRST_CELLS = re.findall(r"^\| (`.*?`) \|", PAGES["docs/troubleshooting.md"], re.M)
QUOTED = [message for cell in FIRST_CELLS for message in re.findall("`(.*?)`", cell)]


@functools.cache
def strings():
    """A line for each string, with its neighbouring literals joined."""
    files = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*")]
    code = "\n".join(path.read_text() for path in files if path.suffix in (".c", ".py"))
    joined = re.sub(r'"\s*(?:PRI\w+\s*)?\n\s*(?:PRI\w+\s*)?f?"|" PRI\w+ "', "", code)
    return "\n".join(re.findall(r'"(?:[^"\\\n]|\\.)*"', joined))


@pytest.mark.parametrize("message", QUOTED)
def test_the_product_says(message):
    pattern = r"[%{]\S*".join(map(re.escape, message.split("…")))
    assert re.search(pattern, strings())


def test_every_row_quotes_a_message():
    rows = re.findall(r"^\| (?!Message )", PAGES["docs/troubleshooting.md"], re.M)
    assert len(rows) == len(FIRST_CELLS) > 0
