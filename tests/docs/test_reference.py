"""The API reference has all that the headers declare and say."""

import html
import re
import sys

import pytest
from pages import ROOT, run

sys.path.append(str(ROOT / "tests/promises"))

from interfaces import c_api


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    page = tmp_path_factory.mktemp("reference") / "reference.html"
    run(sys.executable, "-B", ROOT / "docs/reference.py", page, ROOT / "include")
    return page.read_text()


def words(text):
    return " ".join(re.findall(r"\w+", text))


def test_each_name_that_a_c_parser_finds_has_one_entry(reference):
    declarations, names = c_api.parse()
    for node in declarations:
        names += [node.name] if node.name else []
        if values := getattr(c_api.definition(node), "values", None):
            names += [each.name for each in values.enumerators]
    entries = re.findall(r'<span id="(\w+)">', reference)
    assert sorted(entries) == sorted(names)


def test_no_comment_is_lost(reference):
    text = words(html.unescape(re.sub(r"<[^>]*>", " ", reference)))
    for header in (ROOT / "include").rglob("*.h"):
        if header.name != "sizes.h":
            public = header.read_text().partition("#ifndef FLASHSTORE_NO_WRAPPERS")[0]
            comments = re.findall(r"/\*(.*?)\*/", public, re.S)
            lost = [each for each in comments if words(each) not in text]
            assert [each for each in lost if "for the headers alone" not in each] == []


def test_links_lead_somewhere(reference):
    links = set(re.findall(r'href="#([^"]+)"', reference))
    assert "flashstore_open" in links
    assert links <= set(re.findall(r' id="([^"]+)"', reference))
