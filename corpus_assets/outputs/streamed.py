"""Makes a `.bin` in one pass from start to end, looking at every token on the way."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, bytes_and_offsets, to_numpy
from corpus_assets.bulk_io import BulkWriter, read_ahead
from corpus_assets.checks.inspection import Scan
from corpus_assets.disk import link
from corpus_assets.shards.encoding import Recipe
from corpus_assets.shards.shard import TOKENS
from corpus_assets.shards.tables import Piece, batches_of
from corpus_assets.workers.pool import Pool

# For smaller pieces a thread that reads ahead costs more than it hides.
_READ_AHEAD_TOKENS = 1_000_000


def _read(pieces: Sequence[Piece]) -> Iterator[pa.RecordBatch]:
    batches = batches_of(pieces, ["tokens"])
    return read_ahead(batches) if any(piece.tokens > _READ_AHEAD_TOKENS for piece in pieces) else batches


class Inspection:
    """What has been seen of one pair's tokens."""

    def __init__(self, pool: Pool, recipe: Recipe) -> None:
        self.scan = Scan()
        self.truncated: list[int] = []
        self._pool, self._recipe, self._documents = pool, recipe, 0

    def tokens_of(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Array]:
        recipe = self._recipe
        for batch in batches:
            self._pool.check()
            data, offsets = bytes_and_offsets(batch["tokens"])
            ids, is_cut = data.view(recipe.dtype), to_numpy(batch["truncated"])
            self.scan.look_at(
                self._documents, offsets // ids.itemsize, ids, is_cut, recipe.markers, recipe.tokenizer.eod_id
            )
            self.truncated += (self._documents + np.flatnonzero(is_cut)).tolist()
            self._documents += len(batch)
            yield data


class StreamedBin:
    def __init__(self, pool: Pool, recipe: Recipe, path: Path) -> None:
        self.path, self.writer, self._seen = path, BulkWriter(path), Inspection(pool, recipe)
        self.pieces = 0
        """How many are written."""
        self._progress = pool.progress

    @property
    def outcome(self) -> tuple[Scan, list[int]]:
        """What was seen, and which documents are cut."""
        return replace(self._seen.scan, hash=self.writer.hash), self._seen.truncated

    def append(self, pieces: Sequence[Piece]) -> None:
        self.write(_read(pieces))
        self.pieces += len(pieces)

    def write(self, batches: Iterable[pa.RecordBatch]) -> None:
        for data in self._seen.tokens_of(batches):
            self.writer.write(data)
            self._progress.reach("merge", str(self.path), self.writer.position)


def link_shard(pool: Pool, whole: Piece, recipe: Recipe, path: Path) -> Scan:
    """One whole shard's tokens are a `.bin` as they stand, so they are looked at but not copied."""
    seen, stored = Inspection(pool, recipe), whole.shard.result
    for _ in seen.tokens_of(_read([whole])):
        pass
    link(stored.folder / TOKENS, path)
    return replace(seen.scan, hash=stored.files[TOKENS][1])
