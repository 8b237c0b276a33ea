import hashlib
import json
import math
import random
import struct
import tracemalloc

import numpy as np
import pytest

from corpus_assets.errors import CorpusError
from corpus_assets.samples import TrainingSamples, open_pair
from corpus_assets.samples.blend import Blend
from corpus_assets.samples.order import split_ranges

from support.workspace import GOLDEN, SHARED, read_pair, write_pair

RECORDED = [
    pytest.param(flavor, case, id=f"{flavor}-{case['name']}")
    for flavor in ("core", "legacy")
    if SHARED.exists()
    for case in json.loads((SHARED / f"samples-{flavor}.json").read_text())["cases"]
]


@pytest.mark.parametrize(("flavor", "case"), RECORDED)
def test_samples_equal_those_recorded_from_megatron(tmp_path, flavor, case):
    config, documents = case["config"], read_pair(GOLDEN)
    prefixes = [write_pair(tmp_path / str(n), documents[a:b]) for n, (a, b) in enumerate(config["slices"])]
    counts = dict(zip(("train_samples", "valid_samples", "test_samples"), config["num_samples"], strict=True))
    options = {key: config[key] for key in ("seed", "seq_length", "split", "part", "weights")} | counts
    if "error" in case:
        with pytest.raises(CorpusError):
            TrainingSamples(prefixes, flavor=flavor, **options)
        return
    samples = TrainingSamples(prefixes, flavor=flavor, **options)
    assert len(samples) == case["length"]
    everything = b"".join(sample.tokens.astype("<i8").tobytes() for sample in samples.between(0, case["readable"]))
    assert hashlib.sha256(everything).hexdigest() == case["all_sha256"]
    for recorded in case["samples"]:
        assert samples[recorded["id"]].tokens[:8].tolist() == recorded["first8"]
    with pytest.raises(CorpusError):
        samples[case["readable"]]


SEPARATE = {"legacy": 0.95, "core": 0.8, "deepspeed": 0.8, "neox": 0}


