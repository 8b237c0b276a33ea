"""The length histogram, its snapshots, and how the percentiles settle."""

import itertools
import threading
from pathlib import Path

import numpy as np

from corpus_assets.display import counted, shortened
from corpus_assets.reports.chart import Axis, Chart
from corpus_assets.reports.lengths import LengthCounts
from corpus_assets.reports.plot_names import CONVERGENCE, HISTOGRAM, snapshot_name

MARKED_PERCENTILES = (50, 60, 70, 80, 90, 95, 99)
BINS = 64
_BARS, _MARKS = "#6b9bc3", "#a63d2f"
# FreeType's fonts are not safe to share between threads.
_drawing = threading.Lock()


def draw_plots(name: str, counts: LengthCounts, snapshots: list[LengthCounts], folder: Path) -> None:
    name = shortened(name, 48)
    with _drawing:
        _histogram(f"{name}: {counted(counts.documents, 'document')}", counts, counts).save(folder / HISTOGRAM)
        for snapshot in snapshots:
            title = f"{name}: the first {counted(snapshot.documents, 'document')}"
            _histogram(title, snapshot, counts).save(folder / snapshot_name(snapshot.documents))
        if steps := [snapshot for snapshot in snapshots if snapshot.documents < counts.documents]:
            _convergence(f"{name}: percentiles as documents are added", [*steps, counts]).save(folder / CONVERGENCE)


def _histogram(title: str, counts: LengthCounts, whole: LengthCounts) -> Chart:
    """All of a split's plots take their scales from `whole`, so that they can be compared."""
    if empty := int(counts.counts[counts.lengths == 0].sum()):
        title += f" ({empty:,} empty, not shown)"
    shown = whole.lengths[whole.lengths > 0]
    low, high = (int(shown[0]), int(shown[-1])) if len(shown) else (1, 1)
    x = Axis("Document length (tokens without markers, log scale)", max(low / 2, 0.45), high * 2)
    # Lengths are whole numbers, so the edges lie between two and no bin is empty by construction.
    edges = np.unique(np.floor(np.geomspace(x.low, x.high, BINS + 1))) + 0.5
    edges = np.concatenate(([0.5], edges)) if edges[0] > low else edges
    heights, tallest = (np.histogram(c.lengths, edges, weights=c.counts)[0] for c in (counts, whole))
    y = Axis("Documents per bin (log scale)", 0.6, max(tallest.max(initial=0) * 1.6, 3))
    chart = Chart(title, x, y, top=116, right=30)
    for (left, right), height in zip(itertools.pairwise(edges), heights, strict=True):
        if height:
            chart.bar(x.place(left), x.place(right), y.place(height), _BARS)
    values = [counts.percentile(percent) for percent in MARKED_PERCENTILES]
    places, gap = [*map(x.place, values)], 0.025 + 0.0105 * max(3, len(f"{values[-1]:,}"))
    for percent, value, place, slot in zip(MARKED_PERCENTILES, values, places, _spread(places, gap), strict=True):
        chart.line([(place, 0), (place, 1), (slot, 1.06)], _MARKS, 1.5)
        chart.text((slot, 1.07), f"p{percent}\n{value:,}", _MARKS, "md")
    return chart


def _convergence(title: str, steps: list[LengthCounts]) -> Chart:
    series = {percent: [step.percentile(percent) for step in steps] for percent in MARKED_PERCENTILES}
    x = Axis("Documents so far", 0, steps[-1].documents, is_log=False)
    y = Axis("Document length (tokens, log scale)", max(min(series[50]), 1) / 1.5, max(*series[99], 1) * 1.5)
    chart = Chart(title, x, y, top=58, right=148)
    slots = _spread([y.place(max(values[-1], 1)) for values in series.values()], 0.055)
    for (percent, values), slot in zip(series.items(), slots, strict=True):
        points = [(x.place(step.documents), y.place(max(value, 1))) for step, value in zip(steps, values, strict=True)]
        chart.line(points, _MARKS, 1.5)
        for point in points:
            chart.dot(point, _MARKS)
        chart.line([points[-1], (1.02, slot)], _MARKS)
        chart.text((1.025, slot), f"p{percent}  {values[-1]:,}", _MARKS, "lm")
    return chart


def _spread(places: list[float], gap: float) -> list[float]:
    """Moves rising places from 0 to 1 as little as possible, so that they are `gap` apart."""
    runs: list[list[float]] = []
    for number, place in enumerate(places):
        runs.append([place - number * gap])
        while len(runs) > 1 and np.mean(runs[-2]) > np.mean(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    starts = np.clip([np.mean(run) for run in runs for _ in run], gap / 2, 1 - gap * (len(places) - 0.5))
    return [float(start) + number * gap for number, start in enumerate(starts)]
