"""The user's --hicache-storage-backend-extra-config."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from flashstore.errors import InvalidError

# SGLang's own, which it leaves in the dictionary.
_NOT_OURS = {"backend_name", "module_path", "class_name", "interface_v1", "file_storage_path"}


@dataclass(frozen=True)
class Settings:
    store: str | None = None
    authority: str | None = None
    tier_location: str | None = None
    tier_bytes: int | None = None
    tier_is_read_only: bool = False
    tenant: str = ""
    weights: str = ""
    require_confidential: bool = False
    gpu_buffer_bytes: int | None = None
    threads: int | None = None

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Settings":
        kinds: dict[str, Any] = {each.name: each.type for each in fields(Settings)}
        ours = {name: value for name, value in given.items() if name not in _NOT_OURS}
        for name, value in ours.items():
            if name not in kinds:
                raise InvalidError(f"flashstore has no setting {name!r}, only {', '.join(kinds)}")
            # JSON has no other way to write 500e9.
            if isinstance(value, float) and value.is_integer():
                ours[name] = value = int(value)
            if not isinstance(value, kinds[name]) or isinstance(value, bool) != (
                kinds[name] is bool
            ):
                raise InvalidError(f"flashstore's setting {name!r} cannot be {value!r}")
        return Settings(**ours)
