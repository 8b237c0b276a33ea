from html.parser import HTMLParser

import numpy as np
import pytest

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
