"""Writes objects to a new RocksDB database, in the layout of docs/backends.md as 0.1 has it."""

import ctypes
import ctypes.util
import struct
from ctypes import byref, c_char_p, c_size_t, c_void_p

from xxhash import xxh3_64_intdigest

CHUNK_BYTES = 128 << 10
LANES = [f"flashstore-{lane}" for lane in range(1, 5)]


def rows(objects):
    """Each key, with its value and the number of its column family."""
    for number, (name, data) in enumerate(objects.items()):
        family = 0 if len(data) <= CHUNK_BYTES else 1 + number % len(LANES)
        yield b"o" + name.encode(), struct.pack(">QQQB", 0, number, len(data), family), 0
        for start in range(0, len(data), CHUNK_BYTES):
            key = b"c" + struct.pack(">QQQB", 0, number, start // CHUNK_BYTES, 1)
            chunk = data[start : start + CHUNK_BYTES]
            checksum = xxh3_64_intdigest(chunk) ^ xxh3_64_intdigest(key)
            yield key, chunk + checksum.to_bytes(8, "big"), family


def write_database(path, objects, more_families=()):
    library, error = ctypes.CDLL(ctypes.util.find_library("rocksdb")), c_char_p()

    def call(name, *arguments):
        function = library[f"rocksdb_{name}"]
        function.restype = c_void_p
        result = function(*arguments)
        assert not error, error.value
        return c_void_p(result)

    options, writing = call("options_create"), call("writeoptions_create")
    call("options_set_create_if_missing", options, 1)
    database = call("open", options, path.encode(), byref(error))
    families = [
        call("create_column_family", database, options, name.encode(), byref(error))
        for name in (*LANES, *more_families)
    ]
    for key, value, family in rows(objects):
        row = key, c_size_t(len(key)), value, c_size_t(len(value)), byref(error)
        if family:
            call("put_cf", database, writing, families[family - 1], *row)
        else:
            call("put", database, writing, *row)
    for family in families:
        call("column_family_handle_destroy", family)
    call("close", database)
