"""Secrets as people make, save and mount them."""

import base64
import os
import random

import pytest


def from_file(pod, contents):
    machine = pod(FLASHSTORE_AUTHORITY="secret://./key", SECRET=None)
    (machine.home / "key").write_bytes(contents)
    return machine


def test_a_secret_is_the_same_however_it_is_saved(pod, fill, folder, secret):
    fill(folder)
    wrapped = f"{secret[:40]}\r\n{secret[40:]}\r\n"
    for text, encoding in [
        (secret, "ascii"),
        (f"{secret}\n", "ascii"),
        (wrapped, "utf-8-sig"),
        (wrapped, "utf-16"),
        (f"\ufeff{secret}\n", "utf-16-be"),
    ]:
        assert from_file(pod, text.encode(encoding)).generations(folder) == [1]
    assert pod(SECRET=f"\ufeff {secret}\r\n").generations(folder) == [1]


@pytest.mark.parametrize("mode", [0o400, 0o440, 0o644, 0o660])
def test_a_mounted_secret_may_have_any_mode_and_be_replaced(pod, fill, folder, secret, mode):
    """The volume is laid out as the kubelet does it, but by this test."""
    fill(folder)
    machine = pod(FLASHSTORE_AUTHORITY="secret://~/volume/key", SECRET=None)
    volume = machine.home / "volume"
    volume.mkdir()
    volume.chmod(0o3777)
    (volume / "key").symlink_to("..data/key")
    for stamp in ("..2030_01", "..2030_02"):
        (volume / stamp).mkdir()
        (volume / stamp / "key").write_text(secret)
        (volume / stamp / "key").chmod(mode)
        (volume / "..data_tmp").symlink_to(stamp)
        (volume / "..data_tmp").rename(volume / "..data")
        assert machine.generations(folder) == [1]
        assert machine.run("doctor")["authority"] == f"secret://{volume}/key"


def test_volumes_may_be_handed_to_a_group(pod, fill, folder, weights):
    """As fsGroup does at each mount, here to the store and to what the pod remembers."""
    machine = fill(folder)
    for path in [folder, *folder.rglob("*"), *machine.home.rglob("*")]:
        path.chmod(path.stat().st_mode | (0o2770 if path.is_dir() else 0o660))
        if os.geteuid() == 0:
            os.chown(path, 1234, 2345)
    machine.run("save", folder, "model", weights)
    assert pod().generations(folder) == [1, 2]
    [record] = folder.glob("keys/*/*")
    receipt = max(folder.glob("notes/*"), key=os.path.getmtime)
    assert record.stat().st_mode == receipt.stat().st_mode
    assert record.stat().st_gid == folder.stat().st_gid


@pytest.mark.parametrize(
    ("weak", "reason"),
    [
        (b"\r\n", "is empty"),
        (b"Tr0ub4dor&3", "under 32 characters"),
        (b"0123456789abcdef0123456789abcdef", "follows a pattern"),
        (b"ChangeMe1!" * 6, "follows a pattern"),
        (b"0110100111010100010111101001000110101110", "follows a pattern"),
        (b"Correct horse battery staple is my long password", "looks like words"),
        (b"correct horse battery staple and more words 1", "looks like words"),
        (b"MySuperSecretPasswordForFlashstore2024!", "looks like words"),
        (b"REPLACE_WITH_YOUR_OWN_RANDOM_SECRET_VALUE", "looks like words"),
        (b"training-cluster-checkpoints-key-v1", "looks like words"),
        (b"/var/run/secrets/flashstore/store1.secret", "looks like words"),
        (bytes(range(100, 200)), "not ASCII"),
        (random.Random(1).randbytes(600).hex().encode(), "over 1,024"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_weak_secret_is_refused_by_name_and_nothing_is_made(pod, folder, weak, reason):
    machine = from_file(pod, weak)
    refusal = machine.refusal("init", folder)
    assert refusal.startswith(f"invalid: the secret in {machine.home}/key ") and reason in refusal
    assert "openssl rand" in refusal and weak[:10].decode() not in refusal
    assert reason in machine.run("doctor")["authority_problem"]
    assert not folder.exists()


def test_a_random_secret_is_taken_in_any_alphabet(pod):
    source = random.Random(3)
    for encode in (base64.b16encode, base64.b32encode, base64.urlsafe_b64encode, base64.b85encode):
        for size in (26, 32, 64, 500):
            machine = from_file(pod, encode(source.randbytes(size)))
            assert not machine.run("doctor").get("authority_problem")
    named = from_file(pod, b"production-key-" + source.randbytes(32).hex().encode())
    assert not named.run("doctor").get("authority_problem")


def test_a_wrong_or_missing_secret_is_refused_by_name(pod, fill, folder, weights, secret):
    fill(folder)
    wrong = pod(SECRET=secret[::-1])
    for command in (["list", folder], ["save", folder, "model", weights]):
        refusal = wrong.refusal(*command)
        assert refusal.startswith("no_key: the secret in SECRET is wrong")
        assert secret[::-1][:8] not in refusal
    assert wrong.refusal("init", folder).startswith("exists")
    assert "the variable SECRET is not set" in pod(SECRET=None).refusal("list", folder)
    assert "/absent: No such" in pod().refusal("list", folder, "--authority=secret://./absent")
    assert "wrapped by a secret" in pod(FLASHSTORE_AUTHORITY=None).refusal("list", folder)
    assert pod().generations(folder) == [1]


def test_a_secret_that_is_typed_in_place_of_its_name_is_not_repeated(pod, folder):
    random_bytes = random.Random(2).randbytes(30)
    encoded = base64.b64encode(random_bytes).decode()
    for typed in (random_bytes.hex(), random_bytes.hex().upper(), encoded, f"/{encoded}"):
        machine = pod(FLASHSTORE_AUTHORITY=f"secret://{typed}")
        refusal = machine.refusal("init", folder)
        assert "never the secret itself" in refusal
        report = machine.run("doctor", "--authority", f"secret://{typed}")
        assert typed[1:9] not in f"{refusal} {report}"


def test_neither_the_secret_nor_a_key_is_written_anywhere(pod, fill, folder, secret, tmp_path):
    machine = fill(folder)
    machine.run("key", "export", folder, "exported")
    record = bytes.fromhex((machine.home / "exported").read_text().removeprefix("flashstore-key-"))
    hidden = [secret.encode(), bytes.fromhex(secret), record[38:70], record[72:104]]
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert [each for each in hidden if each in written] == []


def test_the_secret_is_never_saved_replaced_or_kept_in_the_store(pod, fill, folder, secret):
    other = fill(folder)
    (other.home / "key").write_text("another file")
    other.run("save", folder, "other", "key")
    machine = from_file(pod, secret.encode())
    for command in (
        ["save", folder, "model", "key"],
        ["restore", folder, "other", ".", "--force"],
        ["key", "export", folder, "key", "--force"],
    ):
        assert "the secret that wraps" in machine.refusal(*command)
    assert (machine.home / "key").read_text() == secret
    (folder / "key").write_text(secret)
    assert "lies in the store" in pod().refusal(
        "list", folder, f"--authority=secret://{folder}/key"
    )
