"""An installation, moved after it was made, as its users meet it."""

import platform
import shutil

import pytest
from programs import BUILD, HEADERS, ROOT, run


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    # Naming the component spares install_manifest.txt, which is root's after a `sudo` install.
    run("cmake", "--install", BUILD, "--component", "Unspecified", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libflashstore.a")).parent


@pytest.fixture(scope="module")
def consumer(prefix, tmp_path_factory):
    source = tmp_path_factory.mktemp("consumer")
    shutil.copytree(ROOT / "tests/programs/consumer", source, dirs_exist_ok=True)
    shutil.copy(ROOT / "examples/host.c", source)
    run("cmake", "-G", "Ninja", "-S", source, "-B", source / "build", f"-Dflashstore_ROOT={prefix}")
    run("cmake", "--build", source / "build")
    return source / "build"


def check_example(program, linking, prefix, folder):
    loaded = run("ldd", program).stdout
    assert (str(prefix) in loaded) == ("libflashstore" in loaded) == (linking == "shared")
    done = run(program, folder / "store", env={"FLASHSTORE_AUTHORITY": folder / "authority"})
    assert "stored 65536 of" in done.stdout
    assert "generation 1 came back intact" in done.stdout


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_pkg_config_builds_the_example(linking, prefix, libraries, tmp_path):
    query = ["pkg-config", "--cflags", "--libs", "flashstore"]
    settings = {"PKG_CONFIG_PATH": libraries / "pkgconfig"}
    if linking == "shared":
        flags = [*run(*query, env=settings).stdout.split(), f"-Wl,-rpath,{libraries}"]
    else:
        flags = run(*query, "--static", env=settings).stdout.split()
        flags[flags.index("-lflashstore")] = "-l:libflashstore.a"
    shutil.copy(ROOT / "examples/host.c", tmp_path)
    run("cc", "host.c", *flags, "-o", "host", cwd=tmp_path)
    check_example(tmp_path / "host", linking, prefix, tmp_path)


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_find_package_builds_the_example(linking, prefix, consumer, tmp_path):
    check_example(consumer / linking, linking, prefix, tmp_path)


def test_find_package_gives_the_conformance_suite(consumer):
    run(consumer / "conforms")


def test_only_the_static_library_needs_its_dependencies(prefix, tmp_path):
    project = "cmake_minimum_required(VERSION 3.25)\nproject(user C)\n"
    hidden = ["-DCMAKE_DISABLE_FIND_PACKAGE_OpenSSL=ON", f"-Dflashstore_ROOT={prefix}"]
    configure = ["cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build", *hidden]
    (tmp_path / "CMakeLists.txt").write_text(project + "find_package(flashstore REQUIRED)")
    run(*configure)
    (tmp_path / "CMakeLists.txt").write_text(project + "find_package(flashstore REQUIRED static)")
    assert "needs OpenSSL::Crypto" in run(*configure, status=1).stderr


def test_the_command_line_finds_the_installed_library(prefix):
    assert str(prefix) in run("ldd", prefix / "bin/flashstore").stdout
    assert "restore" in run(prefix / "bin/flashstore", "--help").stdout


def test_run_finds_the_installed_helper_and_library_also_past_a_space(prefix, tmp_path):
    moved = shutil.copytree(prefix, tmp_path / "with a space", symlinks=True)
    command = ["run", tmp_path / "store", "job", "--", "cat", "/proc/self/maps"]
    maps = run(moved / "bin/flashstore", "--authority", tmp_path / "keys", *command).stdout
    assert (str(moved) in maps) == (platform.machine() == "x86_64")


@pytest.mark.parametrize("language", [("cc", "c", "c17"), ("c++", "c++", "c++11")], ids=str)
@pytest.mark.parametrize("header", HEADERS, ids=lambda header: header.name)
def test_each_header_compiles_alone(header, language, prefix):
    compiler, name, standard = language
    strict = ["-Wall", "-Wextra", "-Wconversion", "-Wpedantic", "-Werror", f"-std={standard}"]
    source = f"#include <{header.relative_to(ROOT / 'include')}>\n"
    run(compiler, *strict, f"-I{prefix}/include", "-fsyntax-only", "-x", name, "-", input=source)
