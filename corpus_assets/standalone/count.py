"""Counts the tokens in files for several tokenizers at once, keeping none of them."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from corpus_assets.arrays import Array, bytes_and_offsets
from corpus_assets.readers.batches import Batch, Tally
from corpus_assets.readers.options import ReadOptions
from corpus_assets.reports.labels import LabelTotals
from corpus_assets.shards.batching import encode_batch, map_batches
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.fingerprints import refuse_change, stamp_of
from corpus_assets.tokenization.encoder import Encoder
from corpus_assets.workers.pool import Pool


@dataclass
class FileCount:
    file: SourceFile
    totals: list[LabelTotals]
    """One for each encoder."""
    tally: Tally = field(default_factory=Tally)


@dataclass(frozen=True)
class Counts:
    files: list[FileCount]
    totals: list[LabelTotals]
    tally: Tally


def count_files(
    pool: Pool, files: Sequence[SourceFile], options: ReadOptions, encoders: Sequence[Encoder], markers: int
) -> Counts:
    pool.progress.expect("tokenize", sum(file.size for file in files))
    counted = pool.run(_count_file, [(file, options, encoders, markers) for file in files])
    counts = Counts(counted, [LabelTotals() for _ in encoders], Tally())
    for file in counted:
        counts.tally.add(file.tally)
        for totals, theirs in zip(counts.totals, file.totals, strict=True):
            totals.update(theirs)
    return counts


def _count_file(
    pool: Pool, file: SourceFile, options: ReadOptions, encoders: Sequence[Encoder], markers: int
) -> FileCount:
    def measure(batch: Batch) -> tuple[object, Array, list[Array]]:
        sizes = [encode_batch(encoder, batch, file).lengths + markers for encoder in encoders]
        return batch.labels, np.diff(bytes_and_offsets(batch.texts)[1]), sizes

    def count(path: Path) -> FileCount:
        counted, stamp = FileCount(file, [LabelTotals() for _ in encoders]), stamp_of(path)
        with pool.file_turns:
            for labels, text_bytes, sizes in map_batches(pool, path, file, options, measure, counted.tally):
                for totals, theirs in zip(counted.totals, sizes, strict=True):
                    totals.add(labels, theirs, text_bytes)
        refuse_change(path, stamp, file.name)
        return counted

    if file.is_local:
        return count(Path(file.location))
    from corpus_assets.sources.fetching import fetch

    with tempfile.TemporaryDirectory(prefix="corpus-assets-") as folder:
        fetch(file, Path(folder, "data"), lambda _: pool.check())
        return count(Path(folder, "data"))
