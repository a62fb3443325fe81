"""What the KV example writes, a reader made from docs/kv-format.md alone can read."""

import os
import subprocess
from pathlib import Path

import pytest
from kv_reader import little, read_pack, scope_of
from prometheus_client.parser import text_string_to_metric_families
from reader import Store

EXAMPLE = Path(os.environ["FLASHSTORE_BUILD"]) / "examples" / "kv"


@pytest.fixture
def serve(tmp_path):
    environment = os.environ | {"FLASHSTORE_AUTHORITY": str(tmp_path / "authority")}
    return lambda: subprocess.run(
        [EXAMPLE, tmp_path / "store"], env=environment, capture_output=True, text=True, check=True
    )


def test_every_page_has_its_documented_name_and_bytes(serve, tmp_path):
    serve()
    parts = [b"example", b"v1", b"uint8", b"", b"", b""]
    scope = scope_of(parts, 0, [(4096, i // 4) for i in range(8)])
    store = Store(tmp_path / "store", tmp_path / "authority")
    found = [
        page
        for path in sorted(store.location.glob("kv/*"))
        for page in read_pack(store, path, [[4 * 4096] * 2])[0]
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
