"""What this build and this machine can do."""

from dataclasses import dataclass
from enum import IntEnum

from flashstore._convert import record, struct
from flashstore._library import c


class ConfidentialMode(IntEnum):
    """By the driver's own word. This is no attestation."""

    UNKNOWN = c.CONFIDENTIAL_UNKNOWN
    OFF = c.CONFIDENTIAL_OFF
    ON = c.CONFIDENTIAL_ON
    DEBUG = c.CONFIDENTIAL_DEBUG


@dataclass(frozen=True, kw_only=True)
class GpuInfo:
    name: str
    memory_bytes: int
    compute_capability: int
    multiprocessors: int
    driver_cuda_version: int


@dataclass(frozen=True, kw_only=True)
class SystemInfo:
    storage_backends: tuple[str, ...]
    authority_backends: tuple[str, ...]
    host_hash: str
    threads: int
    cuda_built: bool
    gpus: tuple[GpuInfo, ...]
    gpu_problem: str
    confidential_mode: ConfidentialMode
    confidential_problem: str
    io_uring_problem: str
    default_authority: str
    authority_problem: str


def _describe_gpu(number: int) -> GpuInfo:
    info = struct(c.gpu_info)
    c.describe_gpu(number, info)
    return record(GpuInfo, info)


def describe_system() -> SystemInfo:
    """Starts the CUDA driver, if there is one."""
    info = struct(c.system_info)
    c.describe_system(info)
    return record(
        SystemInfo,
        info,
        storage_backends=tuple(info.storage_backends.decode().split()),
        authority_backends=tuple(info.authority_backends.decode().split()),
        gpus=tuple(map(_describe_gpu, range(info.gpu_count))),
    )
