"""Where each of a split's documents came from."""

from pathlib import Path

import pyarrow as pa

from corpus_assets.arrays import strings
from corpus_assets.formats.origins import write_origins
from corpus_assets.splits.scratch import open_scratch
from corpus_assets.splits.selection import Selection
from corpus_assets.workers.pool import Pool


def trace_origins(pool: Pool, selection: Selection, path: Path) -> None:
    corpora = strings([shard.corpus for shard in selection.shards])
    files = strings([shard.file.name for shard in selection.shards])

    def named(batch: pa.RecordBatch) -> pa.RecordBatch:
        pool.check()
        batch = batch.append_column("corpus", corpora.take(batch["shard"]))
        return batch.append_column("file", files.take(batch["shard"]))

    columns = ["shard", "row", "id", "source"]
    with open_scratch(pool, selection.store) as scratch:
        sections = selection.load().sections(scratch, columns)
        write_origins(path, (named(batch) for section in sections for batch in section.batches(columns)))
