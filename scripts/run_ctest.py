"""Runs one pass of scripts/test through ctest, and appends a line for each test case to a file."""

import argparse
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

Test = dict[str, Any]  # as `ctest --show-only=json-v1` describes it


def properties(test: Test) -> dict[str, Any]:
    return {each["name"]: each["value"] for each in test.get("properties", [])}


def labels(test: Test) -> list[str]:
    return list(properties(test).get("LABELS", []))


def engine_of(test: Test) -> str | None:
    return next((each.removeprefix("engine:") for each in labels(test) if "engine:" in each), None)


def select_tests(build: Path, gpu: bool, without_pytest: bool, engines: list[str]) -> list[Test]:
    listing = subprocess.check_output(["ctest", "--test-dir", build, "--show-only=json-v1"])
    tests = json.loads(listing)["tests"]
    if unbuilt := [test["name"] for test in tests if "command" not in test]:
        raise SystemExit(f"these tests are not built: {', '.join(unbuilt)}")
    return [
        test
        for test in tests
        if ("gpu" in labels(test)) == gpu
        and (engine_of(test) in engines if engines else not engine_of(test))
        and not (without_pytest and "pytest" in test["command"])
    ]


def cost(test: Test) -> float:
    """A rank for ctest, which starts the highest first, so that no long test ends a pass alone."""
    return 1 if "quick" in labels(test) else float(properties(test).get("TIMEOUT", 1))


def cmake_argument(value: object) -> str:
    return f"[==[{';'.join(value) if isinstance(value, list) else value}]==]"


def declare(test: Test, launcher: list[str]) -> str:
    """The test as ctest reads it: before 3.29, ctest has no way to put a launcher in front."""
    name = cmake_argument(test["name"])
    command = " ".join(map(cmake_argument, launcher + test["command"]))
    wanted = properties(test) | {"COST": cost(test)}
    settings = " ".join(f"{key} {cmake_argument(value)}" for key, value in wanted.items())
    return f"add_test({name} {command})\nset_tests_properties({name} PROPERTIES {settings})\n"


def run_tests(tests: list[Test], launcher: list[str], jobs: int) -> ElementTree.Element:
    with tempfile.TemporaryDirectory() as folder:
        declarations = "".join(declare(test, launcher) for test in tests)
        Path(folder, "CTestTestfile.cmake").write_text(declarations)
        report = Path(folder, "report.xml")
        options = ["--output-on-failure", "--test-output-size-passed", "1000000", f"-j{jobs}"]
        subprocess.run(["ctest", *options, "--output-junit", report], cwd=folder, check=False)
        return ElementTree.parse(report).getroot()


def outcomes(program: ElementTree.Element) -> Iterator[tuple[str, str]]:
    """Each case that cmocka or pytest reports inside one of ctest's tests; or else that test."""
    output = program.findtext("system-out") or ""
    skipped = program.find("skipped")
    if skipped is not None and skipped.get("message", "").startswith("SKIP_"):
        yield "skipped", output.strip().rpartition("\n")[2]
        return

    passed = len(re.findall(r"^\[ +OK \]", output, re.MULTILINE))
    passed += sum(map(int, re.findall(r"(\d+) passed\b.* in [\d.]+s", output)))
    skips = sorted(set(re.findall(r"^\[ +SKIPPED \] (\w+)$", output, re.MULTILINE)))
    for count, reason in re.findall(r"^SKIPPED \[(\d+)\] (.*)", output, re.MULTILINE):
        skips += [reason] * int(count)
    yield from [("passed", "")] * passed
    yield from (("skipped", reason) for reason in skips)
    if program.get("status") != "run":
        yield "failed", "see its output above"
    elif not passed and not skips:
        yield "passed", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("outcomes", type=Path)
    parser.add_argument("--name", required=True, help="of the pass")
    parser.add_argument("--gpu", action="store_true", help="the tests labelled gpu, not the others")
    parser.add_argument("--engines", nargs="+", default=[], help="the tests labelled engine:NAME")
    parser.add_argument("--label", help="only the tests that have it")
    parser.add_argument("--without-label", help="not the tests that have it")
    parser.add_argument("--without-pytest", action="store_true")
    parser.add_argument("--under", nargs=argparse.REMAINDER, default=[], help="a launcher")
    arguments = parser.parse_args()

    tests = select_tests(
        arguments.build, arguments.gpu, arguments.without_pytest, arguments.engines
    )
    if arguments.label:
        tests = [test for test in tests if arguments.label in labels(test)]
    tests = [test for test in tests if arguments.without_label not in labels(test)]
    if not tests:
        raise SystemExit(f"{arguments.build} has no tests for the pass {arguments.name}")
    # Tests that measure or exhaust the GPU's memory must have it to themselves. Of the others, many
    # wait for a server or a timeout, so there are more at once than cores.
    jobs = 1 if arguments.gpu or arguments.engines else len(os.sched_getaffinity(0)) * 3 // 2
    with arguments.outcomes.open("a") as lines:
        for program in run_tests(tests, arguments.under, jobs).iter("testcase"):
            for outcome, reason in outcomes(program):
                print(f"{outcome} {arguments.name}: {program.get('name')}: {reason}", file=lines)


if __name__ == "__main__":
    main()
