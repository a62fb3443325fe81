"""Checks an engine's release by what it offers, since a hook that it has renamed would simply never
be called."""

import importlib
import re
from collections.abc import Iterator, Mapping

from flashstore._errors import UnsupportedError

Needs = Mapping[str, str]
"""Maps "module" or "module:class", within the engine's package, to the names that it must have."""


def _lacking(package: str, needs: Needs) -> Iterator[str]:
    for place, names in needs.items():
        module, _, kind = place.partition(":")
        try:
            owner = importlib.import_module(f"{package}.{module}")
            owner = getattr(owner, kind) if kind else owner
        except (ImportError, AttributeError):
            yield f"{package}.{module}.{kind}".rstrip(".")
            continue
        fields = getattr(owner, "__dataclass_fields__", ())
        absent = (name for name in names.split() if not (hasattr(owner, name) or name in fields))
        yield from (f"{kind or module}.{name}" for name in absent)


def require_release(engine: str, oldest: tuple[int, int], needs: Needs) -> None:
    """`engine` in lower case is the name of its package, and of its page in the manual."""
    package, first = engine.lower(), ".".join(map(str, oldest))
    version = importlib.import_module(package).__version__
    # A build from source may have no number, or setuptools' 0.1.dev.
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < oldest and "dev" not in version:
        raise UnsupportedError(f"flashstore needs {engine} {first} or later, and this is {version}")
    if lacking := list(_lacking(package, needs)):
        raise UnsupportedError(
            f"flashstore needs {', '.join(lacking)}, which {engine} {version} lacks: install a "
            f"newer flashstore, or a release of {engine} that docs/{package}.md lists as tested"
        )
