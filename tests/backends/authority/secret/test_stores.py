"""A store whose keys lie beside it: its writers, its upkeep, and storage that goes back."""

import shutil

from hosts import finish


def test_hosts_that_race_lose_no_snapshot(pod, place, weights):
    machines = [pod() for _ in range(4)]
    creators = [machine.start("init", place) for machine in machines]
    outputs = [creator.communicate()[0] for creator in creators]
    assert sorted('"exists"' in output for output in outputs) == [False] + [True] * 3, outputs
    for _ in range(3):
        saves = [each.start("save", place, each.home.name, weights) for each in machines]
        for save in saves:
            finish(save)
    fresh = pod()
    assert sorted(fresh.generations(place)) == sorted([1, 2, 3] * 4)
    fresh.run("verify", place)
    fresh.run("restore", place, machines[3].home.name, "out")
    assert (fresh.home / "out/weights").read_bytes() == weights.read_bytes()


def test_upkeep_spares_the_record_and_a_copy_gets_its_own(pod, fill, place, weights, tmp_path):
    machine, replica = fill(place), tmp_path / "replica"
    machine.run("save", place, "model", weights, "--keep", "1")
    machine.run("key", "rotate", place)
    machine.run("gc", place, "--now")
    machine.run("repair", place)
    machine.run("scrub", place)
    machine.run("copy", place, replica, "model")
    assert pod().generations(place) == pod().generations(replica) == [2]
    assert len(list(replica.glob("keys/*/*"))) == 1


def test_a_store_moves_to_a_folder_and_on_to_another_secret(pod, fill, place, weights, secret):
    first = fill(place)
    keys = first.home / "keys"
    first.run("key", "move", place, keys)
    assert f"have moved to {keys}" in pod().refusal("list", place)
    owner = pod(FLASHSTORE_AUTHORITY=keys, NEXT=secret[::-1])
    owner.run("save", place, "model", weights)
    assert owner.run("key", "move", place, "secret://NEXT")["authority"] == "secret://NEXT"
    second = pod(SECRET=secret[::-1], NEXT=secret)
    second.run("save", place, "model", weights)
    second.run("key", "move", place, "secret://NEXT")
    assert "have moved" in second.refusal("list", place)
    assert first.generations(place) == [1, 2, 3]


def test_an_exported_key_replaces_a_lost_secret(pod, fill, folder, secret):
    fill(folder).run("key", "export", folder, folder.with_name("exported"))
    machine = pod(SECRET=secret[::-1])
    machine.run("key", "takeover", folder, folder.with_name("exported"))
    assert machine.generations(folder) == [1]
    assert "taken the store" in pod().refusal("list", folder, status=4)


def roll_back(folder, change):
    shutil.copytree(folder, folder.with_name("old"))
    change()
    shutil.rmtree(folder)
    folder.with_name("old").rename(folder)


def test_a_rollback_is_refused_by_the_hosts_that_saw_more(pod, fill, folder, weights):
    writer, reader, newcomer = fill(folder), pod(), pod()
    roll_back(
        folder, lambda: (writer.run("save", folder, "model", weights), reader.run("list", folder))
    )
    assert writer.refusal("init", folder).startswith("exists")
    for _ in range(2):
        for machine in (writer, reader):
            assert "was rolled back" in machine.refusal("list", folder, status=4)
        # It cannot know, and its commits must not make the others forget.
        newcomer.run("save", folder, "model", weights)
    assert "was rolled back" in writer.refusal("key", "takeover", folder, status=4)
    writer.run("key", "takeover", folder, "--force")
    assert reader.generations(folder) == newcomer.generations(folder) == [1, 2, 3]


def test_a_rotation_cannot_be_rolled_back(fill, folder):
    machine = fill(folder)
    roll_back(folder, lambda: machine.run("key", "rotate", folder))
    refusal = machine.refusal("list", folder, status=4)
    [memory] = machine.home.glob(".local/state/flashstore/seen/*")
    assert refusal.endswith(f"deleting {memory}")
    memory.unlink()
    assert machine.generations(folder) == [1]


def test_a_store_that_was_deleted_is_missed_until_init(pod, fill, folder, weights):
    writer, reader = fill(folder), pod()
    reader.run("list", folder)
    shutil.rmtree(folder)
    assert "was deleted" in writer.refusal("save", folder, "model", weights, status=4)
    pod().run("init", folder)
    assert "was replaced" in reader.refusal("list", folder, status=4)
    shutil.rmtree(folder)
    writer.run("init", folder)
    assert reader.generations(folder) == []


def test_a_store_that_never_held_a_snapshot_may_be_wiped(pod, folder):
    machine = pod()
    machine.run("init", folder)
    shutil.rmtree(folder)
    pod().run("init", folder)
    assert machine.generations(folder) == []


def test_a_host_that_cannot_remember_still_works(pod, fill, folder, weights):
    fill(folder)
    machine = pod(XDG_STATE_HOME=weights)
    machine.run("save", folder, "model", weights)
    assert machine.generations(folder) == [1, 2]


def test_another_store_with_the_same_secret_is_no_substitute(pod, fill, folder):
    other = folder.with_name("other")
    fill(folder), fill(other)
    [ours], [theirs] = folder.glob("keys/*"), other.glob("keys/*")
    shutil.rmtree(folder)
    other.rename(folder)
    assert "has no key" in pod().refusal("list", folder)
    assert len(pod().run("list", folder, "--known-as", other)) == 1
    (folder / "keys" / theirs.name).rename(ours)
    assert "is damaged: its tag" in pod().refusal("list", folder)


def test_a_damaged_record_is_named_and_an_exported_key_mends_it(fill, folder):
    machine = fill(folder)
    machine.run("key", "export", folder, "exported")
    [record] = folder.glob("keys/*/*")
    record.write_bytes(record.read_bytes()[:-1])
    assert f"Bring keys/{record.parent.name} back" in machine.refusal("list", folder)
    record.unlink()
    machine.run("key", "takeover", folder, "exported", "--force")
    assert machine.generations(folder) == [1]
