"""A split's totals and length histogram, from the per-document tables."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from corpus_assets.arrays import to_numpy
from corpus_assets.formats.manifest import Lengths
from corpus_assets.reports.labels import LabelTotals
from corpus_assets.reports.lengths import LengthCounts, snapshot_points
from corpus_assets.shards.counting import add_batch, counted_columns
from corpus_assets.splits.scratch import Scratch, open_scratch
from corpus_assets.splits.sections import Section, with_firsts
from corpus_assets.splits.selection import Selection
from corpus_assets.workers.pool import Pool

_Placed = tuple[Section, int, list[str]]
"""With the place of its first document, and the columns to read."""
_Counted = tuple[LabelTotals, list[LengthCounts]]


def describe_split(pool: Pool, selection: Selection, folder: Path) -> Lengths:
    totals, counts = LabelTotals(), LengthCounts()
    points = snapshot_points(selection.documents, selection.config.snapshot_every)
    snapshots: list[LengthCounts] = []
    with open_scratch(pool, selection.store) as scratch:
        columns = counted_columns(selection.shards)
        sections = [(*placed, columns) for placed in with_firsts(selection.load().sections(scratch, columns))]
        for labels, parts in _counted(scratch, sections, points, totals):
            totals.update(labels)
            for part in parts:
                counts += part
                if counts.documents in points:
                    snapshots.append(counts)
    pool.apart(_draw, f"{selection.corpus}/{selection.split}", counts, snapshots, folder)
    facts = totals.facts()
    return {
        **facts,
        "length_percentiles": counts.percentiles(),
        "contexts": counts.contexts(facts["tokens"]),
        "snapshots": [{"documents": s.documents, "length_percentiles": s.percentiles()} for s in snapshots],
    }


def _draw(pool: Pool, name: str, counts: LengthCounts, snapshots: list[LengthCounts], folder: Path) -> None:
    # Only the process that draws needs Matplotlib, which takes half a second to load.
    from corpus_assets.reports.plots import draw_plots

    draw_plots(name, counts, snapshots, folder)


def _counted(scratch: Scratch, sections: list[_Placed], points: range, totals: LabelTotals) -> Iterator[_Counted]:
    """The caller adds each result to `totals`."""

    def count(some: list[_Placed]) -> Iterator[_Counted]:
        known = totals.blank()
        return scratch.each(_count, ((*placed, points, known) for placed in some))

    for number, counted in enumerate(count(sections)):
        if counted[0].is_full:
            # Which labels are told apart now depends on the sections before. After this one it is settled.
            yield from count(sections[number : number + 1])
            yield from count(sections[number + 1 :])
            return
        yield counted


def _count(section: Section, first: int, columns: list[str], points: range, known: LabelTotals) -> _Counted:
    """The lengths are counted apart between snapshots."""
    totals, lengths = known.blank(), []
    for batch in section.batches(columns):
        add_batch(totals, batch)
        lengths.append(to_numpy(batch["length"]))
    inside = [point - first for point in points if first < point < first + section.documents]
    return totals, [LengthCounts.of(part) for part in np.split(np.concatenate(lengths), inside)]
