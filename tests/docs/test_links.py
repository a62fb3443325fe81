"""What the pages point to, and what they name, is there."""

import functools
import re

import pytest
from pages import BLOCKS, FENCED, PAGES, ROOT

SOURCE_FOLDERS = "backends bench cli cmake examples format gpu include libflashstore python scripts"
SOURCE_FOLDERS = [*SOURCE_FOLDERS.split(), "support", "tests"]
SOURCE_SUFFIXES = {".c", ".h", ".cu", ".py", ".txt", ".cmake", ".in", ".sh"}


def links(page):
    prose = re.sub(r"`[^`\n]*`", "code", FENCED.sub("", PAGES[page]))
    return [link for link in re.findall(r"\]\(([^)]*)\)", prose) if not link.startswith("https://")]


def anchors(path):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", path.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = (ROOT / page).parent / name if name else ROOT / page
    return target.exists() and (not anchor or anchor in anchors(target))


@functools.cache
def sources():
    files = [path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*")]
    files = [path for path in files if path.suffix in SOURCE_SUFFIXES and path.is_file()]
    return "\n".join(path.read_text() for path in [ROOT / "CMakeLists.txt", *files])


@pytest.mark.parametrize("page", PAGES)
def test_links_and_their_anchors_lead_somewhere(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {"README.md"} <= set(links("README.md"))


def test_pages_that_the_source_names_exist():
    assert set(re.findall(r"\bdocs/[\w-]+\.md\b", sources())) <= set(PAGES)


@pytest.mark.parametrize("page", PAGES)
def test_files_that_a_page_names_exist(page):
    paths = re.findall(rf"(?:^|[` ])((?:{'|'.join(SOURCE_FOLDERS)})/[\w./-]*)", PAGES[page], re.M)
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_functions_constants_and_variables_are_in_the_source():
    name = re.compile(r"\b(?:flashstore|FLASHSTORE)_\w*[^\W_]\b(?!\*)")
    known = set(name.findall(sources()))
    unknown = {page: set(name.findall(text)) - known for page, text in PAGES.items()}
    assert {page: names for page, names in unknown.items() if names} == {}


def test_all_code_is_in_a_language_that_is_tested():
    """All but blocks with no language, which are diagrams, formulas and output; ini, which is a
    profile of AWS's; and the Dockerfile, which nothing here can build."""
    languages = {"c", "cuda", "python", "sh", "yaml", "dockerfile", "ini", ""}
    assert {block.language for block in BLOCKS} <= languages