def spelled_out(sequences, flavor, seed, length, requested):
    """Every sample, by laying all epochs end to end."""
    tokens, epochs = sum(map(len, sequences)), 1
    while (epochs * tokens - 1) // length < requested:
        epochs += 1
    before, total = ((epochs - 1) * tokens - 1) // length, (epochs * tokens - 1) // length
    separate = epochs > 1 and requested - before < int(SEPARATE[flavor] * ((tokens - 1) // length))
    dice, numbers = np.random.RandomState(seed), [*range(len(sequences))]
    order = [
        n
        for part in ([numbers * (epochs - 1), numbers] if separate else [numbers * epochs])
        for n in dice.permutation(part)
    ]
    windows = [
        n
        for part in ([range(before), range(before, total)] if separate else [range(total)])
        for n in dice.permutation(part)
    ]
    stream = [id for n in order for id in sequences[n]]
    return [stream[window * length :][: length + 1] for window in windows]


@pytest.mark.parametrize("seed", range(30))
def test_samples_equal_the_epochs_laid_end_to_end(tmp_path, seed):
    dice = random.Random(seed)
    sequences = [
        [dice.randrange(1000) for _ in range(dice.choice([0, 1, 5, 40]))] for _ in range(dice.choice([20, 700]))
    ]
    flavor, length = dice.choice(["core", "legacy"]), dice.choice([3, 8, 16])
    requested = int(sum(map(len, sequences)) / length * dice.choice([0.5, 1.3, 1.9, 2.7]))
    options = {"flavor": flavor, "seed": seed, "seq_length": length, "split": "1", "train_samples": requested}
    samples = TrainingSamples([write_pair(tmp_path / "p", sequences)], **options)
    assert [sample.tokens.tolist() for sample in samples] == spelled_out(sequences, flavor, seed, length, requested)
    for sample in samples.between(0, min(len(samples), 20)):
        pieces = [sequences[span.document][span.offset :][: span.stop - span.start] for span in sample.spans]
        assert [id for piece in pieces for id in piece] == sample.tokens.tolist()


def numbered(count, size, start=0):
    return [[*range(start + n * size, start + (n + 1) * size)] for n in range(count)]


def legacy(prefixes, **options):
    return TrainingSamples(prefixes, **{"flavor": "legacy", "seed": 5, "seq_length": 4, "split": "1"} | options)


@pytest.mark.parametrize("requested", [100, 101, 180, 194, 195, 200])
def test_legacy_shuffles_the_last_epoch_apart_below_95_percent(tmp_path, requested):
    sequences = numbered(67, 6)
    samples = legacy([write_pair(tmp_path / "p", sequences)], train_samples=requested)
    assert [sample.tokens.tolist() for sample in samples] == spelled_out(sequences, "legacy", 5, 4, requested)


@pytest.mark.parametrize(("part", "start", "stop"), [("train", 0, 34), ("valid", 34, 67), ("test", 67, 100)])
def test_legacy_draws_each_part_from_its_own_documents(tmp_path, part, start, stop):
    sequences = numbered(100, 5)
    samples = legacy([write_pair(tmp_path / "p", sequences)], split="1,1,1", part=part, **{f"{part}_samples": 50})
    assert [sample.tokens.tolist() for sample in samples] == spelled_out(sequences[start:stop], "legacy", 5, 4, 50)


@pytest.mark.parametrize(
    ("weights", "requested"),
    [
        # An epoch of the first pair has 1,000 samples. 995 and their surplus fit in it, and 995.5 do not.
        *(([1], 995), ([1], 996), ([1, 1], 1990), ([1, 1], 1991)),
        # The last bit of the weights' sum decides ties.
        ([0.1, 0.2, 0.3], 600),
        ([0.6, 0.4, 0.9, 0.3, 0.5, 0.3, 0.2, 0.5, 0.9], 200),
    ],
)
def test_a_legacy_blend_asks_each_pair_for_half_a_percent_more_and_ends_where_one_runs_out(
    tmp_path, weights, requested
):
    pairs = [numbered(667, 6), *(numbered(30 + n, 7, 5000 * n) for n in range(1, len(weights)))]
    shares = np.array(weights) / np.cumsum(weights)[-1]
    drawn = [
        spelled_out(pair, "legacy", 5, 4, math.ceil(requested * share * 1.005))
        for pair, share in zip(pairs, shares, strict=True)
    ]
    expected, counts = [], np.zeros(len(pairs), int)
    while True:
        behind = np.argmax(shares / shares.sum() * max(len(expected), 1) - counts)
        if counts[behind] == len(drawn[behind]):
            break
        expected.append(drawn[behind][counts[behind]])
        counts[behind] += 1
    prefixes = [write_pair(tmp_path / str(n), pair) for n, pair in enumerate(pairs)]
    samples = legacy(prefixes, weights=weights, train_samples=requested)
    assert len(samples) == sum(map(len, drawn))
    assert [sample.tokens.tolist() for sample in samples.between(0, len(expected))] == expected
    with pytest.raises(CorpusError, match=r"Megatron fails on it too|there is no range"):
        samples[len(expected)]


@pytest.mark.parametrize("part", ["train", "valid"])
def test_legacy_refuses_a_last_epoch_with_more_samples_than_the_first_in_any_part(tmp_path, part):
    """Each half has 35 tokens: one epoch gives 8 samples, and two give 17."""
    prefixes, requests = [write_pair(tmp_path / "p", numbered(10, 7))], {"train_samples": 16, "valid_samples": 16}
    assert len(legacy(prefixes, split="1,1", **requests)) == 17
    with pytest.raises(CorpusError, match=f"the last {part} epoch of .* would have 9 samples, and an epoch has 8"):
        legacy(prefixes, split="1,1", **requests | {f"{part}_samples": 17})


def test_the_flavours_round_a_split_differently():
    assert split_ranges("legacy", "1,1,1", 1000) == [range(334), range(334, 667), range(667, 1000)]
    assert split_ranges("core", "1/1/1", 1000) == [range(333), range(333, 667), range(667, 1000)]


@pytest.mark.parametrize(
    "weights",
    [[1], [1, 1, 1], [0.1, 0.2, 0.3], [1, 1e-4, 0.5, 3e-5], [random.Random(n).random() ** 4 for n in range(25)]],
)
@pytest.mark.parametrize("is_limited", [False, True])
def test_a_blend_jumps_to_where_one_step_at_a_time_arrives(weights, is_limited):
    total = 30_000
    limits = [round(weight / sum(weights) * total) + 1 for weight in weights]
    weights = np.array(limits if is_limited else weights, float)
    weights = (weights / weights.sum()).tolist()
    counts, picks = [0] * len(weights), []
    for sample in range(total):
        errors = [
            -np.inf if is_limited and n == limit else w * max(sample, 1) - n
            for w, n, limit in zip(weights, counts, limits, strict=True)
        ]
        picks.append((best := errors.index(max(errors)), counts[best]))
        counts[best] += 1
    for start in (0, 511, 9_999, total - 20):
        assert [*Blend(weights, limits if is_limited else None).picks(start, start + 20)] == picks[start : start + 20]


def test_a_pair_reads_as_documents_without_dagster(space):
    pair = open_pair(write_pair("p", [[1, 2], [3], [4]], boundaries=[0, 2, 2, 3]))
    assert [document.tolist() for document in pair] == [[1, 2, 3], [], [4]]
    assert [(span.document, span.offset, span.stop) for span in pair.window(1, 3).spans] == [(0, 1, 2), (2, 0, 3)]
    assert not pair.tokens.flags.writeable
    script = "import sys, corpus_assets.samples as s; print(len(s.open_pair('p')), 'dagster' in sys.modules)"
    assert space.command("python", "-c", script) == "3 False\n"


@pytest.mark.parametrize("requested", [179, 180, 194])
def test_microsofts_trainer_shuffles_the_last_epoch_apart_below_80_percent(tmp_path, requested):
    sequences = numbered(67, 6)
    samples = legacy([write_pair(tmp_path / "p", sequences)], flavor="deepspeed", train_samples=requested)
    assert [sample.tokens.tolist() for sample in samples] == spelled_out(sequences, "deepspeed", 5, 4, requested)


@pytest.mark.parametrize("flavor", ["neox", "deepspeed"])
@pytest.mark.parametrize("weights", [[1], [1, 1], [3, 1]])
def test_a_blend_of_whole_pairs_equals_taking_from_the_one_furthest_behind(tmp_path, flavor, weights):
    pairs = [numbered(20 + 30 * n, 7, 5000 * n) for n in range(len(weights))]
    shares = np.array(weights) / sum(weights)
    requests = [math.ceil(69 * share * 1.005) for share in shares]
    drawn = [spelled_out(pair, flavor, 5, 4, request) for pair, request in zip(pairs, requests, strict=True)]
    expected, counts = [], np.zeros(len(pairs), int)
    for id in range(sum(len(each) - 1 for each in drawn) if flavor == "neox" else sum(requests)):
        behind = np.argmax(shares * max(id, 1) - counts)
        own, number = drawn[behind], counts[behind]
        # gpt-neox starts over in a pair that has run out.
        expected.append(own[number if number < len(own) else number % (len(own) - 1)])
        counts[behind] += 1
    prefixes = [write_pair(tmp_path / str(n), pair) for n, pair in enumerate(pairs)]
    is_implied = flavor == "neox" and set(weights) == {1}
    samples = legacy(prefixes, flavor=flavor, split=None, weights=None if is_implied else weights, train_samples=69)
    assert [sample.tokens.tolist() for sample in samples] == expected


def test_a_long_index_is_neither_read_nor_copied_on_opening_and_is_checked_where_it_is_used(tmp_path):
    """All documents but the last are empty, so the file is nearly all a hole."""
    count, prefix = 4_000_000, tmp_path / "p"
    np.array([7, 8, 9], "<u2").tofile(f"{prefix}.bin")
    with open(f"{prefix}.idx", "wb") as file:
        file.write(struct.pack("<9sQBQQi", b"MMIDIDX\0\0", 1, 8, count, count + 1, 5))
        file.seek(34 + 4 * (count - 1))
        file.write(struct.pack("<i", 3))
        file.seek(34 + 12 * count + 8 * (count - 2))
        file.write(struct.pack("<3q", 1, count - 1, count))
    tracemalloc.start()
    pair = open_pair(prefix)
    found = pair[-1].tolist(), pair.window(1, 2).spans[0].document
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found, peak < 1 << 20) == (([7, 8, 9], count - 1), True)
    with pytest.raises(CorpusError, match="its index does not match its tokens"):
        pair[count - 3]
    with pytest.raises(CorpusError, match="sizes and offsets disagree at sequence 1"):
        legacy([pair], train_samples=1)
