"""What a Python program counts on: the names in a module's `__all__`, and how they are called."""

import dataclasses
import enum
import functools
import importlib
import inspect
import types
import typing

PLAIN_MODULES = ("flashstore", "flashstore.kv")
TORCH_MODULES = ("flashstore.torch", "flashstore.torch.distributed")
ENGINES = ("flashstore.sglang", "flashstore.vllm")
TRAINERS = ("flashstore.torch.lightning", "flashstore.torch.transformers")
PROTOCOLS = {"__enter__", "__exit__", "__len__", "__getitem__"}


def spell(hint):
    """The same in every version of Python, and wherever a class is defined."""
    origin, parts = typing.get_origin(hint), list(map(spell, typing.get_args(hint)))
    if origin in (typing.Union, types.UnionType):
        return " | ".join(parts)
    name = getattr(hint, "__name__", str(hint)).replace("NoneType", "None")
    return f"{name}[{', '.join(parts)}]" if parts else name


def call_facts(function):
    signature = inspect.signature(function)
    parameters = [each for each in signature.parameters.values() if each.name != "self"]
    required = []
    for position, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield str(each).partition(":")[0]
            continue
        place = "" if each.kind == each.KEYWORD_ONLY else f"{position} "
        yield place + each.name + ("" if each.default is each.empty else f"={each.default!r}")
        if each.default is each.empty:
            required.append(each.name)
        if typing.get_origin(each.annotation) is typing.Literal:
            yield from (f"{each.name} takes {word}" for word in typing.get_args(each.annotation))
    yield f"needs {len(required)}"
    if signature.return_annotation is not None:
        yield f"gives {spell(signature.return_annotation)}"


def is_ours(kind):
    return kind.__module__.startswith("flashstore")


def is_made_by_users(kind):
    """Not results, whose fields are all keyword-only, nor handles that come "From" a call."""
    if dataclasses.is_dataclass(kind):
        return not all(field.kw_only for field in dataclasses.fields(kind))
    own = inspect.isfunction(kind.__init__) and is_ours(kind.__init__)
    return own and not kind.__doc__.startswith("From ")


def class_facts(title, kind):
    if issubclass(kind, enum.Enum):
        return {title: [member.name for member in kind]}
    facts = {title: []}
    if issubclass(kind, Exception):
        bases = kind.__mro__[1 : kind.__mro__.index(Exception) + 1]
        return {title: [f"status {kind.status}", *(f"is {base.__name__}" for base in bases)]}
    if is_made_by_users(kind):
        facts[f"{title}()"] = list(call_facts(kind.__init__))
    hints = {}
    for base in filter(is_ours, reversed(kind.__mro__)):
        hints |= inspect.get_annotations(base)
    inherited = {name for base in kind.__mro__ if not is_ours(base) for name in vars(base)}
    for name in sorted({*hints, *dir(kind)} - inherited):
        if name.startswith("_") and name not in PROTOCOLS:
            continue
        member = inspect.getattr_static(kind, name, None)
        if name in hints:
            facts[title].append(f"{name} {spell(hints[name])}")
        elif isinstance(member, (property, functools.cached_property)):
            getter = getattr(member, "fget", None) or member.func
            facts[title].append(f"{name} {spell(inspect.signature(getter).return_annotation)}")
        elif name not in PROTOCOLS and isinstance(member, (types.FunctionType, staticmethod)):
            facts[f"{title}.{name}()"] = list(call_facts(getattr(kind, name)))
        else:
            facts[title].append(name)
    return facts


def describe(modules):
    facts = {}
    for module in map(importlib.import_module, modules):
        for name in module.__all__:
            title = f"{module.__name__}.{name}".removeprefix("flashstore.")
            if isinstance(thing := getattr(module, name), type):
                facts |= class_facts(title, thing)
            else:
                facts[f"{title}()"] = list(call_facts(thing))
    return facts


def engine_settings():
    kinds = {name: importlib.import_module(f"{name}._settings").Settings for name in ENGINES}
    return {
        f"settings of {name}": [field.name for field in dataclasses.fields(kind)]
        for name, kind in kinds.items()
    }
