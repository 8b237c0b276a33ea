"""What a shuffle promises, and the sorting on the disk that it rests on."""

import os
import random
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from corpus_assets.errors import CorpusError
from corpus_assets.splits import buckets
from corpus_assets.splits.copies import copies
from corpus_assets.splits.scratch import open_scratch
from corpus_assets.store.store import Store
from corpus_assets.workers.pool import Pool
from corpus_assets.workers.progress import Progress

from support.workspace import flip_bit, sentences


@pytest.fixture
def scratch(tmp_path):
    store = Store(tmp_path / "store")
    with store.in_use(), Pool(2, Progress()) as pool, open_scratch(pool, store) as scratch:
        yield scratch


def sources(columns, rows):
    table = pa.record_batch(columns)
    return [partial(iter, [table[at : at + 7], table[at + 7 : at + rows]]) for at in range(0, len(table), rows)]


def test_other_documents_keep_their_order_and_copies_are_scattered(space):
    texts, added = sentences(600, words=3), sentences(50, 1)
    space.write("in/a.jsonl", texts[:300] + ["copy"] * 100)
    space.write("in/b.jsonl", texts[300:])
    space.configure({"train": {"files": "in/*", "shuffle": 3}})
    space.build()
    before = space.texts()
    assert all(10 < before[at : at + 175].count("copy") < 40 for at in range(0, 700, 175))
    os.rename("in/b.jsonl", "in/0.jsonl")
    space.write("in/a.jsonl", added + ["copy"] * 100 + texts[50:300])
    space.build()
    assert [text for text in space.texts() if text not in added] == [text for text in before if text not in texts[:50]]


def test_mixtures_with_the_seed_of_their_sources_scatter_them_and_their_repeats(space):
    def corpus(**train):
        return {"splits": {"train": train | {"shuffle": 1}}}

    def mixture(first, tokens):
        mix = [{"from": f"{first}/train", "weight": 1}, {"from": "few/train", "weight": 1, "max_epochs": 999}]
        return corpus(mix=mix, max_tokens=tokens)

    space.write("many.jsonl", [f"{n:04}" for n in range(9000)])
    space.write("few.jsonl", ["aaaa", "bbbb"])
    corpora = {name: corpus(files=f"{name}.jsonl") | {"tokenizer": "bytes"} for name in ("many", "few")}
    space.configure_all(corpora | {"inner": mixture("many", 10_000), "c": mixture("inner", 2000)})
    for name, share in (("inner", 0.5), ("c", 0.25)):
        space.build(name)
        for quarter in np.array_split(space.texts(corpus=name), 4):
            assert np.char.isdigit(quarter).mean() == pytest.approx(share, abs=0.13)


@pytest.mark.parametrize("most_buckets", [3, buckets.MOST_BUCKETS])
def test_buckets_hold_their_rows_in_order_in_any_number_of_steps(scratch, monkeypatch, most_buckets):
    monkeypatch.setattr(buckets, "MOST_BUCKETS", most_buckets)
    monkeypatch.setattr(buckets, "LOAD_BYTES", 300)
    keys = random.Random(0).choices([*range(40), *range(60, 110)], k=150)
    found = buckets.scatter(scratch, sources({"key": keys, "n": range(150)}, 40), "key", np.arange(10, 110, 10))
    assert {number: bucket.whole()["n"].to_pylist() for number, bucket in found.items()} == {
        number: [n for n, key in enumerate(keys) if key // 10 == number] for number in {key // 10 for key in keys}
    }


def test_keys_at_and_beside_an_edge_fall_on_the_right_side(scratch):
    edges = buckets.even_edges(7)
    keys = [0, *(edge + step for edge in edges.tolist() for step in (-1, 0, 2**55)), 2**64 - 1]
    found = buckets.scatter(scratch, sources({"key": np.array(keys, np.uint64)}, 50), "key", edges)
    assert [len(bucket.whole()) for bucket in found.values()] == [2, 3, 3, 3, 3, 3, 3]


@pytest.mark.parametrize("position", [200, -9, -20])
def test_a_damaged_temporary_file_is_noticed(scratch, position):
    (bucket,) = buckets.scatter(scratch, sources({"key": range(50)}, 50), "key", np.zeros(0, int)).values()
    path = bucket.files[0].path
    flip_bit(path, position % path.stat().st_size)
    with pytest.raises(CorpusError, match="did not read back as written"):
        bucket.whole()


def test_copies_are_counted_across_loads_and_hashes_that_share_a_half_are_told_apart(scratch, monkeypatch):
    monkeypatch.setattr(buckets, "LOAD_BYTES", 300)
    dice = random.Random(0)
    hashes = [(dice.randrange(3), dice.choice([1, 2, 2**40, 2**63])) for _ in range(100)]
    high, low = np.array(hashes, np.uint64).T
    rows = sources({"high": high, "low": low, "place": range(100)}, 10)
    (bucket,) = buckets.scatter(scratch, rows, "high", buckets.even_edges(1)).values()
    found = [both for _, before, firsts in copies(bucket) for both in zip(before, firsts, strict=True)]
    assert found == [(hashes[:n].count(hash), hashes.index(hash)) for n, hash in enumerate(hashes)]
