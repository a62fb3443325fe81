"""Writes to the copy here as only a holder of its keys could, from docs/format.md."""

from hashlib import sha256
from pathlib import Path

from contents import KNOWN_AS
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from reader import TRAILER_BYTES, checksum

HEADING = b"flashstore authority record 1\n"
RECORD_FILE = sha256(KNOWN_AS.encode()).hexdigest()
RESERVE_BYTES = 128 << 10
FIRST_KEY_AT = 72


def read_record(authority="authority"):
    return Path(authority, RECORD_FILE).read_bytes()[len(HEADING) + len(KNOWN_AS) + 9 : -32]


def write_record(record, authority="authority", heading=HEADING):
    text = heading + KNOWN_AS.encode() + b"\n" + (1).to_bytes(8, "little") + record
    file = Path(authority, RECORD_FILE)
    file.touch(0o600)
    file.write_bytes(text + sha256(text).digest())


def with_version(data, at, version=3):
    return data[:at] + version.to_bytes(2, "little") + data[at + 2 :]


def split(stored):
    """An object's data and its tail."""
    size = int.from_bytes(stored[-38:-30], "little")
    return stored[:size], stored[size:]


def cipher_of(trailer):
    at = FIRST_KEY_AT + 32 * int.from_bytes(trailer[72:74], "little")
    info = b"flashstore tail" + trailer[48:64] + trailer[76:78] + trailer[74:76]
    return AESGCM(HKDF(SHA256(), 32, trailer[16:48], info).derive(read_record()[at : at + 32]))


def open_body(stored):
    tail, trailer = split(stored)[1], stored[-TRAILER_BYTES:]
    return cipher_of(trailer).decrypt(bytes(12), tail[: 16 - TRAILER_BYTES], None)


def seal(data, body, trailer):
    tail = cipher_of(trailer).encrypt(bytes(12), body, None) + trailer[16:]
    return data + tail[:-16] + checksum(data, tail)


def as_next_version(stored):
    return seal(split(stored)[0], open_body(stored), with_version(stored[-TRAILER_BYTES:], 76))


def objects(folder="*"):
    found = Path("store").glob(f"{folder}/*")
    return sorted(path for path in found if path.parent.name not in ("keys", "kv", "notes"))


def replace_object(path, new):
    """Also its copy, and its hash in all that lead to it."""
    old_hash, new_hash = (sha256(split(each)[1]).digest() for each in (path.read_bytes(), new))
    for copy in path.parent.glob(path.stem + "*"):
        copy.write_bytes(new)
    write_record(read_record().replace(old_hash, new_hash))
    for other in objects("manifests") + objects("catalogs"):
        stored = other.read_bytes()
        if old_hash in (body := open_body(stored)):
            replace_object(
                other, seal(b"", body.replace(old_hash, new_hash), stored[-TRAILER_BYTES:])
            )


def grow_the_reserve():
    """Its trailer, whose tag and checksum authenticate the result, is all that is kept of it."""
    (file,) = objects("reserve")
    trailer = file.read_bytes()
    reserve = seal(b"", bytes(RESERVE_BYTES - TRAILER_BYTES), trailer)
    assert reserve.endswith(trailer)
    file.rename(file.with_suffix("")).write_bytes(reserve)
