"""Copies of the stores that the releases wrote. Each is known by the first one's name."""

import subprocess
from pathlib import Path

from contents import KNOWN_AS, KV_GROUPS, KV_HASHES, KV_NAMESPACE


def copy_here(release="0.1"):
    """Git keeps no modes, and an authority's files must be private."""
    kept = Path(__file__).parent / release
    for file in kept.rglob("*"):
        copy = file.relative_to(kept)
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


def later_batch(hashes):
    """Further pages of the first group, which take its blocks in turn."""
    from flashstore import kv

    blocks = [page % len(KV_HASHES) for page in range(len(hashes))]
    return kv.Batch.chain(kv.Namespace(**KV_NAMESPACE), hashes, blocks, groups=0)
