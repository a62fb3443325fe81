"""What the shared library shows and needs, and which part of the source may use which."""

import graphlib
import re
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest
from programs import BUILD, HEADERS, ROOT, run

LIBRARY = BUILD / "lib/libflashstore.so"

# Each folder may include itself, the public headers, and these.
MAY_INCLUDE = {
    "include": [],
    "support": [],
    "format": ["support"],
    "gpu": ["support", "format"],
    "backends": ["support"],
    "libflashstore": ["support", "format", "gpu", "backends"],
    "process": [],
    "cli": ["process"],
    "bench": [],
    "examples": [],
    "python": [],
}

# Each part of libflashstore may include itself and those after it.
LAYERS = [
    "copy",
    "checkpoint",
    "kv",
    "upkeep",
    "check",
    "keys",
    "dirty",
    "store",
    "packs",
    "pipeline",
]


def declared_functions():
    names = set()
    for header in HEADERS:
        if header.name != "conformance.h":
            text = header.read_text().partition("#ifndef FLASHSTORE_NO_WRAPPERS")[0]
            code = re.sub(r"/\*.*?\*/|\btypedef [^;{]*;", "", text, flags=re.DOTALL)
            names.update(re.findall(r"\b(flashstore_\w+)\(", code))
    return names


def includes(folder):
    """Each source file under the folder, with each name that it includes."""
    for source in (ROOT / folder).rglob("*"):
        if source.suffix in (".c", ".h", ".cu", ".cuh"):
            for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source.read_text(), re.M):
                yield source, name


def project_file(source, name):
    for base in (source.parent, ROOT / source.relative_to(ROOT).parts[0], ROOT, ROOT / "include"):
        if (base / name).is_file():
            return (base / name).resolve()
    return None


@cache
def reached_headers():
    """Each source file of the product, with the project's files that it includes, however deep."""
    direct = {}
    for folder in MAY_INCLUDE:
        for source, name in includes(folder):
            direct.setdefault(source, set()).update(filter(None, [project_file(source, name)]))
    reached = {source: set(files) for source, files in direct.items()}
    for files in reached.values():
        while more := {next_file for file in files for next_file in direct.get(file, ())} - files:
            files |= more
    return reached


def includers_outside(folder, headers):
    """The files outside the folder that include one of these headers, however deep."""
    return sorted(
        f"{source.relative_to(ROOT)} includes {header.relative_to(ROOT)}"
        for source, reached in reached_headers().items()
        for header in reached.intersection(headers)
        if not source.is_relative_to(folder)
    )


@cache
def uses():
    """For the library and the command line: {file: {other file: its symbols that are used}}."""
    objects = (BUILD / "tests/programs/objects.txt").read_text().splitlines()
    definers, references = {}, []
    for line in run("nm", "--extern-only", "--portability", "-A", *objects).stdout.splitlines():
        path, _, entry = line.rpartition(": ")
        source = re.sub(r"CMakeFiles/[^/]+/|\.o$", "", str(Path(path).relative_to(BUILD)))
        symbol, kind = entry.split()[:2]
        if kind == "U":
            references.append((source, symbol))
        else:
            definers[symbol] = source
    found = {source: {} for source, _ in references}
    for source, symbol in references:
        if symbol in definers:
            found[source].setdefault(definers[symbol], []).append(symbol)
    assert "flashstore_open" in found["cli/commands/command.c"][definers["flashstore_open"]]
    return found


def circles(graph):
    """Yields circles that share no file, each as a line for each of its calls."""
    left = dict(graph)
    while True:
        try:
            graphlib.TopologicalSorter(left).prepare()
            return
        except graphlib.CycleError as error:
            files = error.args[1][::-1]
        yield "\n".join(f"{a} uses {graph[a][b][0]} of {b}" for a, b in pairwise(files))
        left.update(dict.fromkeys(files, ()))


def test_exports_exactly_the_public_functions_each_with_a_version():
    listing = run("nm", "--dynamic", "--defined-only", "--with-symbol-versions", LIBRARY).stdout
    symbols = [name for _, kind, name in map(str.split, listing.splitlines()) if kind != "A"]
    assert {symbol.partition("@")[0] for symbol in symbols} == declared_functions()
    assert [symbol for symbol in symbols if "@@FLASHSTORE" not in symbol] == []


def test_the_static_library_defines_no_other_name():
    listing = run("nm", "--extern-only", "--defined-only", LIBRARY.with_name("libflashstore.a"))
    names = {line.split()[2] for line in listing.stdout.splitlines() if len(line.split()) == 3}
    assert names == declared_functions()


def test_no_library_is_loaded_from_the_current_directory():
    for program in (LIBRARY, *(LIBRARY.parent.parent / "bin").iterdir()):
        for path in re.findall(r"PATH\).*\[(.*)\]", run("readelf", "--dynamic", program).stdout):
            assert all(entry.startswith(("/", "$ORIGIN")) for entry in path.split(":")), program


def test_loads_without_any_of_nvidias_libraries():
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", LIBRARY).stdout)
    assert "libc.so.6" in needed
    assert [name for name in needed if name.startswith(("libcuda", "libnv"))] == []


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_includes_point_one_way(folder):
    allowed = [ROOT / name for name in (folder, "include", *MAY_INCLUDE[folder])]
    found = [(source, project_file(source, name)) for source, name in includes(folder)]
    ours = [(source, file) for source, file in found if file]
    assert ours
    assert [pair for pair in ours if not any(map(pair[1].is_relative_to, allowed))] == []


def test_includes_point_one_way_within_the_library():
    assert set(LAYERS) == {
        part.name for part in (ROOT / "libflashstore").iterdir() if part.is_dir()
    }
    for number, layer in enumerate(LAYERS):
        above = tuple(f"libflashstore/{name}/" for name in LAYERS[:number])
        assert [
            pair for pair in includes(f"libflashstore/{layer}") if pair[1].startswith(above)
        ] == []


def test_storage_backends_do_not_see_the_authority():
    assert [pair for pair in includes("backends/storage") if "authority" in pair[1]] == []


@pytest.mark.parametrize("folder", ["include", "support", "format", "backends", "libflashstore"])
def test_only_the_gpu_part_includes_cuda(folder):
    assert [pair for pair in includes(folder) if re.match("cuda|nvml", pair[1])] == []


@pytest.mark.parametrize("backend", ["gpu/cuda", "gpu/host"])
def test_devices_are_reached_only_through_their_interface(backend):
    assert includers_outside(ROOT / "gpu", list((ROOT / backend).rglob("*"))) == []
    users = {
        source: symbols
        for source, used in uses().items()
        for other, symbols in used.items()
        if other.startswith(f"{backend}/")
    }
    assert "gpu/devices.c" in users
    assert {source: users[source] for source in users if not source.startswith("gpu/")} == {}


def test_an_internal_header_is_included_only_from_its_own_folder():
    headers = [file for folder in MAY_INCLUDE for file in (ROOT / folder).rglob("*internal.h")]
    assert [line for file in headers for line in includers_outside(file.parent, [file])] == []


def test_no_files_call_each_other_in_a_circle():
    found = list(circles(uses()))
    assert not found, "\n\n".join(found)
