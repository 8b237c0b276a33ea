"""Runs work on each batch of a file, across the pool's cores."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from corpus_assets.errors import CorpusError
from corpus_assets.readers.batches import Batch, Chunk, Tally
from corpus_assets.readers.options import ReadOptions
from corpus_assets.readers.reading import read_chunks, refuse_textless
from corpus_assets.sources.files import SourceFile
from corpus_assets.tokenization.encoder import Encoded, Encoder, EngineMismatch
from corpus_assets.workers.pool import Pool

R = TypeVar("R")

# A small dictionary-encoded chunk can expand to any size. What comes after this much is taken batch by batch.
MOST_CHUNK_BYTES = 20 << 20


def map_batches(
    pool: Pool, path: Path, file: SourceFile, options: ReadOptions, work: Callable[[Batch], R], tally: Tally
) -> Iterator[R]:
    """Yields the results in the file's order, and accounts for its rows in `tally`."""

    def on_batch(batch: Batch) -> tuple[Tally, R]:
        return batch.tally, work(batch)

    def on_chunk(chunk: Chunk) -> tuple[int, list[tuple[Tally, R]], Iterator[Batch]]:
        batches, done, size = iter(chunk.parse()), [], 0
        for batch in batches:
            done.append(on_batch(batch))
            if (size := size + batch.texts.nbytes + batch.ids.nbytes + batch.labels.nbytes) > MOST_CHUNK_BYTES:
                break
        return chunk.file_position, done, batches

    with closing(read_chunks(path, file, options)) as chunks:
        for position, done, rest in pool.map(on_chunk, chunks):
            for counted, result in itertools.chain(done, pool.map(on_batch, rest)):
                tally.add(counted)
                yield result
            pool.progress.reach("tokenize", file.name, position)
    refuse_textless(file, options, tally)


def encode_batch(encoder: Encoder, batch: Batch, file: SourceFile) -> Encoded:
    try:
        return encoder.encode(batch.texts)
    except EngineMismatch as mismatch:
        raise CorpusError(
            f"{file.where(int(batch.rows[mismatch.document]))}: gigatoken and the reference gave different ids, "
            "so nothing was stored. Please report this, with the tokenizer and the document."
        ) from None
    except CorpusError as error:
        raise CorpusError(f"{file.where(int(batch.rows[0]))} or shortly after: {error}") from None
