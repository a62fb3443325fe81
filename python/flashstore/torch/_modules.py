"""What a module's structure says about its state dict: who loads each key, and under what name."""

import copy
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import nn
from torch.nn.modules.batchnorm import _NormBase

from flashstore.torch._values import metadata_of

# What torch.compile, activation checkpointing, FSDP and DDP call the module that they wrap.
WRAPPED = {"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module", "module"}


def dotted(path: Iterable[object]) -> str:
    """A path as the name that a module's state dict would have for it, without the wrappers that
    have names of their own. `flashstore export` makes the same names."""
    words = ".".join(map(str, path)).replace("/", ".").split(".")
    return ".".join(word for word in words if word and (word == "module" or word not in WRAPPED))


def _unwrapped(names: Collection[Any]) -> dict[Any, Any]:
    """Each name without its wrappers. A wrapper holds nothing but the module that it wraps."""
    paths = {name: name.split(".") for name in names if isinstance(name, str) and name}
    children = defaultdict(set)
    for path in paths.values():
        for depth, child in enumerate(path):
            children[tuple(path[:depth])].add(child)
    return {name: name for name in names} | {
        name: ".".join(
            child
            for depth, child in enumerate(path)
            if child not in WRAPPED or len(children[tuple(path[:depth])]) > 1
        )
        for name, path in paths.items()
    }


def _renamed_metadata(saved: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A module and its wrappers are paired with the saved ones from the inside out."""
    nests = defaultdict(list)
    for path, bare in _unwrapped(saved).items():
        nests[bare].append(saved[path])
    paths = reversed(_unwrapped(own).items())
    return {**saved, **{path: nests[bare].pop() for path, bare in paths if nests[bare]}}


def named_as(own: Mapping[Any, Any], saved: dict[Any, Any]) -> dict[Any, Any]:
    """A saved state dict, with the keys that it would have under the wrappers of `own`."""
    renamed, common = saved, len(own.keys() & saved.keys())
    if common < min(len(own), len(saved)) or not common:
        own_names, saved_names = _unwrapped(own), _unwrapped(saved)
        by_bare = {bare: name for name, bare in own_names.items()}
        # A key that only the snapshot has may be one that a load hook renames.
        outermost = {name.removesuffix(bare) for name, bare in own_names.items() if name != bare}
        prefix = min(outermost, key=len) if len(outermost) == 1 else ""
        prefix = prefix if all(str(name).startswith(prefix) for name in own) else ""
        names = {
            name: by_bare.get(bare, f"{prefix}{bare}" if prefix else bare)
            for name, bare in saved_names.items()
        }
        is_one_to_one = max(Counter(names.values()).values(), default=1) == 1
        if is_one_to_one and len(own.keys() & names.values()) >= common + bool(common):
            renamed = copy.copy(saved)
            renamed.clear()
            renamed.update({names[name]: value for name, value in saved.items()})
    versions, own_versions = metadata_of(saved), metadata_of(own)
    if versions and own_versions and versions.keys() != own_versions.keys():
        renamed = copy.copy(renamed)
        vars(renamed)["_metadata"] = _renamed_metadata(versions, own_versions)
    return renamed


def tied_names(owners: Collection[object]) -> list[tuple[str, str]]:
    """Within each outermost module, the first name of a tied tensor with each of its others."""
    modules = [each for each in owners if isinstance(each, nn.Module)]
    inner = {id(child) for each in modules for child in each.children()}
    pairs = []
    for root in (each for each in modules if id(each) not in inner):
        firsts: dict[int, str] = {}
        for named in (root.named_parameters, root.named_buffers):
            for name, tensor in named(remove_duplicate=False):
                if (first := firsts.setdefault(id(tensor), name)) != name:
                    pairs.append((first, name))
    return pairs


def _overrides(module: nn.Module, method: str, *usual: type) -> bool:
    found = vars(module).get(method) or getattr(type(module), method)
    return all(found is not getattr(each, method) for each in (nn.Module, *usual))


@dataclass
class CustomLoading:
    """Where a module's loading does more than copy each tensor to its parameter or buffer."""

    runs_code: bool = False
    loading: list[str] = field(default_factory=list)  # the prefixes of keys that its code loads
    migrating: list[str] = field(default_factory=list)  # those that were saved in another version


def custom_loading_of(root: nn.Module, own: object, saved: object) -> CustomLoading:
    custom, versions, saved_versions = CustomLoading(), metadata_of(own) or {}, metadata_of(saved)
    if _overrides(root, "load_state_dict"):
        custom.loading.append("")
    for path, module in root.named_modules(remove_duplicate=False):
        prefix = f"{path}." if path else ""
        is_of_other_version = (saved_versions or {}).get(path) != versions.get(path)
        if module._load_state_dict_pre_hooks or _overrides(
            module, "_load_from_state_dict", _NormBase
        ):
            custom.loading.append(prefix)
            if is_of_other_version and saved_versions:
                custom.migrating.append(prefix)
        elif is_of_other_version and isinstance(module, _NormBase):
            custom.loading.append(f"{prefix}num_batches_tracked")
        if _overrides(module, "get_extra_state") or _overrides(module, "set_extra_state"):
            custom.loading.append(f"{prefix}_extra_state")
        # With these, the state dict may hold copies, which only load_state_dict() writes back.
        custom.runs_code |= bool(
            module._load_state_dict_post_hooks
            or module._state_dict_hooks
            or _overrides(module, "state_dict")
            or _overrides(module, "_save_to_state_dict")
        )
    custom.runs_code |= bool(custom.loading)
    return custom
