"""The length histogram, its snapshots, and how the percentiles settle."""

# Matplotlib's Agg canvas has no type annotations.
# mypy: allow-untyped-calls

import math
import threading
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import MaxNLocator, NullLocator

from corpus_assets.display import counted, shortened
from corpus_assets.reports.lengths import LengthCounts
from corpus_assets.reports.plot_names import CONVERGENCE, HISTOGRAM, snapshot_name

MARKED_PERCENTILES = (50, 60, 70, 80, 90, 95, 99)
BINS = 64
_BARS, _MARKS, _GRID = "#6b9bc3", "#a63d2f", "#e4e4e4"
_LEFT, _BOTTOM = 0.085, 0.125
# Below 1, so that a bin with one document has a bar.
_FLOOR = 0.6
# Matplotlib's fonts and settings are shared by all threads.
_drawing = threading.Lock()


def draw_plots(name: str, counts: LengthCounts, snapshots: list[LengthCounts], folder: Path) -> None:
    name = "/".join(shortened(part, 28) for part in name.rsplit("/", 1))
    histograms = [(folder / HISTOGRAM, f"{name}: {counted(counts.documents, 'document')}", counts)]
    for snapshot in snapshots:
        title = f"{name}: the first {counted(snapshot.documents, 'document')}"
        histograms.append((folder / snapshot_name(snapshot.documents), title, snapshot))
    # The defaults stand in for the user's matplotlibrc, and are taken back afterwards.
    with _drawing, matplotlib.rc_context(matplotlib.rcParamsDefault):
        _draw_histograms(counts, histograms)
        if steps := [snapshot for snapshot in snapshots if snapshot.documents < counts.documents]:
            _draw_convergence(folder / CONVERGENCE, f"{name}: percentiles as documents are added", [*steps, counts])


def _draw_histograms(whole: LengthCounts, histograms: list[tuple[Path, str, LengthCounts]]) -> None:
    """All take their scales from `whole`, so they can be compared, and the costly axes are drawn only once."""
    shown = whole.lengths[whole.lengths > 0].tolist() or [1]
    left, right = max(shown[0] / 2, 0.45), shown[-1] * 2
    # Lengths are whole numbers, so the edges lie between two and no bin is empty by construction.
    edges = np.unique(np.floor(np.geomspace(left, right, BINS + 1))) + 0.5
    tallest = np.histogram(whole.lengths, edges, weights=whole.counts)[0].max()
    canvas, axes = _new_plot(top=0.76, right=0.97)
    axes.set(xscale="log", xlim=(left, right), xlabel="Document length (tokens without markers, log scale)")
    axes.set(yscale="log", ylim=(_FLOOR, max(tallest * 1.6, 3)), ylabel="Documents per bin (log scale)")
    _set_log_ticks(axes.xaxis)
    _set_log_ticks(axes.yaxis)
    canvas.draw()
    background = canvas.copy_from_bbox(canvas.figure.bbox)
    for path, title, counts in histograms:
        if empty := int(counts.counts[counts.lengths == 0].sum()):
            title += f" ({empty:,} empty, not shown)"
        heights = np.maximum(np.histogram(counts.lengths, edges, weights=counts.counts)[0], _FLOOR)
        bars = axes.stairs(heights, edges, baseline=_FLOOR, fill=True, color=_BARS, linewidth=0)
        canvas.restore_region(background)
        for artist in (bars, *_mark_percentiles(axes, counts), *axes.spines.values(), _add_title(canvas, title)):
            axes.draw_artist(artist)
        _save(canvas, path)


def _mark_percentiles(axes: Axes, counts: LengthCounts) -> list[Artist]:
    values = [counts.percentile(percent) for percent in MARKED_PERCENTILES]
    places = _places(axes.xaxis, values)
    slots = _spread(places, gap=0.025 + 0.0105 * max(3, len(f"{values[-1]:,}")))
    marks: list[Artist] = []
    for percent, value, place, slot in zip(MARKED_PERCENTILES, values, places, slots, strict=True):
        marks += axes.plot([place, place, slot], [0, 1, 1.06], _MARKS, lw=1, transform=axes.transAxes, clip_on=False)
        label = f"p{percent}\n{value:,}"
        marks.append(axes.text(slot, 1.07, label, c=_MARKS, size=9, ha="center", va="bottom", transform=axes.transAxes))
    return marks


