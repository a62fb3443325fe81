"""The store that release 0.1 wrote opens from its record, as that release kept it in Vault."""

import base64
import sys
from pathlib import Path
from urllib.parse import quote

from conftest import TESTS
from hosts import key_of

sys.path += [str(TESTS / "promises/stores"), str(TESTS / "reader")]

from contents import KNOWN_AS, model
from forging import read_record
from kept import copy_here


def test_it_is_read_and_written(host, vault, folder, monkeypatch):
    machine = host()
    monkeypatch.chdir(machine.home)
    copy_here()
    record = base64.b64encode(read_record()).decode()
    fields = {"record": record, "name": quote(KNOWN_AS), "write": "0123456789abcdef" * 2}
    vault.call(
        "POST", f"flashstore/data/{folder}/{key_of(KNOWN_AS)}", data=fields, options={"cas": 0}
    )
    machine.run("--known-as", KNOWN_AS, "verify", "store")
    machine.run("--known-as", KNOWN_AS, "restore", "store", "model", "out")
    assert {file.name: file.read_bytes() for file in Path("out").iterdir()} == model(5)
    assert machine.run("--known-as", KNOWN_AS, "save", "store", "model", "out")["generation"] == 6
