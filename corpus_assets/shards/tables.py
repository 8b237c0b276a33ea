"""Reads documents out of tokenized shards: their facts, and their tokens if asked."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus_assets.arrays import Array, Mask, as_binary, bytes_and_offsets, from_numpy, offsets_of, repeated, to_numpy
from corpus_assets.bulk_io import BulkReader
from corpus_assets.errors import DamagedResult
from corpus_assets.hashing import hash_bytes
from corpus_assets.shards.shard import TABLE, TOKENS, TokenizedShard, part_name
from corpus_assets.shards.spans import SPANS, whole_spans

SCHEMA = pa.schema(
    [
        ("length", pa.int32()),  # in tokens, without markers
        ("text_bytes", pa.int32()),
        ("row", pa.int64()),
        ("id", pa.string()),
        ("source", pa.string()),
        ("hash", pa.binary(16)),  # XXH3-128 of the text
    ]
)
TOKENS_HASH = b"tokens"
# The tables of small shards are joined up to this many rows, to spare their readers the overhead.
JOINED_ROWS = 16_384
JOINED_BYTES = 16 << 20


class Start(NamedTuple):
    """A place in a shard, between two batches of its table."""

    part: int = 0
    batch: int = 0
    token: int = 0
    """These two count from the start of the part."""
    row: int = 0


@dataclass(frozen=True)
class Piece:
    """Some of one shard's documents, in their order."""

    number: int
    """The shard's place among those of the split."""
    shard: TokenizedShard
    documents: int
    tokens: int
    mask: bytes | None = None
    """A bit per document of the shard; None if all are in."""
    cut: int | None = None
    """The size that its last document is cut to."""
    start: Start = field(default_factory=Start)
    """Only the parts of a piece start later, and they are only read."""

    @classmethod
    def whole(cls, number: int, shard: TokenizedShard) -> "Piece":
        return cls(number, shard, shard.documents, shard.tokens)

    def sizes(self) -> NDArray[np.int32]:
        return np.concatenate([np.zeros(0, np.int32), *(to_numpy(batch["size"]) for batch in self.batches(()))])

    def keeping(self, keep: NDArray[np.bool_], sizes: Array) -> "Piece":
        """`keep` and `sizes` have an entry for each document that is in now."""
        if keep.all():
            return self
        members = (
            np.ones(self.shard.documents, bool) if self.mask is None else _bits(self.mask, 0, self.shard.documents)
        )
        members[members.copy()] = keep
        return replace(
            self,
            documents=int(keep.sum()),
            tokens=int(sizes.sum(where=keep, dtype=np.int64)),
            mask=np.packbits(members).tobytes(),
            cut=self.cut if keep[-1] else None,
        )

    def slice(self, start: int, stop: int, sizes: Array) -> "Piece":
        keep = np.zeros(self.documents, bool)
        keep[start:stop] = True
        return self.keeping(keep, sizes)

    def uncut(self) -> "Piece":
        whole = replace(self, cut=None)
        return self if self.cut is None else replace(whole, tokens=int(whole.sizes().sum(dtype=np.int64)))

    def emptied(self) -> "Piece":
        return replace(self, documents=0, tokens=0, mask=b"", cut=None)

    def parts(self, most_documents: int, most_tokens: int) -> list["Piece"]:
        """Cuts it between the batches of its table, so that jobs can read the parts side by side."""
        parts, documents, tokens = [], self.documents, self.tokens
        part = replace(self, documents=0, tokens=0, cut=None)
        for start, _, sizes, keep, _ in self._stored(()):
            if (part.documents >= most_documents or part.tokens >= most_tokens) and part.documents < documents:
                parts.append(part)
                documents, tokens = documents - part.documents, tokens - part.tokens
                part = replace(part, documents=0, tokens=0, start=start)
            kept = sizes if keep is None else sizes[keep]
            part = replace(
                part, documents=part.documents + len(kept), tokens=part.tokens + int(kept.sum(dtype=np.int64))
            )
        return [*parts, replace(part, documents=documents, tokens=tokens, cut=self.cut)]

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Each has "length", "size" (with markers), "truncated", and `columns`: of SCHEMA's, and those that follow.

        They are "shard", "tokens", "spans" (of the trained tokens) and "before" (how many markers come first).
        """
        if not (left := self.documents):
            return
        result, width = self.shard.result, self.shard.encoding.width
        with ExitStack() as stack:
            reader = functools.cache(
                lambda part: stack.enter_context(BulkReader(result.folder / part_name(TOKENS, part)))
            )
            for start, found, sizes, keep, tokens_hash in self._stored(columns):
                if not len(sizes) or (keep is not None and not keep.any()):
                    continue
                if "tokens" in columns:
                    offsets = offsets_of(sizes) * width
                    data = reader(start.part).read(start.token * width, int(offsets[-1]))
                    if hash_bytes(data.data).encode() != tokens_hash:
                        raise DamagedResult(result.folder)
                    found["tokens"] = as_binary(data, offsets)
                batch = self._completed(found, sizes, columns)
                if keep is not None and not keep.all():
                    batch = batch.filter(from_numpy(keep))
                left -= len(batch)
                if not left and self.cut is not None:
                    batch = cut_to(batch, np.append(to_numpy(batch["size"])[:-1], self.cut), self.shard)
                yield batch
                if not left:
                    return
        raise DamagedResult(result.folder)

    def _stored(self, columns: Sequence[str]) -> Iterator[tuple[Start, dict[str, pa.Array], Array, Mask | None, bytes]]:
        """For each batch of the table: its place, its columns, its sizes, which rows are in, and its tokens' hash."""
        result, (first_part, first, token, row) = self.shard.result, self.start
        names = [*SCHEMA.names, SPANS.name] if self.shard.has_masks else SCHEMA.names
        stored = [number for number, name in enumerate(names) if name == "length" or name in columns]
        options = pa.ipc.IpcReadOptions(included_fields=stored, use_threads=False)
        for part in range(first_part, self.shard.parts):
            name = part_name(TABLE, part)
            with _opened(result.checked(name), result.files[name][0]) as source:
                table = pa.ipc.open_file(source, options=options)
                for number in range(first, table.num_record_batches):
                    batch, metadata = table.get_batch_with_custom_metadata(number)
                    found = dict(zip(batch.schema.names, batch.columns, strict=True))
                    sizes = to_numpy(found["length"]) + np.int32(self.shard.encoding.markers.count)
                    keep = None if self.mask is None else _bits(self.mask, row, len(batch))
                    yield Start(part, number, token, row), found, sizes, keep, metadata[TOKENS_HASH]
                    row, token = row + len(batch), token + int(sizes.sum(dtype=np.int64))
            first = token = 0

    def _completed(self, found: dict[str, pa.Array], sizes: Array, columns: Sequence[str]) -> pa.RecordBatch:
        found |= {"size": from_numpy(sizes), "truncated": from_numpy(np.zeros(len(sizes), bool))}
        if "spans" in columns:
            # It goes last, so that the batches of conversations and of plain text can be joined.
            found["spans"] = found.pop("spans") if self.shard.has_masks else whole_spans(sizes)
        if "before" in columns:
            found["before"] = from_numpy(np.full(len(sizes), len(self.shard.encoding.markers.before), np.int32))
        if "shard" in columns:
            found["shard"] = from_numpy(np.full(len(sizes), self.number, np.int32))
        if "source" in columns and self.shard.file.label is not None:
            found["source"] = repeated(self.shard.file.label, len(sizes))
        return pa.RecordBatch.from_arrays([*found.values()], [*found])