def _draw_convergence(path: Path, title: str, steps: list[LengthCounts]) -> None:
    documents = [step.documents for step in steps]
    series = {percent: [step.percentile(percent) for step in steps] for percent in MARKED_PERCENTILES}
    low, high = max(min(series[50]), 1) / 1.5, max(*series[99], 1) * 1.5
    canvas, axes = _new_plot(top=0.88, right=0.85)
    axes.set(xlim=(0, documents[-1]), xlabel="Documents so far")
    axes.set(yscale="log", ylim=(low, high), ylabel="Document length (tokens, log scale)")
    axes.xaxis.set_major_locator(MaxNLocator(9, steps=[1, 2, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(lambda tick, _: _abbreviated(tick))
    _set_log_ticks(axes.yaxis)
    places = _places(axes.yaxis, [max(values[-1], 1) for values in series.values()])
    for (percent, values), place, slot in zip(series.items(), places, _spread(places, gap=0.055), strict=True):
        axes.plot(documents, np.maximum(values, 1), _MARKS, lw=1, marker="o", markersize=3, clip_on=False)
        axes.plot([1, 1.02], [place, slot], _MARKS, lw=0.6, transform=axes.transAxes, clip_on=False)
        axes.text(1.025, slot, f"p{percent}  {values[-1]:,}", c=_MARKS, size=9, va="center", transform=axes.transAxes)
    _add_title(canvas, title)
    canvas.draw()
    _save(canvas, path)


def _new_plot(*, top: float, right: float) -> tuple[FigureCanvasAgg, Axes]:
    # The margins are fixed because a layout engine would draw everything twice.
    figure = Figure(figsize=(9, 4.4), dpi=110)
    axes = figure.add_axes((_LEFT, _BOTTOM, right - _LEFT, top - _BOTTOM), axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color=_GRID)
    return FigureCanvasAgg(figure), axes


def _add_title(canvas: FigureCanvasAgg, title: str) -> Artist:
    text = canvas.figure.text(_LEFT, 0.94, title, size=12, parse_math=False)
    room = 0.88 * canvas.figure.bbox.width
    while (width := text.get_window_extent().width) > room:
        text.set_fontsize(float(text.get_fontsize()) * min(room / width, 0.98))
    return text


def _save(canvas: FigureCanvasAgg, path: Path) -> None:
    # `savefig` would draw the whole figure again.
    imsave(path, canvas.buffer_rgba())


def _set_log_ticks(axis: Axis) -> None:
    """At most ten round numbers, as plain text: Matplotlib's own labels load its slow parser of formulas."""
    low, high = axis.get_view_interval()
    for steps in ((1, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [step * 10**power for power in range(13) for step in steps if low <= step * 10**power <= high]
        if len(ticks) <= 10:
            break
    axis.set_minor_locator(NullLocator())
    axis.set_ticks(ticks, [_abbreviated(tick) for tick in ticks])


def _abbreviated(number: float) -> str:
    power = min(int(math.log10(max(number, 1))) // 3, 4)
    return f"{number / 1000**power:g}{['', 'k', 'M', 'B', 'T'][power]}"


def _places(axis: Axis, values: list[int]) -> list[float]:
    """From 0 to 1 along a log axis. Values below the axis lie at its start."""
    low, high = axis.get_view_interval()
    return [math.log(max(value, low) / low, high / low) for value in values]


def _spread(places: list[float], gap: float) -> list[float]:
    """Moves rising places from 0 to 1 as little as possible, so that they are `gap` apart."""
    runs: list[list[float]] = []
    for number, place in enumerate(places):
        runs.append([place - number * gap])
        while len(runs) > 1 and np.mean(runs[-2]) > np.mean(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    starts = np.clip([np.mean(run) for run in runs for _ in run], gap / 2, 1 - gap * (len(places) - 0.5))
    return [float(start) + number * gap for number, start in enumerate(starts)]
