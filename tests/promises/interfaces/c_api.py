"""What a C program that was built against the headers counts on, as the compiler sees it."""

import re
import subprocess
import tempfile
from pathlib import Path

from pycparser import CParser, c_ast, c_generator

ROOT = Path(__file__).parents[3]
STANDARD_TYPES = ["bool", "size_t", *(f"{u}int{n}_t" for u in ("", "u") for n in (8, 16, 32, 64))]
NOT_CONSTANTS = {"FLASHSTORE_API", "FLASHSTORE_CHECKED", "FLASHSTORE_VERSION"}


def output_of(*command, source=None):
    return subprocess.run(
        command, input=source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def without_names(node):
    if isinstance(node, c_ast.TypeDecl):
        node.declname = None
    for child in node:
        without_names(child)
    return node


def spell(kind):
    name = c_ast.Typename(None, [], None, without_names(kind))
    return c_generator.CGenerator().visit(name).replace("struct ", "")


def parse(include, scratch):
    """The declarations that flashstore.h reaches, and the names of its constants."""
    for name in ("stdbool.h", "stddef.h", "stdint.h"):
        (scratch / name).touch()
    command = ["cc", "-E", "-P", "-nostdinc", f"-I{scratch}", f"-I{include}", "-D__attribute__(x)="]
    command.append(include / "flashstore/flashstore.h")
    preamble = "".join(f"typedef int {name};" for name in STANDARD_TYPES)
    declarations = CParser().parse(preamble + output_of(*command)).ext[len(STANDARD_TYPES) :]
    macros = re.findall(r"^#define (FLASHSTORE_\w+) \S", output_of(*command, "-dM"), re.M)
    return declarations, sorted(set(macros) - NOT_CONSTANTS)


def evaluate(expressions, include, scratch):
    lines = "".join(f'printf("%jd\\n", (intmax_t)({each}));\n' for each in expressions)
    source = f'#include <stdio.h>\n#include "libflashstore/arguments.h"\nint main() {{{lines}}}'
    output_of("cc", f"-I{include}", f"-I{ROOT}", "-o", scratch / "probe", "-xc", "-", source=source)
    return dict(zip(expressions, map(int, output_of(scratch / "probe").split()), strict=True))


def definition(node):
    """The struct or enum whose body the declaration has, or None."""
    inner = node.type.type if isinstance(node.type, c_ast.TypeDecl) else node.type
    return inner if getattr(inner, "decls", None) or getattr(inner, "values", None) else None


def struct_facts(struct, value, headers):
    """Padding is a fact: old programs leave anything in it, so no later field may lie there."""
    name, fields = struct.name, [field.name for field in struct.decls]
    size = value(f"sizeof({name})")
    starts = [value(f"offsetof({name}, {field})") for field in fields]
    for field, start, following in zip(struct.decls, starts, [*starts[1:], size], strict=True):
        end = start + value(f"sizeof((({name} *)0)->{field.name})")
        kind = re.sub(r"\[.+\]", f"[{end - start} bytes]", spell(field.type))
        yield f"{start} {field.name} {kind}"
        if end < following:
            yield f"{end} padding to {following}"
    comment = re.search(rf"(/\*(?:(?!\*/).)*\*/\n)?(typedef )?struct {name} {{", headers, re.S)[0]
    if fields[0] == "struct_size":
        if f"ENDS_AT({name}," in (ROOT / "libflashstore/arguments.h").read_text():
            yield f"zero means {value(f'FIRST_SIZE(({name} *)0)')}"
    elif "Frozen" in comment:
        yield f"frozen at {size}"
    else:
        assert "The library's" in comment, f"{name} does not say whether it can grow"


def declared_facts(declarations, macros, value, headers):
    facts = {"constants": [f"{name} {value(name)}" for name in macros]}
    for node in declarations:
        body = definition(node)
        if isinstance(body, c_ast.Enum):
            facts[body.name] = [f"{item.name} {value(item.name)}" for item in body.values]
        elif body:
            facts[body.name] = list(struct_facts(body, value, headers))
        elif isinstance(node.type, c_ast.FuncDecl):
            facts[node.name] = [spell(node.type)]
        elif node.name:
            facts.setdefault(node.name, ["a handle"])
    return facts


def describe(build, include=ROOT / "include"):
    files = sorted(include.rglob("*.h"))
    headers = "".join(file.read_text() for file in files)
    with tempfile.TemporaryDirectory() as folder:
        parsed, asked = parse(include, Path(folder)), []
        # The first pass only learns what to ask the compiler.
        declared_facts(*parsed, lambda expression: asked.append(expression) or 0, headers)
        facts = declared_facts(*parsed, evaluate(asked, include, Path(folder)).get, headers)
    library = build / "lib/libflashstore.so"
    symbols = output_of("nm", "--dynamic", "--defined-only", "--with-symbol-versions", library)
    for name, version in re.findall(r" (flashstore_\w+)@@?(\S+)", symbols):
        facts.setdefault(name, []).append(version)
    facts["headers"] = [str(file.relative_to(include / "flashstore")) for file in files]
    facts["soname"] = re.findall(r"\(SONAME\).*\[(.*)\]", output_of("readelf", "-d", library))
    return facts
