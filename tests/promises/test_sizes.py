"""The headers supply the size of every struct, in C and in C++."""

import shutil
import subprocess
from pathlib import Path

import c_api
import pytest
from conftest import BUILD
from pycparser import c_ast

INCLUDE = c_api.ROOT / "include"
STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wcast-qual", "-Wconversion", "-Werror"]
LANGUAGES = {
    "c": ["cc", "-xc", "-std=c17", "-pedantic"],
    "c++": ["c++", "-xc++", "-std=c++11", "-pedantic", "-Wold-style-cast"],
}
LINK = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lflashstore"]
HEADER = "#include <flashstore/flashstore.h>\n"

# These read only the table's `close`.
NEED_NO_SIZE = {"flashstore_storage_close", "flashstore_authority_close"}


def build(command, source, *more):
    subprocess.run([*command, "-", "-xnone", *more], input=source, text=True, check=True)


def run_program():
    return subprocess.run(["./a.out"], capture_output=True, text=True, check=False)


def pointee(spelling):
    return spelling.removeprefix("const ").removesuffix(" *")


def sized_structs(declarations):
    """Each struct that has a struct_size, with its fields that point to another such."""
    bodies = filter(None, map(c_api.definition, declarations))
    structs = [body for body in bodies if isinstance(body, c_ast.Struct)]
    fields = {
        struct.name: {field.name: pointee(c_api.spell(field.type)) for field in struct.decls}
        for struct in structs
        if struct.decls[0].name == "struct_size"
    }
    return {
        name: {field: kind for field, kind in each.items() if kind in fields}
        for name, each in fields.items()
    }


def stub_and_caller(name, result, parameters, structs):
    """A stand-in for the library's function that checks every size, and a call through a pointer
    that states none."""
    checks, objects, arguments = [], [], []

    def point(path, kind, variable):
        objects.append(f"static {kind} {variable};")
        checks.append(f'if ({path}->struct_size != sizeof({kind})) puts("{name}: {path}");')
        for field, inner in structs[kind].items():
            point(f"{path}->{field}", inner, f"{variable}_{field}")
            objects.append(f"{variable}.{field} = &{variable}_{field};")

    for at, spelling in enumerate(parameters):
        if pointee(spelling) in structs:
            point(f"p{at}", pointee(spelling), f"v{at}")
            arguments.append(f"&v{at}")
        else:
            objects.append(f"static {spelling} v{at};")
            arguments.append(f"v{at}")
    listed = ", ".join(f"{spelling} p{at}" for at, spelling in enumerate(parameters))
    stub = f"{result} {name}({listed}) {{ {' '.join(checks)} return 1; }}\n"
    objects.append(f"{result} (*call)({listed}) = &{name};")
    return stub, f"{{ {' '.join(objects)} calls += call({', '.join(arguments)}) == 1; }}\n"


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_call_states_every_size(language):
    declarations, _ = c_api.parse()
    structs, pairs = sized_structs(declarations), []
    for node in declarations:
        if isinstance(node, c_ast.Decl) and isinstance(node.type, c_ast.FuncDecl):
            typed = [each for each in node.type.args if hasattr(each, "type")]
            parameters = [c_api.spell(each.type) for each in typed]
            if node.name not in NEED_NO_SIZE and any(pointee(p) in structs for p in parameters):
                result = c_api.spell(node.type.type)
                pairs.append(stub_and_caller(node.name, result, parameters, structs))
    assert len(pairs) > 50
    stubs, callers = map("".join, zip(*pairs, strict=True))
    inside = ["cc", "-xc", "-c", "-DFLASHSTORE_NO_WRAPPERS", f"-I{INCLUDE}"]
    build(inside, f"#include <stdio.h>\n{HEADER}{stubs}", "-o", "stubs.o")
    main = f"int options, storage;\n{HEADER}"  # names that the wrappers use too
    main += f"int main(void) {{ int calls = 0; {callers} return calls != {len(pairs)}; }}\n"
    build([*LANGUAGES[language], *STRICT, f"-I{INCLUDE}"], main, "stubs.o")
    ran = run_program()
    assert (ran.returncode, ran.stdout) == (0, "")


def test_a_field_that_the_library_lacks_is_refused_and_not_ignored():
    """A simulation of later headers."""
    header = Path(shutil.copytree(INCLUDE, "include"), "flashstore/upkeep.h")
    end = "} flashstore_retention;"
    header.write_text(header.read_text().replace(end, f"uint64_t later; {end}"))
    main = """#include <stdio.h>
    int main(void) {
        flashstore *store;
        flashstore_lineage *lineage;
        if (flashstore_open("memory://", &(flashstore_options){.threads = 1, .mode = 0}, &store) ||
            flashstore_lineage_open(store, "model", &lineage))
            return 1;
        static const flashstore_retention known = {.keep_last = 1}, later = {.later = 1};
        puts(flashstore_status_name(flashstore_lineage_retain(lineage, &known)));
        puts(flashstore_status_name(flashstore_lineage_retain(lineage, &later)));
        const flashstore_copy_options within = {.retention = &later};
        flashstore *target;
        if (flashstore_open("memory://", NULL, &target))
            return 1;
        puts(flashstore_status_name(flashstore_copy(store, target, "model", 1, &within, NULL)));
    }"""
    build([*LANGUAGES["c"], "-Iinclude"], HEADER + main, *LINK)
    assert run_program().stdout.split() == ["ok", "unsupported", "unsupported"]


def test_a_program_that_was_linked_with_release_0_1_does_not_start():
    """Even where the old soname leads to this library, as after an installation over the old."""
    Path("old.map").write_text("FLASHSTORE_0.1 { global: *; };")
    old = ["-shared", "-Wl,-soname,libflashstore.so.0,--version-script=old.map", "-o", "old.so"]
    build(["cc", "-xc"], "int flashstore_version(void) { return 0; }", *old)
    main = "int flashstore_version(void); int main(void) { flashstore_version(); }"
    build(["cc", "-xc"], main, "old.so", "-Wl,-rpath,$ORIGIN")
    Path("libflashstore.so.0").symlink_to(BUILD / "lib/libflashstore.so")
    ran = run_program()
    assert ran.returncode != 0 and "FLASHSTORE_0.1' not found" in ran.stderr
