"""The user's --hicache-storage-backend-extra-config."""

from collections.abc import Mapping
from dataclasses import dataclass

from flashstore._settings import count, parse, size, switch, text

_READERS = {
    **dict.fromkeys(("store", "authority", "tier_location", "tenant", "weights"), text),
    **dict.fromkeys(("tier_bytes", "gpu_buffer_bytes"), size),
    **dict.fromkeys(("tier_is_read_only", "require_confidential"), switch),
    **dict.fromkeys(("threads", "tier_timeout_ms"), count),
}
# SGLang's own, which it leaves in the dictionary.
_NOT_OURS = {"backend_name", "module_path", "class_name", "interface_v1", "file_storage_path"}


@dataclass(frozen=True)
class Settings:
    """docs/sglang.md explains each."""

    store: str | None = None
    authority: str | None = None
    tier_location: str | None = None
    tier_bytes: int | None = None
    tier_is_read_only: bool = False
    tier_timeout_ms: int | None = None
    tenant: str = ""
    weights: str = ""
    require_confidential: bool = False
    gpu_buffer_bytes: int | None = None
    threads: int | None = None

    @staticmethod
    def of(given: Mapping[str, object]) -> "Settings":
        ours = {name: value for name, value in given.items() if name not in _NOT_OURS}
        return Settings(**parse(ours, _READERS, "--hicache-storage-backend-extra-config"))
