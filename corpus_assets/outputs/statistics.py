"""Token counts and length histograms, from the per-document tables."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import to_numpy
from corpus_assets.reports.labels import LabelTotals
from corpus_assets.reports.lengths import LengthCounts, snapshot_points
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.tables import Piece, batches_of
from corpus_assets.splits.selection import Selection
from corpus_assets.store.store import Draft, Facts
from corpus_assets.workers.pool import Pool

_COLUMNS = ["source", "text_bytes"]


def count_shards(shards: Sequence[TokenizedShard]) -> Facts:
    totals, dropped = LabelTotals(), Counter[str]()
    for batch in batches_of([Piece.whole(0, shard) for shard in shards], _COLUMNS):
        _add(totals, batch)
    for shard in shards:
        dropped.update(shard.result.facts["dropped"])
    rows = sum(shard.result.facts["rows"] for shard in shards)
    return totals.facts() | {"rows": rows, "dropped": dict(sorted(dropped.items()))}


def describe_split(pool: Pool, selection: Selection, snapshot_every: int, draft: Draft) -> Facts:
    totals, counts = LabelTotals(), LengthCounts()
    points = snapshot_points(selection.documents, snapshot_every)
    snapshots: list[LengthCounts] = []
    for batch in selection.load().batches(_COLUMNS):
        pool.check()
        _add(totals, batch)
        seen = counts.documents
        inside = [point - seen for point in points if seen < point <= seen + len(batch)]
        for number, lengths in enumerate(np.split(to_numpy(batch["length"]), inside)):
            counts += LengthCounts.of(lengths)
            snapshots += [counts] * (number < len(inside))
    from corpus_assets.reports.plots import draw_plots

    draw_plots(f"{selection.corpus}/{selection.split}", counts, snapshots, draft.folder)
    facts = totals.facts()
    return facts | {
        "length_percentiles": counts.percentiles(),
        "contexts": counts.contexts(facts["tokens"]),
        "snapshots": [{"documents": s.documents, "length_percentiles": s.percentiles()} for s in snapshots],
    }


def _add(totals: LabelTotals, batch: pa.RecordBatch) -> None:
    totals.add(batch["source"], to_numpy(batch["size"]), to_numpy(batch["text_bytes"]))
