import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest
from matplotlib.image import imread
from matplotlib.text import Text

from corpus_assets.display import shortened
from corpus_assets.reports.lengths import LengthCounts
from corpus_assets.reports.plots import draw_plots

SHAPES = {
    "one document": [7],
    "one length": [123_456_789] * 50,
    "only empty": [0, 0],
    "tiny": [0, 1, 1, 2, 3],
    "bunched at the end": [1] + [10**6] * 99,
    "web": np.random.default_rng(0).lognormal(6.5, 1, 20_000).astype(int),
}


@pytest.fixture
def labels(monkeypatch):
    """Each figure's texts and their boxes, as they were drawn."""
    drawn, draw = {}, Text.draw

    def draw_and_note(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            drawn.setdefault(text.figure, []).append((text.get_text(), text.get_window_extent(renderer)))

    monkeypatch.setattr(Text, "draw", draw_and_note)
    return drawn


def drawn_files(folder):
    folder.mkdir()
    counts = LengthCounts.of(SHAPES["web"])
    draw_plots("c/train", counts + counts, [counts], folder)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", [r"$\broken{$", "W" * 40 + "/" + "W" * 40], ids=["markup", "wide"])
def test_no_labels_overlap_or_leave_the_plot(tmp_path, labels, shape, name):
    counts = LengthCounts.of(np.array(SHAPES[shape]))
    draw_plots(name, counts + counts, [counts], tmp_path)
    histograms, convergence = ([box for _, box in texts] for texts in labels.values())
    # The two histograms share their axes, and each adds seven percentiles and a title.
    axes, whole, snapshot = histograms[:-16], histograms[-16:-8], histograms[-8:]
    for boxes in (axes + whole, axes + snapshot, convergence):
        assert len(boxes) > 10
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
        assert all(box.x0 > 0 and box.x1 < 990 and box.y0 > 0 and box.y1 < 484 for box in boxes)


def test_bars_and_percentile_lines_stand_where_the_lengths_are(tmp_path):
    draw_plots("c/train", LengthCounts.of(np.array([10] * 10 + [1000] * 1000)), [], tmp_path)
    pixels = np.rint(imread(tmp_path / "lengths.png")[:, :, :3] * 255)
    heights = (pixels == (0x6B, 0x9B, 0xC3)).all(axis=2).sum(axis=0)
    line = np.flatnonzero(pixels[300, :, 0] - pixels[300, :, 2] > 50).mean()
    # The axes are 876 by 308 pixels, start 84 from the left, and run from 5 to 2000 and from 0.6 to 1600.
    at_10, at_1000 = (round(84 + 876 * np.log(length / 5) / np.log(400)) for length in (10, 1000))
    assert line == pytest.approx(at_1000, abs=1)
    for column, documents in ((at_10, 10), (at_1000, 1000)):
        expected = 308 * np.log(documents / 0.6) / np.log(1600 / 0.6)
        assert heights[column - 4 : column + 5].max() == pytest.approx(expected, abs=2)
    assert not heights[at_10 + 20 : at_1000 - 20].any()


def test_ticks_are_a_few_round_numbers(tmp_path, labels):
    draw_plots("c/train", LengthCounts.of(np.array([330] * 2000)), [], tmp_path)
    [texts] = labels.values()
    ticks = [text for text, _ in texts if text[0].isdigit()]
    assert ticks == ["200", "300", "500", "1", "3", "10", "30", "100", "300", "1k", "3k"]


def test_a_snapshot_shows_nothing_of_the_ones_before(tmp_path):
    short, long = (LengthCounts.of(np.array(lengths)) for lengths in ([5] * 9, [900] * 3))
    pictures = []
    for snapshots in ([long], [short, long]):
        draw_plots("c/train", short + long, snapshots, tmp_path)
        pictures.append((tmp_path / "lengths.first-3.png").read_bytes())
    assert pictures[0] == pictures[1]


def test_the_users_settings_neither_change_the_plots_nor_are_changed(tmp_path):
    settings = {"font.size": 30, "font.family": ["serif"], "text.usetex": True, "figure.autolayout": True}
    settings |= {"axes.facecolor": "black", "image.origin": "lower", "savefig.format": "svg"}
    expected = drawn_files(tmp_path / "plain")
    with matplotlib.rc_context(settings):
        assert drawn_files(tmp_path / "styled") == expected
        assert {key: matplotlib.rcParams[key] for key in settings} == settings


def test_threads_draw_the_same_plots(tmp_path):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(drawn_files, [tmp_path / "a", tmp_path / "b"])
    assert first == second


def test_drawing_leaves_pyplot_and_the_users_backend_alone(tmp_path):
    (tmp_path / "matplotlibrc").write_text("backend: pdf")
    script = """
import pathlib, sys, matplotlib, numpy
from corpus_assets.reports import lengths, plots
plots.draw_plots("c/train", lengths.LengthCounts.of(numpy.array([7])), [], pathlib.Path())
print(matplotlib.get_backend(), "matplotlib.pyplot" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "pdf False\n"


def test_a_long_title_keeps_the_split_and_both_ends_of_the_corpus(tmp_path, labels):
    draw_plots(f"fineweb-{'x' * 80}-2024/validation", LengthCounts.of(np.array([7])), [], tmp_path)
    [texts] = labels.values()
    assert texts[-1][0] == "fineweb-x…xxxxxxxxxxxxx-2024/validation: 1 document"


@pytest.mark.parametrize(("width", "expected"), [(21, "crawl/2024/part-07.gz"), (20, "crawl/…24/part-07.gz"), (1, "…")])
def test_a_shortened_name_keeps_both_ends(width, expected):
    assert shortened("crawl/2024/part-07.gz", width) == expected
