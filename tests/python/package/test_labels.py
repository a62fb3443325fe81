import numpy
import pytest

import flashstore


def test_labels_are_text_and_pins_outlast_retention(store):
    with store.lineage("run") as lineage:
        lineage.retain(keep_last=1)
        lineage.label({"step": 3, "loss": numpy.float32(0.5), "note": "é", "no": None}, pinned=True)
        for _ in range(3):
            lineage.save()
    store.label("run", 1, {"note": None, "rate": numpy.array(1e-5)})
    store.pin("run")
    best, newest = store.snapshots("run")
    assert (best.labels, best.is_pinned) == ({"step": "3", "loss": "0.5", "rate": "1e-05"}, True)
    assert (newest.generation, newest.labels, newest.is_pinned) == (3, {}, True)
    assert {best} == {store.snapshot("run", 1).info}
    store.unpin("run", 1)
    assert [each.labels for each in store.retain("run", keep_last=1)] == [best.labels]


@pytest.mark.parametrize(
    ("labels", "error"),
    [
        ({"a": [1]}, TypeError),
        ({"a": numpy.ones(2)}, TypeError),
        ({1: "a"}, TypeError),
        (["a=1"], TypeError),
        ({"a": "x\0y"}, flashstore.InvalidError),
        ({"a": "\udcff"}, flashstore.InvalidError),
    ],
)
def test_what_is_no_label_is_refused(store, labels, error):
    with pytest.raises(error, match="label"):
        store.lineage("run").label(labels)
