"""Counts the validation documents that also occur, word for word, in another split."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from corpus_assets.arrays import Array, to_numpy
from corpus_assets.formats.manifest import Overlap, OverlapExample
from corpus_assets.splits.buckets import Bucket
from corpus_assets.splits.copies import by_hash, copies
from corpus_assets.splits.scratch import Scratch, open_scratch
from corpus_assets.splits.selection import Selection
from corpus_assets.workers.pool import Pool

EXAMPLES = 5


def find_overlaps(pool: Pool, selections: Mapping[str, Selection]) -> dict[str, Overlap]:
    training = [name for name in selections if name.startswith("train")]
    training = training or [max(selections, key=lambda name: selections[name].documents)]
    held_out = [name for name in selections if name not in training]
    if not held_out:
        return {}
    found = {}
    with open_scratch(pool, selections[held_out[0]].store) as scratch:
        sections = {name: selection.load().sections(scratch, ["hash"]) for name, selection in selections.items()}
        for name in held_out:
            others = [other for other in selections if other != name]
            with scratch.inner() as inner:
                buckets = by_hash(inner, sections[name], [s for other in others for s in sections[other]], sifts=True)
                found[name] = _overlap(inner, [selections[split] for split in (name, *others)], buckets)
    return found


def _overlap(scratch: Scratch, splits: list[Selection], buckets: Sequence[Bucket]) -> Overlap:
    """Of the first split with the others. Places count through them all."""
    stops = np.cumsum([split.documents for split in splits])
    counts = np.zeros(len(splits), np.int64)
    matches: list[tuple[int, int]] = []
    for their_counts, their_matches in scratch.each(_compare, ((bucket, stops) for bucket in buckets)):
        counts += their_counts
        matches = sorted([*matches, *their_matches])[:EXAMPLES]
    examples: list[OverlapExample] = []
    for place, document in sorted(matches, key=lambda match: match[1]):
        number = int(np.searchsorted(stops, place, "right"))
        file, row = _origin(splits[0], document)
        other_file, other_row = _origin(splits[number], place - int(stops[number - 1]))
        examples.append(
            {"file": file, "row": row, "also_in": {"split": splits[number].split, "file": other_file, "row": other_row}}
        )
    by_split = {other.split: int(count) for other, count in zip(splits[1:], counts[1:], strict=True)}
    return {"documents": int(counts[0]), "by_split": by_split, "examples": examples}


def _compare(bucket: Bucket, stops: Array) -> tuple[list[int], list[tuple[int, int]]]:
    """How many held-out documents are in any other split, and in each. Also the first matches: there, and here."""
    # A held-out document goes by the place of its first copy.
    held, copy_counts, matches = [], [], []
    for load, _, firsts in copies(bucket):
        places = to_numpy(load["place"])
        ends = np.searchsorted(places, stops)
        documents, counts = np.unique(firsts[: ends[0]], return_counts=True)
        held.append(documents)
        copy_counts.append(counts)
        for start, stop in itertools.pairwise(ends):
            rows = start + np.flatnonzero(firsts[start:stop] < stops[0])
            rows = np.sort(rows[np.unique(firsts[rows], return_index=True)[1]])
            matches.append(np.column_stack((places[rows], firsts[rows])))
    documents, counts, found = map(np.concatenate, (held, copy_counts, matches))
    in_each = np.split(found[:, 1], np.searchsorted(found[:, 0], stops[1:-1]))
    earliest = np.sort(np.unique(found[:, 1], return_index=True)[1])[:EXAMPLES]
    totals = [int(counts[np.isin(documents, there)].sum()) for there in (found[:, 1], *in_each)]
    return totals, [(place, document) for place, document in found[earliest].tolist()]


def _origin(selection: Selection, place: int) -> tuple[str, int]:
    document = selection.load().look_up(place)
    return selection.shards[document["shard"]].file.name, document["row"]
