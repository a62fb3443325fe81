"""HiCache's storage backend."""

from collections import defaultdict
from typing import Any, NoReturn

import torch
from sglang.srt.mem_cache.hicache_storage import (
    HiCacheStorage,
    PoolHitPolicy,
    PoolName,
    PoolTransferResult,
)

from flashstore._errors import InvalidError, UnsupportedError
from flashstore._store import Store
from flashstore.sglang._host_pool import SealedHostPool
from flashstore.sglang._pages import Pages
from flashstore.sglang._settings import Settings


class SealedStorage(HiCacheStorage):
    requires_rank_local_backup = True  # so that it decides for each kind which ranks write

    def __init__(self, config: Any, _: object) -> None:
        self._config, self._settings = config, Settings.of(config.extra_config)
        if not self._settings.store and not self._settings.tier_location:
            raise InvalidError("flashstore's tier needs the setting 'store' or 'tier_location'")
        if not self._settings.tier_bytes and not self._settings.tier_is_read_only:
            raise InvalidError("flashstore's tier needs 'tier_bytes' or 'tier_is_read_only'")

    def register_mem_pool_host(self, pool: Any) -> None:
        if not isinstance(pool, SealedHostPool):
            raise InvalidError(
                f"{type(pool).__name__} holds plaintext: add --radix-cache-backend flashstore"
            )
        settings, config, shared = self._settings, self._config, pool.shared
        self._groups = {kind.name: group for group, kind in enumerate(shared.kinds)}
        # Without a store each rank has a key of its own.
        self._is_written = [
            not settings.tier_is_read_only
            and (not settings.store or not kind.is_replicated or config.tp_rank == 0)
            for kind in shared.kinds
        ]
        shared.identity.attach(shared.kinds, config, settings)
        self.pages = Pages(
            shared.slots,
            shared.identity.namespace,
            self._open_store,
            settings.tier_timeout_ms,
            tier_location=settings.tier_location,
            tier_bytes=settings.tier_bytes,
            tier_is_read_only=not any(self._is_written),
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
        return self._write(PoolName.KV, keys, host_indices, extra_info)

    def _write(self, name: str, keys: list[str], rows: torch.Tensor, extra_info: Any) -> list[bool]:
        if not self._is_written[group := self._groups[name]]:
            return [True] * len(keys)  # SGLang would warn of each batch that was declined
        prefix = extra_info and extra_info.prefix_keys
        return self.pages.write(keys, rows, prefix[-1] if prefix else "", group)

    def batch_exists_v2(
        self, keys: list[str], pool_transfers: list[Any] | None = None, extra_info: Any = None
    ) -> Any:
        """A prefix can be restored only where its window or its state was kept. A state goes by the
        key of the last page that it sums up."""
        count = self.pages.count(keys)
        ends, hits = set(range(1, count + 1)), {PoolName.KV: count}
        for transfer in pool_transfers or ():
            if transfer.hit_policy != PoolHitPolicy.TRAILING_PAGES:
                raise UnsupportedError(f"flashstore cannot look up {transfer.hit_policy}")
            window = len(transfer.keys or ()) or 1
            own = self.pages.window_ends(keys[:count], self._groups[transfer.name], window)
            hits[transfer.name] = max(own, default=0)
            ends &= set(own)
        return PoolTransferResult(max(ends, default=0), hits, sorted(ends))

    def batch_get_v2(self, transfers: list[Any], extra_info: Any = None) -> dict[str, list[bool]]:
        results = defaultdict[str, list[bool]](list)
        for each in transfers:
            results[each.name] += self.pages.read(
                each.keys, each.host_indices, self._groups[each.name]
            )
        return dict(results)

    def batch_set_v2(self, transfers: list[Any], extra_info: Any = None) -> dict[str, list[bool]]:
        results = defaultdict[str, list[bool]](list)
        for each in transfers:
            results[each.name] += self._write(each.name, each.keys, each.host_indices, extra_info)
        return dict(results)

    def clear(self) -> None:
        if any(self._is_written) or self._settings.tier_is_read_only:
            self.pages.clear()

    def close(self) -> None:
        if hasattr(self, "pages"):
            self.pages.close()

    def _refuse_plaintext(self, *arguments: object, **options: object) -> NoReturn:
        raise UnsupportedError("flashstore's tier moves sealed slots, and never tensors")

    get = set = batch_get = batch_set = _refuse_plaintext
