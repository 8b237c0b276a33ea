"""Runs work on each batch of a file: its parts in several processes, and each part's batches on several cores."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from corpus_assets.errors import CorpusError
from corpus_assets.readers.batches import Batch, Chunk, Part, Tally
from corpus_assets.readers.options import ReadOptions
from corpus_assets.readers.reading import read_chunks, refuse_textless, split_file
from corpus_assets.sources.files import SourceFile
from corpus_assets.tokenization.encoder import Encoded, Encoder, EngineMismatch
from corpus_assets.workers.pool import Pool

R = TypeVar("R")

# A small dictionary-encoded chunk can expand to any size. What comes after this much is taken batch by batch.
MOST_CHUNK_BYTES = 20 << 20
# Of text. Small enough that no process is left with much when the others have finished.
PART_BYTES = 256 << 20


@dataclass(frozen=True)
class Reading:
    path: Path
    file: SourceFile
    options: ReadOptions
    part: Part | None = None
    number: int = 0
    """Of the part."""


def read_in_parts(
    pool: Pool, whole: Reading, job: Callable[..., tuple[Tally, R]], *arguments: Any
) -> tuple[Tally, Sequence[R]]:
    """Runs `job(pool, reading, *arguments)` on each part, and accounts for all the file's rows."""
    path, file, options = whole.path, whole.file, whole.options
    parts = split_file(path, file, PART_BYTES // options.effort, pool.map) if pool.has_processes else []
    readings = [Reading(path, file, options, part, number) for number, part in enumerate(parts)] or [whole]
    tally, results = Tally(), []
    for counted, result in pool.spread(job, [(reading, *arguments) for reading in readings]):
        tally.add(counted)
        results.append(result)
        pool.progress.reach("tokenize", file.name, file.size * len(results) // len(readings))
    refuse_textless(file, options, tally)
    return tally, results


def map_batches(pool: Pool, reading: Reading, work: Callable[[Batch], R], tally: Tally) -> Iterator[R]:
    """Yields the results in the file's order, and accounts for the rows in `tally`."""

    def on_batch(batch: Batch) -> tuple[Tally, R]:
        return batch.tally, work(batch)

    def on_chunk(chunk: Chunk) -> tuple[int, list[tuple[Tally, R]], Iterator[Batch]]:
        batches, done, size = iter(chunk.parse()), [], 0
        for batch in batches:
            done.append(on_batch(batch))
            if (size := size + batch.texts.nbytes + batch.ids.nbytes + batch.labels.nbytes) > MOST_CHUNK_BYTES:
                break
        return chunk.file_position, done, batches

    options = replace(reading.options, run_python=pool.run_python)
    with closing(read_chunks(reading.path, reading.file, options, reading.part)) as chunks:
        for position, done, rest in pool.map(on_chunk, chunks):
            for counted, result in itertools.chain(done, pool.map(on_batch, rest)):
                tally.add(counted)
                yield result
            pool.progress.reach("tokenize", reading.file.name, position)


def encode_batch(encoder: Encoder, batch: Batch, file: SourceFile) -> Encoded:
    with naming_row(batch, file):
        return encoder.encode(batch.texts)


@contextmanager
def naming_row(batch: Batch, file: SourceFile) -> Iterator[None]:
    try:
        yield
    except EngineMismatch as mismatch:
        raise CorpusError(
            f"{file.where(int(batch.rows[mismatch.document]))}: gigatoken and the reference gave different ids, "
            "so nothing was stored. Please report this, with the tokenizer and the document."
        ) from None
    except CorpusError as error:
        raise CorpusError(f"{file.where(int(batch.rows[0]))} or shortly after: {error}") from None
