"""The authority's contract, on the KV engine in each state that it can be in."""

import random
import uuid

import pytest
from hosts import Failure, key_of


def enable_engine(vault, path, version):
    vault.call("POST", f"sys/mounts/{path}", type="kv", options={"version": version})


def test_a_swap_needs_the_current_version(host):
    authority = host().authority()
    with pytest.raises(Failure, match=r"not_found: .* no record of store"):
        authority.read()
    with pytest.raises(Failure, match="conflict"):
        authority.swap(1, b"early")
    for version in range(25):  # past max_versions
        authority.swap(version, b"%d" % version)
    for stale in (0, 1, 23, 24, 26):
        with pytest.raises(Failure, match="conflict"):
            authority.swap(stale, b"stale")
    assert authority.read() == (25, b"24")


def test_records_of_any_size_come_back(host, vault, folder):
    authority = host().authority()
    for version, size in enumerate([0, 1, 2, 3, 4, 65534, 65535, 65536]):
        record = random.Random(size).randbytes(size)
        authority.swap(version, record)
        assert authority.read() == (version + 1, record)
        assert vault.record(f"flashstore/data/{folder}/{key_of('store')}") == record
    with pytest.raises(Failure, match=r"invalid: .* limit"):
        authority.swap(8, bytes(65537))


def test_any_name_has_its_own_record(host):
    authority = host().authority()
    names = ["/a", "/a/", "/a/../a", "/A", 'q"\\?#%20 é', "\udcff\x01", "\udcff" * 4200]
    for number, name in enumerate(names):
        authority.swap(0, bytes([number]), name)
    assert [authority.read(name)[1][0] for name in names] == list(range(len(names)))


def test_threads_and_processes_lose_no_update(host):
    authorities = [host().authority() for _ in range(3)]
    authorities[0].swap(0, b"\0")
    for each in authorities:
        each.send("count", "store")
    for each in authorities:
        each.answer()
    assert authorities[0].read() == (61, bytes([60]))


def test_a_child_cannot_use_or_break_the_connection(host):
    authority = host(VAULT_MAX_RETRIES="0").authority()
    authority.swap(0, b"a")
    assert authority.ask("fork", "store") == "invalid"
    assert authority.read() == (1, b"a")


@pytest.mark.parametrize("path", ["", "/é a%2F#b"])
def test_a_mount_can_have_slashes_and_a_path_any_text(host, vault, path):
    mount = f"teams/{uuid.uuid4().hex}"
    enable_engine(vault, mount, "2")
    machine = host(FLASHSTORE_AUTHORITY=f"vault://{mount}{path}", VAULT_TOKEN=vault.root_token)
    machine.authority().swap(0, b"a")
    listed = vault.call("LIST", f"{mount}/metadata")["data"]["keys"]
    assert listed == [f"{path[1:]}/" if path else key_of("store")]


def test_an_engine_without_check_and_set_is_never_written(host, vault):
    enable_engine(vault, "old", "1")
    machine = host(FLASHSTORE_AUTHORITY="vault://old/a", VAULT_TOKEN=vault.root_token)
    with pytest.raises(Failure, match=r"invalid: .* no KV version 2 engine at old,"):
        machine.authority().swap(0, b"a")
    assert vault.request("LIST", "old")[0] == 404


def test_a_missing_engine_or_right_is_not_a_missing_record(host):
    with pytest.raises(Failure, match=r"no_key: .* see a secrets engine at typo/a"):
        host(FLASHSTORE_AUTHORITY="vault://typo/a").authority().read()
    with pytest.raises(Failure, match=r"no_key: .* read flashstore/data/other"):
        host(FLASHSTORE_AUTHORITY="vault://flashstore/other").authority().read()


def test_an_engine_that_goes_away_is_not_a_missing_record(host, vault):
    enable_engine(vault, "brief", "2")
    authority = host(FLASHSTORE_AUTHORITY="vault://brief", VAULT_TOKEN=vault.root_token).authority()
    authority.swap(0, b"a")
    vault.call("DELETE", "sys/mounts/brief")
    with pytest.raises(Failure, match=r"io: .* no handler"):
        authority.read()


def test_a_deleted_version_yields_neither_an_older_one_nor_a_new_store(host, vault, folder, store):
    secret = f"{folder}/{key_of(store)}"
    vault.call("DELETE", f"flashstore/data/{secret}")
    for command in ("list", "init"):
        way_out = f"vault kv undelete -versions=3 'flashstore/{secret}'"
        assert way_out in host().refusal(command, store)
    vault.call("POST", f"flashstore/undelete/{secret}", versions=[3])
    assert host().generations(store) == [1]
    vault.call("POST", f"flashstore/destroy/{secret}", versions=[3])
    assert "destroyed" in host().refusal("list", store)


@pytest.mark.parametrize("data", [{"password": "x"}, {"record": "!!!!"}, {"record": "A" * 90000}])
def test_another_kind_of_secret_is_refused(host, vault, folder, data):
    vault.call("POST", f"flashstore/data/{folder}/{key_of('store')}", data=data, options={"cas": 0})
    with pytest.raises(Failure, match=r"no_key: .* something else"):
        host().authority().read()


def test_keys_that_would_expire_are_refused_before_any_snapshot(host, vault, tmp_path, weights):
    store = tmp_path / "store"
    enable_engine(vault, "fading", "2")
    machine = host(FLASHSTORE_AUTHORITY="vault://fading", VAULT_TOKEN=vault.root_token)
    machine.authority().swap(0, b"", "once the engine is ready")
    vault.call("POST", "fading/config", delete_version_after="1h")
    assert "delete_version_after to 0s" in machine.refusal("init", store)
    vault.call("POST", "fading/config", delete_version_after="0s")
    vault.call("POST", f"fading/undelete/{key_of(store)}", versions=[1])
    machine.run("save", store, "model", weights)
    assert machine.generations(store) == [1]
