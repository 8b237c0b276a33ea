"""Gives back the text of a tokenized shard, whatever the tokenizer.

Tokens are spelled out from a table, and checked against the hash that is stored with each document. The texts that
fail are read from the shard's file, once, and kept.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from corpus_assets.arrays import Array, as_binary, bytes_and_offsets, from_numpy, offsets_of, to_numpy
from corpus_assets.errors import CorpusError
from corpus_assets.matching.facts import Rows
from corpus_assets.matching.rereading import at_hand, reread
from corpus_assets.readers.batches import Batch
from corpus_assets.readers.reading import read_chunks
from corpus_assets.shards.encoding import Encoding
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.spellings import spellings_of
from corpus_assets.shards.tables import Piece
from corpus_assets.store.results import Result
from corpus_assets.store.store import Store
from corpus_assets.workers.pool import Pool

TEXTS = "texts.arrow"
ENDS = "ends.npy"
"""The last row of each batch of texts."""
# What one job spells out.
PART_DOCUMENTS, PART_TOKENS = 1 << 19, 32_000_000
_SCHEMA = pa.schema([("row", pa.int64()), ("text", pa.large_binary())])


def parts_of(pool: Pool, shard: TokenizedShard) -> list[Piece]:
    whole = Piece.whole(0, shard)
    return whole.parts(PART_DOCUMENTS, PART_TOKENS) if pool.has_processes else [whole]


def write_texts(pool: Pool, store: Store, shard: TokenizedShard, folder: Path) -> int:
    rows = np.concatenate([*pool.spread(_misspelled, [(part,) for part in parts_of(pool, shard)])])

    def wanted(batch: Batch) -> pa.RecordBatch:
        whole = pa.RecordBatch.from_arrays([from_numpy(batch.rows), batch.texts], schema=_SCHEMA)
        return whole.filter(from_numpy(rows.take(np.searchsorted(rows, batch.rows), mode="clip") == batch.rows))

    if not len(rows):
        return 0
    ends, count = [], 0
    with pa.ipc.new_file(str(folder / TEXTS), _SCHEMA, options=pa.ipc.IpcWriteOptions(compression="zstd")) as file:
        for batch in filter(len, reread(pool, store, shard, shard.encoding.reading, wanted)):
            file.write_batch(batch)
            ends.append(batch["row"][-1].as_py())
            count += len(batch)
    if count != len(rows):
        raise CorpusError(
            f"{shard.file.name} gave other rows than when it was tokenized. Make its transform repeatable."
        )
    np.save(folder / ENDS, np.array(ends, "<i8"))
    return count


def texts_in(batch: pa.RecordBatch, encoding: Encoding, kept: Result[Rows]) -> pa.LargeBinaryArray:
    """`batch` has "tokens" and "row". A text may gain a space at its start."""
    texts, rows = _spelled(batch, encoding), to_numpy(batch["row"])
    if not kept.facts["rows"]:
        return texts
    parts, taken, count = [texts], np.arange(len(rows)), len(rows)
    for stored in _stored(kept, rows[0], rows[-1]):
        _, ours, theirs = np.intersect1d(rows, to_numpy(stored["row"]), assume_unique=True, return_indices=True)
        taken[ours] = count + theirs
        parts.append(stored["text"])
        count += len(stored)
    return pa.concat_arrays(parts).take(from_numpy(taken))


def text_at(pool: Pool, store: Store, shard: TokenizedShard, row: int, kept: Result[Rows] | None) -> str:
    """Without `kept`, it is read from the shard's file."""
    if kept is None:
        options = replace(shard.encoding.reading, only_rows=(row,))
        with at_hand(pool, store, shard.file, shard.content, keeps=False) as path:
            batches = (batch for chunk in read_chunks(path, shard.file, options) for batch in chunk.parse())
            texts = next(b.texts.filter(from_numpy(b.rows == row)) for b in batches if row in b.rows)
    else:
        whole = Piece.whole(0, shard)
        is_it = np.concatenate([to_numpy(batch["row"]) == row for batch in whole.batches(["row"])])
        [batch] = whole.keeping(is_it, whole.sizes()).batches(["tokens", "row"])
        texts = texts_in(batch, shard.encoding, kept)
    return str(texts[0].as_py().decode())


def _stored(kept: Result[Rows], first_row: int, last_row: int) -> Iterator[pa.RecordBatch]:
    ends = np.load(kept.checked(ENDS))
    first, last = np.searchsorted(ends, [first_row, last_row]).tolist()
    with pa.OSFile(str(kept.checked(TEXTS))) as source:
        yield from map(pa.ipc.open_file(source).get_batch, range(first, min(last + 1, len(ends))))


def _misspelled(pool: Pool, piece: Piece) -> Array:
    def rows(batch: pa.RecordBatch) -> Array:
        data, offsets = bytes_and_offsets(_spelled(batch, piece.shard.encoding))
        # SentencePiece puts a space before the text.
        has_space = np.diff(offsets) == to_numpy(batch["text_bytes"]) + 1
        has_space[has_space] = data[offsets[:-1][has_space]] == ord(" ")
        view, spans = data.data, zip((offsets[:-1] + has_space).tolist(), offsets[1:].tolist(), strict=True)
        found = [xxhash.xxh3_128_digest(view[start:stop]) for start, stop in spans]
        return np.extract(np.array(found, "S16") != np.array(batch["hash"].to_pylist(), "S16"), to_numpy(batch["row"]))

    batches = piece.batches(["tokens", "row", "hash", "text_bytes"])
    return np.concatenate([np.zeros(0, np.int64), *pool.map(rows, batches)])


def _spelled(batch: pa.RecordBatch, encoding: Encoding) -> pa.LargeBinaryArray:
    data, offsets = bytes_and_offsets(batch["tokens"])
    ids, offsets, markers = data.view(encoding.dtype), offsets // encoding.width, encoding.markers
    is_text = np.ones(len(ids), bool)
    for step in range(len(markers.before)):
        is_text[offsets[:-1] + step] = False
    for step in range(len(markers.after)):
        is_text[offsets[1:] - 1 - step] = False
    text, places = bytes_and_offsets(spellings_of(encoding.tokenizer).take(from_numpy(ids[is_text])))
    return as_binary(text, places[offsets_of(to_numpy(batch["length"]))])
