"""Draws the README's chart from the benchmarks' output, and prints it as SVG.

The folder holds checkpoint.json, pause.json and kv.json, from `flashstore-bench NAME --json`, and
weights.json, from `bench/python/weights.py --json`.

    python3 bench/chart.py bench/results > docs/speed.svg
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

# The picture has no background, so each colour must stand out from both white and near black.
OURS, OTHERS, TEXT = "#2f81f7", "#8b949e", "#727c88"

LABEL_WIDTH, BAR_WIDTH, VALUE_WIDTH = 198, 140, 96
PANEL_WIDTH = LABEL_WIDTH + BAR_WIDTH + VALUE_WIDTH
LINE_HEIGHT, BAR_HEIGHT = 22, 14
PANEL_HEIGHT = 8 * LINE_HEIGHT
COLUMNS = 2


class Report:
    """One benchmark's output."""

    def __init__(self, folder: Path, benchmark: str) -> None:
        self.path = folder / f"{benchmark}.json"
        try:
            report = json.loads(self.path.read_text())
        except (OSError, ValueError) as error:
            raise SystemExit(f"cannot read {self.path}: {error}") from None
        self.device: str = report["gpu"] or "a CPU"
        self.rows: dict[str, Any] = {row["name"]: row for row in report["rows"]}

    def row(self, name: str) -> Any:
        if "unit" not in self.rows.get(name, {}):
            raise SystemExit(f"{self.path} has no measurement of {name}")
        return self.rows[name]

    def figure(self, name: str) -> float:
        row = self.row(name)
        return float(row["median"] if "median" in row else row["value"])

    def ceiling(self, name: str) -> float:
        return float(self.row(name)["ceiling"]["median"])

    def size(self, name: str) -> str:
        return f"{rounded(self.row(name)['bytes'] / 1e9)} GB"


@dataclass
class Bar:
    label: str
    value: float
    colour: str


@dataclass
class Panel:
    title: str
    unit: str
    bars: list[Bar]


def rounded(value: float) -> str:
    """To three digits, but never with an exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def checkpoint_panel(report: Report) -> Panel:
    bars = [
        Bar("Save", report.figure("save-cold"), OURS),
        Bar("The best plain loop, saving", report.ceiling("save-cold"), OTHERS),
        Bar(
            f"Save {report.size('save-steady')} again and again", report.figure("save-steady"), OURS
        ),
        Bar("Restore", report.figure("restore-cold"), OURS),
        Bar("A pinned copy to the GPU", report.ceiling("restore-cold"), OTHERS),
    ]
    return Panel(f"Save and restore {report.size('save-cold')}", "GB/s", bars)


def pause_panel(report: Report) -> Panel:
    bars = [
        Bar("Marked writes, 1 GiB staging", report.figure("pause-marks"), OURS),
        Bar("Full scan, the default", report.figure("pause-default"), OURS),
        Bar("Copy the dirty 2 MiB blocks", report.figure("peer-dirty-blocks"), OTHERS),
        Bar("Copy everything", report.figure("peer-full-copy"), OTHERS),
    ]
    return Panel(f"Pause to checkpoint {report.size('pause-default')}", "ms", bars)


def kv_panel(report: Report) -> Panel:
    bars = [
        Bar("Put", report.figure("put-4m"), OURS),
        Bar("Get", report.figure("get-4m"), OURS),
        Bar("One contiguous copy out", report.ceiling("put-4m"), OTHERS),
        Bar("A copy out for each fragment", report.figure("peer-put-4m"), OTHERS),
    ]
    return Panel("KV offload, blocks of 4 MiB", "GB/s", bars)


def weights_panel(report: Report) -> Panel:
    labels = {
        "flashstore": "flashstore",
        "instanttensor": "InstantTensor",
        "fastsafetensors": "fastsafetensors",
        "runai": "Run:ai Model Streamer",
        "safetensors": "safetensors, 16 threads",
    }
    bars = [
        Bar(label, report.figure(f"{name}-load-cold"), OURS if name == "flashstore" else OTHERS)
        for name, label in labels.items()
        if name == "flashstore" or "unit" in report.rows.get(f"{name}-load-cold", {})
    ]
    bars.sort(key=lambda bar: -bar.value)
    return Panel(f"First load of a {rounded(report.figure('weights'))} GB model", "GB/s", bars)


PANELS = {
    "checkpoint": checkpoint_panel,
    "pause": pause_panel,
    "kv": kv_panel,
    "weights": weights_panel,
}


def draw_text(x: float, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y}"{" " if style else ""}{style}>{escape(words)}</text>'


def draw_box(x: int, baseline: int, width: float, colour: str) -> str:
    top = baseline - BAR_HEIGHT + 2
    return f'<rect x="{x}" y="{top}" width="{width:g}" height="{BAR_HEIGHT}" fill="{colour}"/>'


def draw_panel(panel: Panel, left: int, top: int) -> Iterator[str]:
    """Bars start at zero, on a linear scale of the panel's own."""
    better = "longer" if panel.unit.endswith("/s") else "shorter"
    yield draw_text(left, top + LINE_HEIGHT, panel.title, 'font-size="16" font-weight="bold"')
    yield draw_text(left, top + 2 * LINE_HEIGHT - 4, f"{better} is better", 'font-style="italic"')
    longest, start = max(bar.value for bar in panel.bars), left + LABEL_WIDTH
    for line, bar in enumerate(panel.bars, 3):
        baseline = top + line * LINE_HEIGHT
        width = max(1, round(BAR_WIDTH * bar.value / longest, 1))
        yield draw_text(left, baseline, bar.label)
        yield draw_box(start, baseline, width, bar.colour)
        yield draw_text(start + width + 6, baseline, f"{rounded(bar.value)} {panel.unit}")


def draw_legend(baseline: int, devices: list[str]) -> Iterator[str]:
    entries = [("flashstore, encrypted", OURS), ("not encrypted", OTHERS)]
    for left, (words, colour) in zip((0, LABEL_WIDTH), entries, strict=True):
        yield draw_box(left, baseline, BAR_HEIGHT, colour)
        yield draw_text(left + BAR_HEIGHT + 6, baseline, words)
    yield draw_text(PANEL_WIDTH + LABEL_WIDTH, baseline, f"On {' and '.join(devices)}")


def draw(panels: list[Panel], devices: list[str]) -> Iterator[str]:
    width, height = COLUMNS * PANEL_WIDTH, len(panels) // COLUMNS * PANEL_HEIGHT + LINE_HEIGHT
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" '
        f'font-size="13" fill="{TEXT}">'
    )
    for index, panel in enumerate(panels):
        row, column = divmod(index, COLUMNS)
        yield from draw_panel(panel, column * PANEL_WIDTH, row * PANEL_HEIGHT)
    yield from draw_legend(height - LINE_HEIGHT // 2, devices)
    yield "</svg>"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    reports = {benchmark: Report(folder, benchmark) for benchmark in PANELS}
    panels = [PANELS[benchmark](report) for benchmark, report in reports.items()]
    devices = sorted({report.device for report in reports.values()})
    print(*draw(panels, devices), sep="\n")


if __name__ == "__main__":
    main()
