"""Where each of a split's documents came from."""

from pathlib import Path

import pyarrow as pa

from corpus_assets.arrays import strings
from corpus_assets.formats.origins import write_origins
from corpus_assets.splits.selection import Selection
from corpus_assets.workers.pool import Pool


def trace_origins(pool: Pool, selection: Selection, path: Path) -> None:
    corpora = strings([shard.corpus for shard in selection.shards])
    files = strings([shard.file.name for shard in selection.shards])

    def named(batch: pa.RecordBatch) -> pa.RecordBatch:
        pool.check()
        batch = batch.append_column("corpus", corpora.take(batch["shard"]))
        return batch.append_column("file", files.take(batch["shard"]))

    write_origins(path, map(named, selection.load().batches(["shard", "row", "id", "source"])))
