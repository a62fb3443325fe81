"""A simulated copy engine, as a ciphertext source. The package has no plug-ins, so this is C's."""

import ctypes
import struct
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p

from contents import seeded
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from flashstore import Memory
from flashstore._convert import struct as struct_of
from flashstore._library import c

SEALED, PLAIN, ABSENT = 1, 2, 3


class Request(ctypes.Structure):
    _fields_ = (
        ("before", c_uint64 * 6),
        ("deliver", CFUNCTYPE(c_int, c_void_p, c_char_p, c_size_t, c_char_p, c_size_t)),
    )


Read = CFUNCTYPE(c_int, c_void_p, POINTER(Request))


class Source(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("context", c_void_p),
        ("read", Read),
        ("close", c_void_p),
        ("check_every_tag", c_bool),
    )


class CopyEngine:
    """Delivers `messages`, each a kind and its plaintext, under a new key each time."""

    def __init__(self, lineage, name, size):
        self.memory, self.messages, self.version = bytearray(size), [], 0
        self.source = struct_of(Source, read=Read(self.read))
        region = struct_of(
            c.region,
            name=name.encode(),
            base=Memory.of(self.memory).address,
            size=size,
            tracking=c.TRACK_MARKS,
            ciphertext_source=ctypes.addressof(self.source),
        )
        lineage._handle.call(c.region_add, region)

    def read(self, _, request):
        self.version += 1
        key, mask = seeded(f"key {self.version}", 32), seeded(f"mask {self.version}", 12)
        packed, held, offset = b"", [], 0
        for number, (kind, data) in enumerate(self.messages):
            iv, size, tag = number.to_bytes(12, "little"), len(data), b""
            if kind == SEALED:
                nonce = bytes(a ^ b for a, b in zip(iv, mask, strict=True))
                data = AESGCM(key).encrypt(nonce, data, None)
                tag = data[size:]
            held.append(Memory.of(data))
            address = 0 if kind == ABSENT else held[-1].address
            packed += struct.pack(
                "QQQII12s16s4x", offset, size, address, kind, self.version, iv, tag
            )
            offset += size
        bundle = struct.pack("I32s12s", self.version, key, mask)
        return request.contents.deliver(request, packed, len(self.messages), bundle, 1)
