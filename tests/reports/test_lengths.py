import itertools
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image, ImageDraw

from corpus_assets.reports import chart, plots
from corpus_assets.reports.lengths import PERCENTILES, LengthCounts, snapshot_points

from support import references
from support.workspace import sentences


def test_percentiles_of_merged_counts_equal_numpys():
    dice = np.random.default_rng(0)
    for count in [*range(1, 130), 1001, 20_001]:
        lengths = dice.lognormal(dice.uniform(0, 9), dice.uniform(0, 2), count).astype(int)
        counts = sum(map(LengthCounts.of, np.array_split(lengths, 3)), LengthCounts())
        assert counts.percentiles() == {str(percent): int(np.percentile(lengths, percent)) for percent in PERCENTILES}


@pytest.mark.parametrize(
    ("documents", "every", "expected"),
    [
        (9, 10, []),
        (41, 10, [10, 20, 30, 40]),
        (209, 10, range(10, 201, 10)),
        (215, 10, range(20, 201, 20)),
        (3 * 10**9, 10**6, range(15 * 10**7, 3 * 10**9 + 1, 15 * 10**7)),
    ],
)
def test_there_are_at_most_twenty_snapshots(documents, every, expected):
    assert [*snapshot_points(documents, every)] == [*expected]


def test_a_builds_statistics_equal_a_naive_recomputation(space):
    records = [{"text": text, "meta": {"set": f"s{n % 3}"}} for n, text in enumerate(sentences(250, words=900))]
    space.write("in/1.parquet", records[:130])
    space.write("in/2.jsonl", records[130:])
    space.configure(tokenizer="gpt2", bos=True, source_field="meta.set", snapshot_every=100)
    space.build()
    split = space.manifest()["splits"]["train"]
    lengths = np.array([len(references.gpt2().encode_ordinary(record["text"])) for record in records])
    assert split["tokens_by_source"] == {f"s{n}": int((lengths[n::3] + 2).sum()) for n in range(3)}
    assert split["by_source"]["s1"]["text_bytes"] == sum(len(record["text"].encode()) for record in records[1::3])
    for facts, count in zip([*split["snapshots"], split], (100, 200, 250), strict=True):
        assert facts["length_percentiles"] == {str(p): int(np.percentile(lengths[:count], p)) for p in PERCENTILES}
    assert [row["context"] for row in split["contexts"]] == [512 << n for n in range(9)]
    assert split["contexts"][1] == {
        "context": 1024,
        "share_that_fits": np.mean(lengths <= 1024),
        "tokens_lost_to_truncation": sum(length - 1024 for length in lengths if length > 1024),
        "packed_samples": (lengths.sum() + 500 - 1) // 1024,
    }
    assert len([*(space.latest / "plots").iterdir()]) == 4


SHAPES = {
    "one document": [7],
    "one length": [123_456_789] * 50,
    "only empty": [0, 0],
    "tiny": [0, 1, 1, 2, 3],
    "bunched at the end": [1] + [10**6] * 99,
    "web": np.random.default_rng(0).lognormal(6.5, 1, 20_000).astype(int),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", [r"$\broken{$", "MIXED_WEB_AND_CODE/"], ids=["markup", "wide"])
def test_no_labels_overlap_or_leave_the_plot(tmp_path, monkeypatch, shape, name):
    drawn, draw_text = {}, ImageDraw.ImageDraw.text

    def noting_box(draw, at, text, color, font, anchor, **options):
        drawn.setdefault(draw, []).append(draw.textbbox(at, text, font, anchor))
        draw_text(draw, at, text, color, font, anchor, **options)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", noting_box)
    counts = LengthCounts.of(np.array(SHAPES[shape]))
    plots.draw_plots(name * 9, counts + counts, [counts], tmp_path)
    assert sum(len(boxes) > 10 for boxes in drawn.values()) == len([*tmp_path.iterdir()]) == 3
    for draw, boxes in drawn.items():
        for a, b in itertools.combinations(boxes, 2):
            assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]
        width, height = draw.im.size
        assert all(left > 0 and right < width and top > 0 and bottom < height for left, top, right, bottom in boxes)


def test_bars_and_percentile_lines_stand_where_the_lengths_are(tmp_path):
    plots.draw_plots("c/train", LengthCounts.of(np.array([10] * 10 + [1000] * 1000)), [], tmp_path)
    pixels = np.array(Image.open(tmp_path / "lengths.png")).astype(int)
    heights = (pixels == (0x6B, 0x9B, 0xC3)).all(axis=2).sum(axis=0)
    line = np.flatnonzero(pixels[300, :, 0] - pixels[300, :, 2] > 50).mean()
    # The axes are 876 by 308 pixels, start 84 from the left, and run from 5 to 2000 and from 0.6 to 1600.
    at_10, at_1000 = (round(84 + 876 * np.log(length / 5) / np.log(400)) for length in (10, 1000))
    assert line == pytest.approx(at_1000, abs=1)
    for column, documents in ((at_10, 10), (at_1000, 1000)):
        expected = 308 * np.log(documents / 0.6) / np.log(1600 / 0.6)
        assert heights[column - 4 : column + 5].max() == pytest.approx(expected, abs=2)
    assert not heights[at_10 + 20 : at_1000 - 20].any()


@pytest.mark.parametrize(
    ("axis", "ticks"),
    [
        (chart.Axis("", 220, 495), [300]),
        (chart.Axis("", 0.6, 160), [1, 2, 5, 10, 20, 50, 100]),
        (chart.Axis("", 0.6, 4000), [1, 3, 10, 30, 100, 300, 1000, 3000]),
        (chart.Axis("", 0, 2, is_log=False), [0, 1, 2]),
        (chart.Axis("", 0, 2300, is_log=False), [0, 500, 1000, 1500, 2000]),
    ],
)
def test_ticks_are_a_few_round_numbers(axis, ticks):
    assert axis.ticks() == ticks


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_keeps_users_text_as_text(space):
    label = "<script>$x$ **b** \x1b[31m"
    space.write(
        "in/<b>&.jsonl", [{"text": "long" * 9, "source": label}] + [{"text": "a", "source": n} for n in range(10_000)]
    )
    space.write("val.jsonl", ["v"])
    space.configure({"train": "in/*", "val": "val.jsonl"}, top={"output": "my data"})
    folder = space.build().plan.folder
    page = Page(folder / "report.html")
    assert not page.tags & {"script", "b"}
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"] * 2
    for text in (
        "<script>$x$ **b** \\x1b[31m",
        "in/<b>&.jsonl",
        "(9,976 other labels)",
        f"--train-data-path '{folder}/train'",
        "nanoGPT",
    ):
        assert text in page.text
    assert "latest" not in page.text


def test_nanogpt_is_offered_only_for_uint16(space):
    space.write("r.tiktoken", references.rank_file({bytes([byte]): byte for byte in range(256)}))
    splits = {split: str(space.write(f"{split}.jsonl", [split])) for split in ("train", "val")}
    space.configure(
        splits, tokenizer={"ranks": "r.tiktoken", "pattern": "gpt2", "special_tokens": {"<|endoftext|>": 70_000}}
    )
    assert "nanoGPT" not in space.cli("build").out + (space.latest / "report.html").read_text()
