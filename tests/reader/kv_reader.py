"""Reads a store's KV tier, as docs/kv-format.md alone has it."""

from collections import namedtuple
from hashlib import sha256

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from reader import Cursor, require, unseal

Page = namedtuple("Page", "scope hash parent pieces")


def derive(key, salt, info):
    return HKDF(SHA256(), 32, salt, info).derive(key)


def little(number, size):
    return number.to_bytes(size, "little")


def scope_of(namespace, group, fragments):
    """Takes the namespace's six texts, and the size and band of each fragment."""
    space = sha256(b"".join(little(len(part), 8) + part for part in namespace)).digest()
    shape = little(group, 4) + b"".join(
        little(size, 4) + little(band, 4) for size, band in fragments
    )
    return space[:8] + sha256(space + sha256(shape).digest()).digest()[8:]


def read_pack(store, path, piece_sizes):
    """Returns its pages and the names of the used ones. `piece_sizes` has a list for each group."""
    secret = derive(store.store_keys[-1], store.kv_salt, b"flashstore kv")
    owner, epoch, _, tail_bytes, _ = (int(part, 16) for part in path.name.split("-"))
    require(little(owner, 8) == store.store_id[:8], "another owner")
    require(little(epoch, 8) == derive(secret, bytes(32), b"flashstore kv epoch")[:8], "stale")
    stored = path.read_bytes()
    data, trailer = Cursor(stored[:-tail_bytes]), Cursor(stored[-58:])
    tag, salt = trailer.take(16), trailer.take(32)
    require(trailer.take(10) == little(1, 2) + b"FLSHKVPK", "wrong version or magic")
    key = derive(secret, salt, f"flashstore kv table kv/{path.name}".encode())
    table, pages = Cursor(unseal(key, bytes(12), stored[-tail_bytes:-58], tag)), []
    for _ in range(table.number(32)):
        page = Page(table.take(32), table.take(32), table.take(32), [])
        sizes, own = piece_sizes[table.number(32)], Cursor(data.take(table.number(32)))
        require(table.number(32) == len(sizes), "wrong piece_count")
        key, nonce = table.take(32), table.number(96, most=2**96)
        for number, size in enumerate(sizes):
            own_nonce = little((nonce + number) % 2**96, 12)
            page.pieces.append(unseal(key, own_nonce, own.take(size), table.take(16)))
            require(not any(own.take(-size % 16)), "padding is not zeros")
        own.end()
        pages.append(page)
    used = [(table.take(32), table.take(32)) for _ in range(table.number(32))]
    table.end()
    data.end()
    return pages, used
