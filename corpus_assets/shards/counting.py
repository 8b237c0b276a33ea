"""Token counts by source label, from the shards' tables."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from corpus_assets.arrays import to_numpy
from corpus_assets.reports.labels import LabelTotals
from corpus_assets.shards.shard import CountFacts, TokenizedShard
from corpus_assets.shards.spans import trained_counts
from corpus_assets.shards.tables import Piece, batches_of
from corpus_assets.workers.pool import Pool


def count_shards(pool: Pool, shards: Sequence[TokenizedShard]) -> CountFacts:
    totals, dropped = LabelTotals(), Counter[str]()
    for batch in batches_of([Piece.whole(0, shard) for shard in shards], counted_columns(shards)):
        add_batch(totals, batch)
    for shard in shards:
        dropped.update(shard.result.facts["dropped"])
    rows = sum(shard.result.facts["rows"] for shard in shards)
    return {**totals.facts(), "rows": rows, "dropped": dict(sorted(dropped.items()))}


def counted_columns(shards: Sequence[TokenizedShard]) -> list[str]:
    return ["source", "text_bytes", *(["spans"] if any(shard.has_masks for shard in shards) else [])]


def add_batch(totals: LabelTotals, batch: pa.RecordBatch) -> None:
    sizes = to_numpy(batch["size"])
    trained = [trained_counts(batch["spans"], sizes)] if "spans" in batch.schema.names else []
    totals.add(batch["source"], sizes, to_numpy(batch["text_bytes"]), *trained)
