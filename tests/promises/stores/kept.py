"""Copies of the store that release 0.1 wrote."""

import subprocess
from pathlib import Path

from contents import KNOWN_AS, KV_GROUPS, KV_HASHES, KV_NAMESPACE

KEPT = Path(__file__).parent / "0.1"


def copy_here():
    """Git keeps no modes, and an authority's files must be private."""
    for file in KEPT.rglob("*"):
        copy = file.relative_to(KEPT)
        if file.is_file():
            for folder in reversed(copy.parents):
                folder.mkdir(0o700, exist_ok=True)
            copy.touch(0o600)
            copy.write_bytes(file.read_bytes())


def open_store(mode="existing", **options):
    import flashstore

    return flashstore.Store("store", mode, known_as=KNOWN_AS, **options)


def run(build, *arguments):
    command = [build / "bin/flashstore", "--known-as", KNOWN_AS, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def open_cache(store, memory):
    """Returns the cache, and a batch of all its pages. `memory` is shaped as KV_GROUPS."""
    from flashstore import Memory, kv

    count, groups = len(KV_HASHES), []
    for fragments in memory:
        parts = [
            kv.Fragment(len(data) // count, Memory.of(data), band=band) for band, data in fragments
        ]
        groups.append(kv.Group(parts, count))
    space = kv.Namespace(**KV_NAMESPACE)
    chains = [
        kv.Batch.chain(space, KV_HASHES, range(count), groups=i) for i in range(len(KV_GROUPS))
    ]
    return kv.Cache(kv.Options(groups, 1 << 20, store=store, tier_bytes=1 << 30)), kv.Batch.join(
        chains
    )
