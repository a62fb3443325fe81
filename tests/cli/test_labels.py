"""Labels and pins."""

import pytest
from program import refusal, run, run_json, snapshots


def labels(store):
    return [(each["pinned"], each["labels"]) for each in run_json("list", store)]


def test_retention_keeps_the_pinned_snapshot_and_list_shows_its_labels(store, model):
    run("save", store, "model", model, "--label", "step=20", "--label=val/loss=0.25", "--pin")
    for _ in range(2):
        run("save", store, "model", model, "--keep", "1")
    assert run("label", store, "model", "a=1", "b=2").stdout == "model@4 is labelled.\n"
    assert run_json("label", store, "model@4", "a=")["generation"] == 4
    assert labels(store) == [(True, {"step": "20", "val/loss": "0.25"}), (False, {"b": "2"})]
    best, last = run("list", store).stdout.splitlines()[1:]
    assert best.endswith("  model@2  pinned  step=20  val/loss=0.25")
    assert last.endswith("  model@4  b=2")
    assert not any(b"val/loss" in each.read_bytes() for each in store.rglob("*") if each.is_file())

    assert "model@2: it is pinned" in refusal("forget", store, "model", "--keep", "0")
    run("pin", store, "model")
    run("unpin", store, "model@2")
    run("save", store, "model", model, "--keep", "1")
    assert snapshots(store) == [("model", 4), ("model", 5)]


def test_a_label_stays_text(store, model):
    given = {"n": "007", "a": "x b=2", "q": '"\\x1b', "e": "\x1b[2J\n\u202e\u00e9", "%s": "%n"}
    run("label", store, "model", *map("=".join, given.items()))
    assert labels(store) == [(False, given)]
    shown = run("list", store).stdout.partition("model@1")[2]
    assert (
        shown == '  n=007  a="x b=2"  q="\\"\\\\x1b"  e=\\x1b[2J\\x0a\\xe2\\x80\\xae\u00e9  %s=%n\n'
    )


def test_the_longest_labels_are_shown_whole(store, model):
    run("label", store, "model", *(f"{number:063}=" + '"' * 255 for number in range(16)))
    assert run("list", store).stdout.count('\\"') == 16 * 255


@pytest.mark.parametrize(
    ("given", "status", "message"),
    [
        (["step"], 2, "NAME=VALUE"),
        (["step="], 2, "NAME=VALUE"),
        ([f"{number}=x" for number in range(17)], 2, "at most 16"),
        (["=1"], 1, "a label's name"),
        (["x" * 200 + "=1"], 1, "a label's name"),
        (["a=\udcff"], 1, "not UTF-8"),
    ],
)
def test_a_wrong_label_saves_nothing(store, model, given, status, message):
    options = (f"--label={each}" for each in given)
    assert message in refusal("save", store, "model", model, *options, status=status)
    assert snapshots(store) == [("model", 1)]
