"""Counts the validation documents that also occur, word for word, in another split."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from corpus_assets.arrays import to_numpy
from corpus_assets.formats.manifest import Match, Overlap, OverlapExample
from corpus_assets.shards.tables import hashes_of
from corpus_assets.splits.hash_sets import Hashes, HashSet
from corpus_assets.splits.selection import Selection
from corpus_assets.workers.pool import Pool

EXAMPLES = 5
# About 300 MB at the peak. Each slice of a validation split costs one pass over the other splits' hashes.
SLICE_DOCUMENTS = 4_000_000


def find_overlaps(pool: Pool, selections: Mapping[str, Selection]) -> dict[str, Overlap]:
    training = [name for name in selections if name.startswith("train")]
    training = training or [max(selections, key=lambda name: selections[name].documents)]
    return {
        name: _overlap(pool, selection, [other for other in selections.values() if other is not selection])
        for name, selection in selections.items()
        if name not in training
    }


def _overlap(pool: Pool, held_out: Selection, others: list[Selection]) -> Overlap:
    total, first, by_split = 0, 0, {other.split: 0 for other in others}
    # Keyed by the other split and the place in it, so that the same examples come first however the slices fall.
    examples: dict[tuple[int, int], tuple[int, Match]] = {}
    for hashes in _slices(held_out):
        known = HashSet(hashes)
        # The set answers with the first of equal documents, and each of them counts.
        first_equal = known.find(hashes)
        anywhere = np.zeros(len(hashes), bool)
        for number, other in enumerate(others):
            is_there, matches = _search(pool, other, known, len(hashes))
            for document, (place, origin) in matches.items():
                if not anywhere[document]:
                    examples.setdefault((number, place), (first + document, origin))
            by_split[other.split] += int(is_there[first_equal].sum())
            anywhere |= is_there
        total += int(anywhere[first_equal].sum())
        first += len(hashes)
    earliest = dict(examples[key] for key in sorted(examples)[:EXAMPLES])
    return {"documents": total, "by_split": by_split, "examples": _with_origins(held_out, earliest)}


def _slices(selection: Selection) -> Iterator[Hashes]:
    held, count = [], 0
    for batch in selection.load().batches(["hash"]):
        held.append(hashes_of(batch))
        count += len(batch)
        if count >= SLICE_DOCUMENTS:
            hashes, held, count = np.concatenate(held), [], 0
            yield hashes
    if count:
        yield np.concatenate(held)


def _search(
    pool: Pool, other: Selection, known: HashSet, count: int
) -> tuple[NDArray[np.bool_], dict[int, tuple[int, Match]]]:
    """Which of the `count` known documents `other` has, and for the first few, their place and origin there."""
    is_there, first = np.zeros(count, bool), 0
    matches: dict[int, tuple[int, Match]] = {}
    for batch in other.load().batches(["hash", "shard", "row"]):
        pool.check()
        found = known.find(hashes_of(batch))
        is_there[found[found >= 0]] = True
        for row in np.flatnonzero(found >= 0):
            if len(matches) == EXAMPLES:
                break
            file = other.shards[batch["shard"][row].as_py()].file.name
            origin: Match = {"split": other.split, "file": file, "row": batch["row"][row].as_py()}
            matches.setdefault(int(found[row]), (first + int(row), origin))
        first += len(batch)
    return is_there, matches


def _with_origins(held_out: Selection, examples: dict[int, Match]) -> list[OverlapExample]:
    described: list[OverlapExample] = []
    first = 0
    for batch in held_out.load().batches(["shard", "row"]) if examples else ():
        for document in sorted(document for document in examples if first <= document < first + len(batch)):
            shard, row = (int(to_numpy(batch[name])[document - first]) for name in ("shard", "row"))
            described.append({"file": held_out.shards[shard].file.name, "row": row, "also_in": examples[document]})
        first += len(batch)
    return described
