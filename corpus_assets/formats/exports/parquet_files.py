"""The files of the `parquet` export. Each holds one stretch of the split, which is packed and written by itself.

input_ids        list<int32>   a document, or the documents of a pack; unpadded
seq_lengths      list<int32>   the tokens of each
documents        list<int64>   the row of each in SPLIT.documents.parquet
assistant_masks  list<int8>    1 where the loss counts; only in a split with masks
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpus_assets.arrays import (
    Array,
    Mask,
    as_binary,
    bytes_and_offsets,
    from_numpy,
    offsets_of,
    spans,
    strings,
    to_numpy,
)
from corpus_assets.bulk_io import BulkWriter
from corpus_assets.formats.exports.exported import Exported
from corpus_assets.formats.exports.packing import Pieces, cut, pack
from corpus_assets.formats.megatron import STEP, Column, Index, mask_path
from corpus_assets.formats.origins import Origins

# What a job holds in memory. A file's last pack may be nearly empty, so long packs get longer files.
FILE_TOKENS = 1 << 25
FILE_PACKS = 128
# Planning a document takes about as much memory as this many tokens do.
DOCUMENT_TOKENS = 64
# A reader that streams holds one row group at a time.
GROUP_TOKENS = 1 << 20


@dataclass(frozen=True)
class ParquetFile:
    target: Path
    source: Exported
    first_document: int
    ranges: list[tuple[Index, int, int]]
    """Of documents."""

    def write(self) -> tuple[str | None, Counter[str]]:
        """The file's hash, unless it would have no rows, and the counts for the manifest's `packing`."""
        sizes = np.concatenate([pair.sizes.read(start, stop) for pair, start, stop in self.ranges], dtype=np.int64)
        values = {"input_ids": self._read(lambda pair: pair.tokens)}
        if self.source.chat_corpora:
            values["assistant_masks"] = self._read(_mask_of)
        if length := self.source.pack_length:
            pieces, counts = self._pieces(sizes, length, values.get("assistant_masks"))
            order, rows = pack(pieces, length)
            counts["packs"] = len(rows) - 1 if len(order) else 0
        else:
            # TRL fails on a row without tokens.
            pieces, counts = Pieces(np.arange(len(sizes)), offsets_of(sizes)[:-1], sizes).only(sizes > 0), Counter()
            order, rows = np.arange(len(pieces.sizes)), np.arange(len(pieces.sizes) + 1)
        if not len(order):
            return None, counts
        groups, content = self._groups(pieces, order, rows, values), pa.BufferOutputStream()
        first = next(groups)
        with pq.ParquetWriter(
            content, first.schema, compression="zstd", use_dictionary=False, write_statistics=False
        ) as parquet:
            for group in itertools.chain([first], groups):
                parquet.write_batch(group)
        self.target.parent.mkdir(exist_ok=True)
        with BulkWriter(self.target) as writer:
            writer.write(content.getvalue())
        return writer.hash, counts

    def _read(self, column_of: Callable[[Index], Column]) -> Array:
        parts = []
        for pair, start, stop in self.ranges:
            first, last = pair.offsets.mapped()[[start, stop - 1]] // pair.width
            parts.append(column_of(pair).read(int(first), int(last + pair.sizes.mapped()[stop - 1])))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _pieces(self, sizes: Array, length: int, mask: Array | None) -> tuple[Pieces, Counter[str]]:
        is_chat, long = self._conversations(len(sizes)), self.source.pack_long
        is_dropped = (sizes > length) & (is_chat if long is None else long == "drop")
        needed = np.where(is_dropped, 0, -(-sizes // length))
        pieces = cut(sizes, length, np.minimum(needed, 1) if long == "truncate" else needed)
        if mask is not None:
            pieces = pieces.only(_trains(pieces, mask) | ~is_chat[pieces.documents])
        kept = np.bincount(pieces.documents, pieces.sizes, len(sizes)).astype(np.int64)
        counts = {
            "documents": kept > 0,
            "tokens": kept,
            "documents_split": (sizes > length) & (kept > 0) & (long != "truncate"),
            "documents_cut": (kept > 0) & (kept < sizes),
            "tokens_cut": (sizes - kept)[kept > 0],
            "documents_too_long": is_dropped,
            "tokens_too_long": sizes[is_dropped],
            "documents_untrained": (kept == 0) & ~is_dropped,
            "tokens_untrained": sizes[(kept == 0) & ~is_dropped],
        }
        return pieces, Counter({name: int(each.sum()) for name, each in counts.items()})

    def _conversations(self, count: int) -> Mask:
        """A mixture may hold both kinds of document, and a mask of all ones does not say which."""
        if not self.source.chat_corpora:
            return np.zeros(count, bool)
        origins, start, found = Origins(self.source.documents), self.first_document, []
        for group, (first, stop) in enumerate(itertools.pairwise(origins.starts)):
            if first < start + count and stop > start:
                is_chat = pc.is_in(origins.group(group)["corpus"], strings([*self.source.chat_corpora]))
                found.append(to_numpy(is_chat.combine_chunks())[max(start - first, 0) : start + count - first])
        return np.concatenate(found)

    def _groups(self, pieces: Pieces, order: Array, rows: Array, values: dict[str, Array]) -> Iterator[pa.RecordBatch]:
        # Every other item is a gap between pieces, so Arrow can gather them with no index for each token.
        edges = _edges(pieces)
        items = {name: as_binary(data, edges * data.itemsize) for name, data in values.items()}
        row_starts = offsets_of(pieces.sizes[order])[rows]
        for start, stop in spans(np.diff(row_starts), GROUP_TOKENS):
            chosen = order[rows[start] : rows[stop]]
            by_piece, by_token = rows[start : stop + 1], row_starts[start : stop + 1]
            taken = {
                name: bytes_and_offsets(column.take(from_numpy(2 * chosen)))[0].view(values[name].dtype)
                for name, column in items.items()
            }
            columns = {
                "input_ids": _lists(taken.pop("input_ids").astype(np.int32, copy=False), by_token),
                "seq_lengths": _lists(pieces.sizes[chosen].astype(np.int32), by_piece),
                "documents": _lists(pieces.documents[chosen] + self.first_document, by_piece),
            }
            yield pa.record_batch(columns | {name: _lists(mask, by_token) for name, mask in taken.items()})


def parquet_files(source: Exported, folder: Path) -> list[ParquetFile]:
    """They are cut between documents, at places that do not depend on how the split is cut into pairs."""
    limit = max(FILE_TOKENS, FILE_PACKS * (source.pack_length or 0))
    files: dict[int, ParquetFile] = {}
    # Each job is sent a copy, and needs only its own pairs.
    bare = replace(source, pairs=(), pair_hashes=())
    documents = weight = 0
    for pair in source.pairs:
        for part, sizes in enumerate(pair.sizes.parts()):
            starts = weight + offsets_of(sizes.astype(np.int64) + DOCUMENT_TOKENS)
            numbers, firsts, counts = np.unique(starts[:-1] // limit, return_index=True, return_counts=True)
            for number, first, count in zip(numbers.tolist(), firsts.tolist(), counts.tolist(), strict=True):
                new = ParquetFile(folder / f"{len(files):06}.parquet", bare, documents + first, [])
                files.setdefault(number, new).ranges.append((pair, part * STEP + first, part * STEP + first + count))
            documents, weight = documents + len(sizes), int(starts[-1])
    return [*files.values()]


def _mask_of(pair: Index) -> Column:
    return Column(mask_path(pair.prefix), 0, "int8", pair.tokens.count)


def _edges(pieces: Pieces) -> Array:
    """The start and the stop of each in turn."""
    return np.column_stack([pieces.starts, pieces.starts + pieces.sizes]).ravel()


def _trains(pieces: Pieces, mask: Array) -> Mask:
    """Nothing comes before a piece's first token, so that one is never predicted."""
    bounds = _edges(pieces)
    bounds[::2] += 1
    return np.logical_or.reduceat(np.append(mask.view(bool), False), bounds)[::2] & (pieces.sizes > 1)


def _lists(values: Array, offsets: Array) -> pa.ListArray:
    return pa.ListArray.from_arrays(from_numpy((offsets - offsets[0]).astype(np.int32)), from_numpy(values))
