"""Token counts by source label, from the shards' tables."""

from collections import Counter
from collections.abc import Sequence

from corpus_assets.arrays import to_numpy
from corpus_assets.reports.labels import LabelTotals
from corpus_assets.shards.shard import CountFacts, TokenizedShard
from corpus_assets.shards.tables import Piece, batches_of
from corpus_assets.workers.pool import Pool


def count_shards(pool: Pool, shards: Sequence[TokenizedShard]) -> CountFacts:
    totals, dropped = LabelTotals(), Counter[str]()
    for batch in batches_of([Piece.whole(0, shard) for shard in shards], ["source", "text_bytes"]):
        totals.add(batch["source"], to_numpy(batch["size"]), to_numpy(batch["text_bytes"]))
    for shard in shards:
        dropped.update(shard.result.facts["dropped"])
    rows = sum(shard.result.facts["rows"] for shard in shards)
    return {**totals.facts(), "rows": rows, "dropped": dict(sorted(dropped.items()))}
