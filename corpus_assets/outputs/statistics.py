"""A split's totals and length histogram, from the per-document tables."""

from pathlib import Path

import numpy as np

from corpus_assets.arrays import to_numpy
from corpus_assets.formats.manifest import Lengths
from corpus_assets.reports.labels import LabelTotals
from corpus_assets.reports.lengths import LengthCounts, snapshot_points
from corpus_assets.reports.plots import draw_plots
from corpus_assets.splits.selection import Selection
from corpus_assets.workers.pool import Pool


def describe_split(pool: Pool, selection: Selection, folder: Path) -> Lengths:
    totals, counts = LabelTotals(), LengthCounts()
    points = snapshot_points(selection.documents, selection.config.snapshot_every)
    snapshots: list[LengthCounts] = []
    for batch in selection.load().batches(["source", "text_bytes"]):
        pool.check()
        totals.add(batch["source"], to_numpy(batch["size"]), to_numpy(batch["text_bytes"]))
        seen = counts.documents
        inside = [point - seen for point in points if seen < point <= seen + len(batch)]
        for number, lengths in enumerate(np.split(to_numpy(batch["length"]), inside)):
            counts += LengthCounts.of(lengths)
            if number < len(inside):
                snapshots.append(counts)
    draw_plots(f"{selection.corpus}/{selection.split}", counts, snapshots, folder)
    facts = totals.facts()
    return {
        **facts,
        "length_percentiles": counts.percentiles(),
        "contexts": counts.contexts(facts["tokens"]),
        "snapshots": [{"documents": s.documents, "length_percentiles": s.percentiles()} for s in snapshots],
    }
