import json
import pickle
import re
import shutil

import numpy as np
import pytest

from corpus_assets.errors import CorpusError
from corpus_assets.samples import open_build
from corpus_assets.samples.shuffle import Shuffle

from support.workspace import EOD, ROOT, Workspace, sentences

TEXTS = sentences(40, words=4)
TOKENS = [id for text in TEXTS for id in (*text.encode(), EOD)]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("loader"))
    space.write("in/a.jsonl", TEXTS)
    space.configure({"train": {"files": "in/*", "max_file_tokens": 60}})
    space.build()
    return open_build(space.latest)


def windows(data, key="input_ids"):
    return [item[key].tolist() for item in data]


def test_samples_are_the_documents_end_to_end_and_know_their_origins(build):
    owners = [(row, offset) for row, text in enumerate(TEXTS) for offset in range(len(text.encode()) + 1)]
    assert len(build.pairs("train")) > 8
    for length in (1, 7, 150, len(TOKENS) - 1):
        data, starts = build.dataset("train", seq_length=length), range(0, len(TOKENS) - length, length)
        assert windows(data) == [TOKENS[start : start + length] for start in starts]
        assert windows(data, "labels") == [TOKENS[start + 1 : start + length + 1] for start in starts]
        for sample, start in [*enumerate(starts)][:20]:
            found = data.origins(sample)
            assert [n for span, _ in found for n in range(span.start, span.stop)] == [*range(length + 1)]
            assert all(span.document == origin.row for span, origin in found)
            traced = [(origin.row, span.offset + n) for span, origin in found for n in range(span.stop - span.start)]
            assert traced == owners[start : start + length + 1]
    item = data[-1]
    assert item["input_ids"].dtype == item["labels"].dtype == np.int64 and not np.shares_memory(*item.values())
    assert data.text(0) == "<|eod|>".join(TEXTS)


def test_each_epoch_has_every_sample_once_in_an_order_that_pickling_keeps(build):
    plain = windows(build.dataset("train", seq_length=8))
    data = build.dataset("train", seq_length=8, seed=1, epochs=2)
    first, second = windows(data)[: len(plain)], windows(data)[len(plain) :]
    assert sorted(first) == sorted(second) == sorted(plain) and plain != first != second
    assert windows(build.dataset("train", seq_length=8, seed=1)) == first
    assert windows(build.dataset("train", seq_length=8, seed=2)) not in (first, second)
    assert len(pickled := pickle.dumps(data)) < 500 and windows(pickle.loads(pickled)) == first + second


def test_labels_follow_the_mask_across_pairs(space, build):
    shutil.copytree(build.folder, space.latest)
    mask, manifest, start = np.random.RandomState(0).randint(2, size=len(TOKENS)).astype("u1"), space.manifest(), 0
    for pair in manifest["splits"]["train"]["pairs"]:
        mask[start : (start := start + pair["tokens"])].tofile(space.latest / f"{pair['prefix']}.mask")
        pair["trained_tokens"] = 1
    space.write("data/c/latest/manifest.json", json.dumps(manifest))
    data = open_build(space.latest).dataset("train", seq_length=25)
    labels = [label for window in windows(data, "labels") for label in window]
    assert labels == [id if counts else -100 for id, counts in zip(TOKENS, mask, strict=True)][1 : len(labels) + 1]
    assert windows(data) == windows(build.dataset("train", seq_length=25))
    (space.latest / "train.00003.mask").unlink()
    with pytest.raises(CorpusError, match=r"train\.00003\.mask"):
        open_build(space.latest).dataset("train", seq_length=25)


def test_wrong_arguments_are_refused(build):
    for wrong in ({"seq_length": 0}, {"seq_length": len(TOKENS)}, {"seed": -1}, {"epochs": 0}):
        with pytest.raises(CorpusError, match="seq_length"):
            build.dataset("train", **{"seq_length": 4} | wrong)
    with pytest.raises(CorpusError, match='no split "val"'):
        build.dataset("val", seq_length=4)


def test_the_shuffle_is_a_permutation_that_mixes_and_never_changes():
    for count in (*range(1, 40), 10_007):
        order = [*map(Shuffle(count, [3, 0]).at, range(count))]
        assert sorted(order) == [*range(count)]
    assert all(abs(np.corrcoef(order[lag:], order[:-lag])[0, 1]) < 0.04 for lag in (1, 2, 100, 101))
    # In a random order, 1 - 1/e of the steps from one place to the next are distinct.
    assert 0.61 < len({*np.diff(order) % count}) / count < 0.65
    # Runs resume by this order.
    assert order[:4] == [5002, 1615, 9415, 2203]


def test_the_first_lines_of_the_manual_run(build, capsys):
    lines = re.search(r"```python\n(.*?)```", (ROOT / "docs/loader.md").read_text(), re.DOTALL)[1]
    exec(lines.replace("data/demo/latest", str(build.folder)), {})
    assert "in/a.jsonl" in capsys.readouterr().out
