"""The README's chart shows the benchmarks' output."""

import itertools
import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

from pages import ROOT, run

CHART = [sys.executable, "-B", ROOT / "bench/chart.py"]
RESULTS = ROOT / "bench/results"


def change_row(home, name, change):
    shutil.copytree(RESULTS, home / "results")
    report = json.loads((home / "results/pause.json").read_text())
    rows = {row["name"]: row for row in report["rows"]}
    report["rows"] = list((rows | {name: change(rows)}).values())
    (home / "results/pause.json").write_text(json.dumps(report))


def test_the_picture_is_what_the_script_makes():
    remedy = "python3 bench/chart.py bench/results > docs/speed.svg"
    assert run(*CHART, RESULTS) == (ROOT / "docs/speed.svg").read_text(), remedy


def test_a_bar_is_as_long_as_its_figure(home):
    def half_of_a_full_copy(rows):
        return rows["pause-default"] | {"median": rows["peer-full-copy"]["median"] / 2}

    change_row(home, "pause-default", half_of_a_full_copy)
    shapes = list(ElementTree.fromstring(run(*CHART, "results")))
    bars = {label.text: bar for label, bar in itertools.pairwise(shapes)}
    half, whole = bars["Full scan, the default"], bars["Copy everything"]
    assert 2 * float(half.get("width")) == float(whole.get("width"))


def test_a_row_that_was_not_measured_is_refused(home):
    change_row(home, "pause-marks", lambda _: {"name": "pause-marks", "skipped": "no room"})
    done = subprocess.run([*CHART, "results"], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "pause.json has no measurement of pause-marks" in done.stderr
