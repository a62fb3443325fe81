"""Usage: reference.py OUTPUT INCLUDE_FOLDER

Writes the C API's reference as one page of HTML: the public headers' comments and declarations,
with an index, and with each name linked to its declaration.
"""

import html
import re
import sys
from pathlib import Path

STYLE = """
body { font: 16px/1.5 sans-serif; max-width: 58em; margin: 2em auto; padding: 0 1em }
h2 { border-bottom: 1px solid #999; margin-top: 2em }
pre { background: #8881; padding: .6em; overflow-x: auto }
a { text-decoration: none }
:target { background: #fc06 }
"""
COMMENT = r"/\*.*?\*/"
NAME = r"\b(?:flashstore|FLASHSTORE)_\w+"
# The guard, the includes, the linkage, and the wrappers that supply each struct_size.
PLUMBING = re.compile(
    r"^#ifndef FLASHSTORE_NO_WRAPPERS.*|^#ifdef __cplusplus.*?^#endif"
    r"|^#ifndef \w+_H\n#define \w+_H$|^#include [^\n]*|^#endif"
    r"|^/\* These two are for the headers alone.*?\n\n",
    re.M | re.S,
)
# A constant, a function, a type or an enumerator, where it is declared rather than used.
DECLARED = re.compile(
    rf"(?<=#define ){NAME}|{NAME}(?=\()|(?<=\}} ){NAME}|^typedef struct \w+ (\w+);"
    rf"|(?<=^    )FLASHSTORE_\w+(?= =|,|\s*$)",
    re.M,
)


def read(header: Path) -> list[str]:
    """Returns the header's paragraphs, each a comment, declarations, or a comment and those."""
    text = PLUMBING.sub("\n", header.read_text())
    # A blank line within a struct is followed by an indented one.
    return [each.strip() for each in re.split(r"\n\n+(?=\S)", text) if each.strip()]


def declared(paragraph: str) -> list[str]:
    code = re.sub(COMMENT, "", paragraph, flags=re.S)
    return [found[1] or found[0] for found in DECLARED.finditer(code)]


def linked(text: str, names: set[str]) -> str:
    def link(found: re.Match[str]) -> str:
        return f'<a href="#{found[0]}">{found[0]}</a>' if found[0] in names else found[0]

    return re.sub(NAME, link, html.escape(text, quote=False))


def prose(comment: str, names: set[str]) -> str:
    """Lists and indented examples keep their lines."""
    parts = linked(re.sub(r"^ \* ?", "", comment[3:-2], flags=re.M), names).split("\n\n")
    tags = ["pre" if re.search(r"^(- |  )", part, re.M) else "p" for part in parts]
    text = "".join(f"<{tag}>{part}</{tag}>\n" for tag, part in zip(tags, parts, strict=True))
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", text)


def entry(paragraph: str, names: set[str]) -> str:
    text = "".join(f'<span id="{name}"></span>' for name in declared(paragraph))
    # The comments that start a line become prose. Those of fields stay in their struct.
    for piece in re.split(f"^({COMMENT})$", paragraph, flags=re.M | re.S):
        if piece.startswith("/*"):
            text += prose(piece, names)
        elif code := piece.strip():
            text += f"<pre>{linked(code, names)}</pre>\n"
    return text


def page(include: Path) -> str:
    top = include / "flashstore/flashstore.h"
    others = sorted(set(top.parent.rglob("*.h")) - {top, top.with_name("sizes.h")})
    headers = {str(path.relative_to(include)): read(path) for path in [top, *others]}
    names = {name for header in headers.values() for each in header for name in declared(each)}
    title = "flashstore: the C API"
    lines = [f'<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8"><title>{title}</title>']
    lines += [f"<style>{STYLE}</style><h1>{title}</h1><ul>"]
    lines += [f'<li><a href="#{name}">{name}</a>' for name in [*headers, "Index"]] + ["</ul>"]
    for name, paragraphs in headers.items():
        lines += [f'<h2 id="{name}">{name}</h2>', *(entry(each, names) for each in paragraphs)]
    index = [f'<a href="#{name}">{name}</a>' for name in sorted(names, key=str.lower)]
    return "\n".join([*lines, '<h2 id="Index">Index</h2><pre>', *index, "</pre></html>\n"])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    Path(sys.argv[1]).write_text(page(Path(sys.argv[2])))
