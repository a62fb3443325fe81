"""What the source of a C program counts on in the headers, as a parser sees them."""

import re
import subprocess
import tempfile
from pathlib import Path

from pycparser import CParser, c_ast, c_generator

ROOT = Path(__file__).parents[3]
STANDARD_TYPES = ["bool", "size_t", *(f"{u}int{n}_t" for u in ("", "u") for n in (8, 16, 32, 64))]
FOR_THE_HEADERS = {"FLASHSTORE_API", "FLASHSTORE_CHECKED", "FLASHSTORE_NO_WRAPPERS"}


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def without_names(node):
    if isinstance(node, c_ast.TypeDecl):
        node.declname = None
    for child in node:
        without_names(child)
    return node


def spell(kind):
    name = c_ast.Typename(None, [], None, without_names(kind))
    return re.sub(r"struct |(?<=\[)[^]]+", "", c_generator.CGenerator().visit(name))


def parse(include=ROOT / "include"):
    """The declarations that flashstore.h reaches, and the names of its constants."""
    with tempfile.TemporaryDirectory() as empty:
        for name in ("stdbool.h", "stddef.h", "stdint.h"):
            Path(empty, name).touch()
        command = ["cc", "-E", "-P", "-nostdinc", f"-I{empty}", f"-I{include}"]
        command += ["-D__attribute__(x)=", "-DFLASHSTORE_NO_WRAPPERS"]
        command.append(include / "flashstore/flashstore.h")
        code, macros = output_of(*command), output_of(*command, "-dM")
    preamble = "".join(f"typedef int {name};" for name in STANDARD_TYPES)
    declarations = CParser().parse(preamble + code).ext[len(STANDARD_TYPES) :]
    constants = set(re.findall(r"^#define (FLASHSTORE_\w+) \S", macros, re.M))
    return declarations, sorted(constants - FOR_THE_HEADERS)


def definition(node):
    """The struct or enum whose body the declaration has, or None."""
    inner = node.type.type if isinstance(node.type, c_ast.TypeDecl) else node.type
    return inner if getattr(inner, "decls", None) or getattr(inner, "values", None) else None


def describe(build, include=ROOT / "include"):
    """A field's position is a fact, since an initializer need not name its fields."""
    declarations, constants = parse(include)
    facts = {"constants": constants}
    for node in declarations:
        body = definition(node)
        if isinstance(body, c_ast.Enum):
            facts[body.name] = [item.name for item in body.values]
        elif body:
            fields = enumerate(body.decls)
            facts[body.name] = [f"{at} {field.name} {spell(field.type)}" for at, field in fields]
        elif isinstance(node.type, c_ast.FuncDecl):
            facts[node.name] = [spell(node.type)]
        elif node.name:
            facts.setdefault(node.name, ["a handle"])
    folder = include / "flashstore"
    headers = (str(file.relative_to(folder)) for file in sorted(folder.rglob("*.h")))
    facts["headers"] = [name for name in headers if name != "sizes.h"]
    return facts
