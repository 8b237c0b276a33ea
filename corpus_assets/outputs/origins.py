"""Where each of a split's documents came from."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from corpus_assets.arrays import strings
from corpus_assets.bulk_io import read_ahead
from corpus_assets.formats.origins import row_groups, write_origins
from corpus_assets.splits.scratch import open_scratch
from corpus_assets.splits.sections import Section
from corpus_assets.splits.selection import Selection
from corpus_assets.workers.pool import Pool

COLUMNS = ("shard", "row", "id", "source")


def trace_origins(pool: Pool, selection: Selection, path: Path) -> None:
    names = [(shard.corpus, shard.file.name) for shard in selection.shards]
    with open_scratch(pool, selection.store) as scratch:
        pool.apart(_write, selection.load().sections(scratch, COLUMNS), names, path)


def _write(pool: Pool, sections: Sequence[Section], names: list[tuple[str, str]], path: Path) -> None:
    corpora, files = (strings([*column]) for column in zip(*names, strict=True))

    def named(batch: pa.RecordBatch) -> pa.RecordBatch:
        pool.check()
        batch = batch.append_column("corpus", corpora.take(batch["shard"]))
        return batch.append_column("file", files.take(batch["shard"]))

    batches = (named(batch) for section in sections for batch in section.batches(COLUMNS))
    # One thread must encode the whole file, so another gets its rows ready.
    write_origins(path, read_ahead(row_groups(batches)))
