"""A move that stops halfway. The package has no plug-ins, so the failing authority is C's."""

import ctypes
from ctypes import CFUNCTYPE, c_int, c_size_t, c_uint64, c_void_p

import pytest
from contents import KNOWN_AS

import flashstore
from flashstore._convert import struct
from flashstore._library import c

Swap = CFUNCTYPE(c_int, c_void_p, c_void_p, c_uint64, c_void_p, c_size_t)


class Authority(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("context", c_void_p),
        ("read", c_void_p),
        ("swap", c_void_p),
        ("close", c_void_p),
    )


def move_halfway(build, old, new):
    """Leaves the record frozen in the old authority, and awaited in the new."""
    authority, library = struct(Authority), ctypes.CDLL(build / "lib/libflashstore.so")
    assert library.flashstore_authority_open(new.encode(), ctypes.byref(authority)) == c.OK
    swap = Swap(authority.swap)

    @Swap
    def swap_only_notes(context, name, version, record, size):
        is_note = ctypes.string_at(record, 8) == b"FLSHMOVE"
        return swap(context, name, version, record, size) if is_note else c.NO_SPACE

    authority.swap = ctypes.cast(swap_only_notes, c_void_p)
    options = struct(c.options, authority=old.encode(), known_as=KNOWN_AS.encode())
    move = struct(
        c.move_options, authority=new.encode(), custom_authority=ctypes.addressof(authority)
    )
    with pytest.raises(flashstore.NoSpaceError):
        c.key_move(b"store", options, move)
