"""The promises that take PyTorch to check."""

from baseline import broken_promises, describe
from conftest import BUILD


def test_no_promise_is_broken():
    assert broken_promises("pytorch", describe("pytorch", BUILD)) == []
