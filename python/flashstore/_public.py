"""What a package's `__all__` names is public, and lasts. The modules that define it are neither."""

import sys


def publish(package: str) -> None:
    """Makes tracebacks and pickles call the package's classes by their public names."""
    module = sys.modules[package]
    for name in module.__all__:
        if isinstance(kind := getattr(module, name), type):
            kind.__module__ = package
