"""Usage: baseline.py BUILD NAME...

Renews the baselines of these names. An interface is described as subjects, each with a list of
facts, such that an addition only adds facts, and every other change loses one.
"""

import importlib
import sys
from pathlib import Path

import python_api

FOLDER = Path(__file__).parents[1] / "baselines"


def describe(name, build):
    sys.path.insert(0, str(build / "python"))
    if name == "python":
        return python_api.describe(python_api.PLAIN_MODULES) | python_api.engine_settings()
    if name == "pytorch":
        return python_api.describe(python_api.TORCH_MODULES)
    return importlib.import_module(name).describe(build)


def broken_promises(name, facts):
    """What the baseline has, and `facts` no longer."""
    broken = []
    for line in (FOLDER / f"{name}.txt").read_text().splitlines():
        subject, _, promised = line.partition(":")
        if subject not in facts:
            broken.append(f"{subject} is gone")
            continue
        lost = [fact for fact in promised.strip().split("; ") if fact not in ("", *facts[subject])]
        broken += [f"{subject}: {fact}" for fact in lost]
    return broken


def renew(name, build):
    facts, file = describe(name, build), FOLDER / f"{name}.txt"
    for promise in broken_promises(name, facts) if file.exists() else ():
        print(f"{file.name} drops a promise: {promise}")
    lines = (f"{subject}: {'; '.join(facts[subject])}".rstrip() for subject in sorted(facts))
    file.write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    for each in sys.argv[2:]:
        renew(each, Path(sys.argv[1]).resolve())
