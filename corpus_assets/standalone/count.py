"""Counts the tokens in files for several tokenizers at once, keeping none of them."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from corpus_assets.arrays import Array, bytes_and_offsets
from corpus_assets.readers.batches import Batch, Tally
from corpus_assets.readers.options import ReadOptions
from corpus_assets.reports.labels import LabelTotals
from corpus_assets.reports.notes import describe_engine
from corpus_assets.shards.batching import Reading, encode_batch, map_batches, read_in_parts
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.fingerprints import refuse_change, stamp_of
from corpus_assets.tokenization.encoder import shared_encoders
from corpus_assets.tokenization.tokenizer import Tokenizer
from corpus_assets.workers.pool import Pool


@dataclass
class Count:
    totals: list[LabelTotals]
    """One for each tokenizer."""
    engines: list[str]
    tally: Tally

    @classmethod
    def of(cls, parts: Sequence["Count"]) -> "Count":
        count = cls([LabelTotals() for _ in parts[0].totals], parts[0].engines, Tally())
        for part in parts:
            count.tally.add(part.tally)
            for totals, theirs in zip(count.totals, part.totals, strict=True):
                totals.update(theirs)
        return count


def count_files(
    pool: Pool, files: Sequence[SourceFile], options: ReadOptions, tokenizers: Sequence[Tokenizer], markers: int
) -> list[Count]:
    pool.progress.expect("tokenize", size := sum(file.size for file in files))
    pool.fit(size * len(tokenizers))
    return pool.run(_count_file, [(file, options, tokenizers, markers) for file in files])


def _count_file(
    pool: Pool, file: SourceFile, options: ReadOptions, tokenizers: Sequence[Tokenizer], markers: int
) -> Count:
    def count(path: Path) -> Count:
        stamp = stamp_of(path)
        with pool.file_turn():
            _, parts = read_in_parts(pool, Reading(path, file, options), _count_part, tokenizers, markers)
        refuse_change(path, stamp, file.name)
        return Count.of(parts)

    if file.is_local:
        return count(Path(file.location))
    from corpus_assets.sources.fetching import fetch

    with tempfile.TemporaryDirectory(prefix="corpus-assets-") as folder:
        fetch(file, Path(folder, "data"), lambda _: pool.check())
        return count(Path(folder, "data"))


def _count_part(pool: Pool, reading: Reading, tokenizers: Sequence[Tokenizer], markers: int) -> tuple[Tally, Count]:
    encoders = shared_encoders(tokenizers, uses_own_threads=pool.uses_engine_threads)

    def measure(batch: Batch) -> tuple[object, Array, list[Array]]:
        sizes = [encode_batch(encoder, batch, reading.file).lengths + markers for encoder in encoders]
        return batch.labels, np.diff(bytes_and_offsets(batch.texts)[1]), sizes

    engines = [describe_engine(encoder.engine, encoder.why_not_fast) for encoder in encoders]
    count = Count([LabelTotals() for _ in encoders], engines, Tally())
    for labels, text_bytes, sizes in map_batches(pool, reading, measure, count.tally):
        for totals, theirs in zip(count.totals, sizes, strict=True):
            totals.add(labels, theirs, text_bytes)
    return count.tally, count
