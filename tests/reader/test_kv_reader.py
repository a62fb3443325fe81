"""What the KV example writes, a reader made from docs/kv-format.md alone can read."""

import os
import subprocess
from hashlib import sha256
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from prometheus_client.parser import text_string_to_metric_families
from reader import Cursor, Store, unseal

EXAMPLE = Path(os.environ["FLASHSTORE_BUILD"]) / "examples" / "kv"


def derive(key, salt, info):
    return HKDF(SHA256(), 32, salt, info).derive(key)


def little(number, size):
    return number.to_bytes(size, "little")


def read_pack(store, path):
    """Yields each page's scope, hash, parent and pieces. The example's have two of equal length."""
    secret = derive(store.store_keys[-1], store.kv_salt, b"flashstore kv")
    owner, epoch, _, tail_bytes, _ = (int(part, 16) for part in path.name.split("-"))
    assert little(owner, 8) == store.store_id[:8]
    assert little(epoch, 8) == derive(secret, bytes(32), b"flashstore kv epoch")[:8]
    stored = path.read_bytes()
    data, trailer = Cursor(stored[:-tail_bytes]), Cursor(stored[-58:])
    tag, salt = trailer.take(16), trailer.take(32)
    assert trailer.take(10) == little(1, 2) + b"FLSHKVPK"
    key = derive(secret, salt, f"flashstore kv table kv/{path.name}".encode())
    table = Cursor(unseal(key, bytes(12), stored[-tail_bytes:-58], tag))
    for _ in range(table.number(32)):
        label = table.take(32), table.take(32), table.take(32)
        group, length, count = table.number(32), table.number(32), table.number(32)
        assert group == 0
        key, nonce = table.take(32), table.number(96, most=2**96)
        nonces = (little((nonce + i) % 2**96, 12) for i in range(count))
        yield *label, [unseal(key, n, data.take(length // count), table.take(16)) for n in nonces]
    table.take(64 * table.number(32))
    table.end()
    data.end()


@pytest.fixture
def serve(tmp_path):
    environment = os.environ | {"FLASHSTORE_AUTHORITY": str(tmp_path / "authority")}
    return lambda: subprocess.run(
        [EXAMPLE, tmp_path / "store"], env=environment, capture_output=True, text=True, check=True
    )


def test_every_page_has_its_documented_name_and_bytes(serve, tmp_path):
    serve()
    parts = [b"example", b"v1", b"uint8", b"", b"", b""]
    space = sha256(b"".join(little(len(part), 8) + part for part in parts)).digest()
    shape = little(0, 4) + b"".join(little(4096, 4) + little(i // 4, 4) for i in range(8))
    scope = space[:8] + sha256(space + sha256(shape).digest()).digest()[8:]
    store = Store(tmp_path / "store", tmp_path / "authority")
    found = [
        page for path in sorted(store.location.glob("kv/*")) for page in read_pack(store, path)
    ]

    def band(block, number):
        return b"".join(bytes([16 * block + 4 * number + i]) * 4096 for i in range(4))

    assert found == [
        (scope, little(block + 1, 32), little(block, 32), [band(block, 0), band(block, 1)])
        for block in range(10)
    ]


def test_a_second_run_loads_all_and_prometheus_reads_its_metrics(serve):
    assert serve().stderr == "loaded 0 blocks, and computed 10\n"
    second = serve()
    assert second.stderr == "loaded 10 blocks, and computed 0\n"
    families = {family.name: family for family in text_string_to_metric_families(second.stdout)}
    assert {family.type for family in families.values()} == {"counter", "gauge", "histogram"}
    (hits,) = families["flashstore_kv_tier_hits"].samples
    assert (hits.labels, hits.value) == ({"model": 'example "v1"'}, 10)
    buckets = [one for one in families["flashstore_kv_get_seconds"].samples if "le" in one.labels]
    assert (buckets[-1].labels["le"], buckets[-1].value) == ("+Inf", 1)
    assert [one.value for one in buckets] == sorted(one.value for one in buckets)
