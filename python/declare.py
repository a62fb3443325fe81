"""Usage: declare.py OUTPUT SONAME HEADER...

Writes the public headers' constants, structs and functions as ctypes declarations, so that the
package cannot drift from them. It reads only the plain C that those headers are written in.
"""

import re
import sys
from pathlib import Path

SCALARS = {
    "bool": "c_bool",
    "char": "c_char",
    "double": "c_double",
    "int": "c_int",
    "size_t": "c_size_t",
    **{
        f"{sign}int{bits}_t": f"c_{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
    },
}

DECLARATION = re.compile(
    r"typedef (?P<kind>enum|struct) \w+ \{(?P<body>[^}]*)\} (?P<tag>\w+);"
    r"|(?P<lead>typedef|FLASHSTORE_API|FLASHSTORE_CHECKED) (?P<head>[\w *]+)\((?P<list>[^()]*)\)"
)


class Translator:
    def __init__(self) -> None:
        self.values = dict(SCALARS)  # C's types, with their ctypes
        self.callbacks: set[str] = set()
        self.lines = ["# Written by declare.py.", "from ctypes import *", "FUNCTIONS = {}"]

    def type_of(self, declaration: str) -> str:
        """The ctype of a field, a parameter or a function's result, such as `const char *name`."""
        if length := re.search(r"\[(.+)\]", declaration):
            return f"{self.type_of(declaration[: length.start()])} * ({length[1]})"
        base: str = re.findall(r"\b(?!const\b|struct\b)\w+", declaration)[0]
        stars = declaration.count("*")
        if stars == 0:
            return "None" if base == "void" else self.values[base]
        if base in self.callbacks:
            return base
        if base == "char":  # c_char_p would lose the address of a string that must be freed
            pointer = "c_char_p" if "const" in declaration else "c_void_p"
        else:
            pointer = f"POINTER({self.values[base]})" if base in self.values else "c_void_p"
        return "POINTER(" * (stars - 1) + pointer + ")" * (stars - 1)

    def signature(self, head: str, parameters: str) -> str:
        types = [self.type_of(each) for each in parameters.split(",") if each.strip() != "void"]
        return ", ".join([self.type_of(head), *types]) + ","

    def field(self, declaration: str) -> str:
        if function := re.fullmatch(r"(.+)\(\*(\w+)\)\((.*)\)", declaration):
            return f"({function[2]!r}, CFUNCTYPE({self.signature(function[1], function[3])}))"
        name = re.findall(r"\w+", declaration.partition("[")[0])[-1]
        return f"({name!r}, {self.type_of(declaration)})"

    def add(self, found: re.Match[str]) -> None:
        if found["kind"] == "enum":
            self.values[found["tag"]] = "c_int"
            self.lines += [each.strip() for each in found["body"].split(",")]
        elif found["kind"] == "struct":
            fields = [self.field(each.strip()) for each in found["body"].split(";")[:-1]]
            self.values[found["tag"]] = found["tag"]
            self.lines.append(f"class {found['tag']}(Structure): _fields_ = [{', '.join(fields)}]")
        elif "..." not in found["list"]:
            name = re.findall(r"\w+", found["head"])[-1]
            signature = self.signature(found["head"], found["list"])
            if found["lead"] == "typedef":
                self.callbacks.add(name)
                self.lines.append(f"{name} = CFUNCTYPE({signature})")
            else:
                checked = found["lead"] == "FLASHSTORE_CHECKED"
                self.lines.append(f"FUNCTIONS[{name!r}] = {checked}, {signature}")


def in_include_order(header: Path, texts: dict[Path, str]) -> None:
    text = re.sub(r"/\*.*?\*/", "", header.read_text(encoding="utf-8"), flags=re.DOTALL)
    text = text.partition("#ifndef FLASHSTORE_NO_WRAPPERS")[0]
    for name in re.findall(r"#include <flashstore/(\w+\.h)>", text):
        if header.with_name(name) not in texts:
            in_include_order(header.with_name(name), texts)
    texts.setdefault(header, text)


def main() -> None:
    texts: dict[Path, str] = {}
    for header in sys.argv[3:]:
        in_include_order(Path(header), texts)
    translator = Translator()
    translator.lines.append(f"SONAME = {sys.argv[2]!r}")
    for text in texts.values():
        for name, value in re.findall(r"^#define (\w+) ([\d(][\d< )]*)$", text, re.MULTILINE):
            translator.lines.append(f"{name} = {value}")
        code = " ".join(re.sub(r"^#.*", "", text, flags=re.MULTILINE).split())
        for found in DECLARATION.finditer(code):
            translator.add(found)
    Path(sys.argv[1]).write_text("\n".join(translator.lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
