"""Reads the safetensors files that the command line saved, straight into tensors."""

import json
import posixpath
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from flashstore._errors import InvalidError
from flashstore._snapshot import Snapshot
from flashstore.torch._description import SavedTensor
from flashstore.torch._modules import dotted
from flashstore.torch._pretrained import Models
from flashstore.torch._regions import Tensors
from flashstore.torch._tensors import dtype_named, memory_of, wait_for_gpus

MAX_HEADER_BYTES = 100_000_000  # the format's own limit
READS_AT_ONCE = 8

_SETTINGS = "config.json", "generation_config.json"

_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


class SavedFolders:
    """`state` has the tensors by name or, if several folders have any, by folder and then name."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._places: dict[str, tuple[str, int]] = {}  # each tensor's file and offset
        files = defaultdict(list)
        for name in snapshot.regions:
            if name.lower().endswith(".safetensors"):
                files[posixpath.dirname(name)].append(name)
        states = {folder: self._read_folder(folder, names) for folder, names in files.items()}
        is_single = len(states) == 1
        self.state: dict[str, Any] = next(iter(states.values())) if is_single else states
        self.models: Models = {
            "" if is_single else dotted([folder]): {"files": self._read_settings(folder)}
            for folder in states
        }

    def _read_settings(self, folder: str) -> dict[str, str]:
        paths = {name: posixpath.join(folder, name) for name in _SETTINGS}
        return {
            name: self._snapshot.read(path).decode("utf-8-sig", errors="replace")
            for name, path in paths.items()
            if path in self._snapshot.regions
        }

    def _read_folder(self, folder: str, files: list[str]) -> dict[str, SavedTensor]:
        """An index names the model's own files, beside which other copies of it may lie."""
        tensors: dict[str, SavedTensor] = {}
        file = posixpath.join(folder, "model.safetensors.index.json")
        try:
            if file in self._snapshot.regions:
                listed = json.loads(self._snapshot.read(file))["weight_map"].values()
                files = sorted({posixpath.join(folder, each) for each in listed})
            for file in files:
                found = self._read_header(file)
                if twice := found.keys() & tensors.keys():
                    raise ValueError(f"another file of its folder has {min(twice)!r} too")
                tensors |= found
        except (AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InvalidError(f"cannot use {file!r} of {self._snapshot}: {error!r}") from error
        return tensors

    def _read_header(self, file: str) -> dict[str, SavedTensor]:
        length = int.from_bytes(self._snapshot.read(file, 0, 8), "little")
        data_bytes = self._snapshot.regions[file].size - 8 - length
        if length > MAX_HEADER_BYTES or data_bytes < 0:
            raise ValueError("it is no safetensors file, but maybe a pointer of Git LFS")
        header, tensors = json.loads(self._snapshot.read(file, 8, length)), {}
        for name in (each for each in header if each != "__metadata__"):
            fields, region = header[name], f"{file}//{name}"
            dtype, shape = dtype_named(_DTYPES[fields["dtype"]]), torch.Size(fields["shape"])
            start, end = fields["data_offsets"]
            if not 0 <= start <= start + shape.numel() * dtype.itemsize == end <= data_bytes:
                raise ValueError(f"the shape and the offsets of {name!r} do not fit")
            tensors[name] = SavedTensor(region, dtype, shape, None, torch.device("cpu"), False)
            self._places[region] = file, 8 + length + start
        return tensors

    def restore(self, tensors: Tensors) -> None:
        def read(region: str) -> None:
            file, offset = self._places[region]
            self._snapshot.read_into(file, memory_of(tensors[region]), offset)

        wait_for_gpus(tensors.values())
        with ThreadPoolExecutor(READS_AT_ONCE) as pool:
            list(pool.map(read, sorted(tensors, key=self._places.__getitem__)))
