"""What the shared library shows and needs, and which part of the source may include which."""

import re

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
    "cli": [],
    "bench": [],
    "examples": [],
    "python": [],
}

# Each part of libflashstore may include itself and those after it.
LAYERS = ["copy", "checkpoint", "kv", "upkeep", "check", "keys", "dirty", "store", "pipeline"]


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
