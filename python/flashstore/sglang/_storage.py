"""HiCache's storage backend."""

from typing import Any, NoReturn

import torch
from sglang.srt.mem_cache.hicache_storage import HiCacheStorage

from flashstore._errors import InvalidError, UnsupportedError
from flashstore._store import Store
from flashstore.sglang._host_pool import SealedHostPool
from flashstore.sglang._pages import Pages
from flashstore.sglang._settings import Settings


class SealedStorage(HiCacheStorage):
    def __init__(self, config: Any, _: object) -> None:
        self._config, self._settings = config, Settings.of(config.extra_config)
        if not self._settings.store and not self._settings.tier_location:
            raise InvalidError("flashstore's tier needs the setting 'store' or 'tier_location'")
        if not self._settings.tier_bytes and not self._settings.tier_is_read_only:
            raise InvalidError("flashstore's tier needs 'tier_bytes' or 'tier_is_read_only'")
        # Without a store each rank has a key of its own.
        self.requires_rank_local_backup = not self._settings.store
        self._is_writer = not self._settings.tier_is_read_only and (
            config.is_storage_writer or self.requires_rank_local_backup
        )

    def register_mem_pool_host(self, pool: Any) -> None:
        if not isinstance(pool, SealedHostPool):
            raise InvalidError(
                f"{type(pool).__name__} holds plaintext: add --radix-cache-backend flashstore"
            )
        settings = self._settings
        pool.identity.attach(pool, self._config, settings)
        self.pages = Pages(
            pool.slots,
            lambda: pool.identity.namespace,
            self._open_store,
            settings.tier_timeout_ms,
            tier_location=settings.tier_location,
            tier_bytes=settings.tier_bytes,
            tier_is_read_only=not self._is_writer,
        )

    def _open_store(self) -> Store | None:
        settings = self._settings
        mode: Any = "read_only" if settings.tier_is_read_only else "open_or_create"
        return Store(settings.store, mode, authority=settings.authority) if settings.store else None

    def batch_exists(self, keys: list[str], extra_info: Any = None) -> int:
        return self.pages.count(keys)

    def exists(self, key: str) -> bool:
        return self.batch_exists([key]) == 1

    def batch_get_v1(
        self, keys: list[str], host_indices: torch.Tensor, extra_info: Any = None
    ) -> list[bool]:
        return self.pages.read(keys, host_indices)

    def batch_set_v1(
        self, keys: list[str], host_indices: torch.Tensor, extra_info: Any = None
    ) -> list[bool]:
        # SGLang would warn of each batch that was declined.
        if not self._is_writer:
            return [True] * len(keys)
        prefix = extra_info and extra_info.prefix_keys
        return self.pages.write(keys, host_indices, prefix[-1] if prefix else "")

    def clear(self) -> None:
        if self._is_writer or self._settings.tier_is_read_only:
            self.pages.clear()

    def close(self) -> None:
        if hasattr(self, "pages"):
            self.pages.close()

    def _refuse_plaintext(self, *arguments: object, **options: object) -> NoReturn:
        raise UnsupportedError("flashstore's tier moves sealed slots, and never tensors")

    get = set = batch_get = batch_set = _refuse_plaintext