def _bits(mask: bytes, start: int, count: int) -> Mask:
    return np.unpackbits(np.frombuffer(mask, np.uint8, offset=start // 8), count=start % 8 + count)[start % 8 :].view(
        bool
    )


def _opened(path: Path, size: int) -> pa.NativeFile:
    # Arrow reads a file through its I/O threads, and for a small one that takes longer than the reading.
    return pa.BufferReader(path.read_bytes()) if size < 1 << 20 else pa.OSFile(str(path))


def cut_to(batch: pa.RecordBatch, sizes: Array, like: TokenizedShard) -> pa.RecordBatch:
    """Shortens the documents that are larger than `sizes`, and marks them."""
    is_cut = sizes < to_numpy(batch["size"])
    if not is_cut.any():
        return batch
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    before = to_numpy(batch["before"]) if "before" in columns else len(like.encoding.markers.before)
    lengths = np.clip(sizes - before, 0, to_numpy(batch["length"]))
    columns["size"], columns["length"] = from_numpy(sizes.astype(np.int32)), from_numpy(lengths.astype(np.int32))
    columns["truncated"] = from_numpy(is_cut | to_numpy(batch["truncated"]))
    if "tokens" in columns:
        data, offsets = bytes_and_offsets(columns["tokens"])
        kept = sizes.astype(np.int64) * like.encoding.width
        # The data alternates between runs to keep and the tails to drop.
        edges = np.column_stack((offsets[:-1] + kept, offsets[1:]))[is_cut].ravel()
        columns["tokens"] = as_binary(np.concatenate(np.split(data, edges)[::2]), offsets_of(kept))
    return pa.RecordBatch.from_arrays([*columns.values()], [*columns])


def batches_of(pieces: Iterable[Piece], columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    batches = (batch for piece in pieces for batch in piece.batches(columns))
    if "tokens" in columns:
        yield from batches
        return
    held, rows, size = [], 0, 0
    for batch in batches:
        held.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        if rows >= JOINED_ROWS or size >= JOINED_BYTES or len(held) == 1024:
            yield pa.concat_batches(held)
            held, rows, size = [], 0, 0
    if held:
        yield pa.concat_batches(held)


def hashes_of(batch: pa.RecordBatch) -> NDArray[np.uint64]:
    """Each document's hash as two numbers, the same on every machine."""
    column = batch["hash"]
    return np.frombuffer(column.buffers()[1], "<u8", 2 * len(column), 16 * column.offset).reshape(-1, 2)
