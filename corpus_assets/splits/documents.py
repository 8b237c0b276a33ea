"""A split's documents in their final order. The histogram, the merge and origins all read one of these."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus_assets.arrays import Array, Mask, offsets_of, spans, to_numpy
from corpus_assets.hashing import hash_bytes, key_of
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.tables import Piece, batches_of
from corpus_assets.splits import reorder
from corpus_assets.store.store import Store
from corpus_assets.workers.pool import Pool

# A job of this many tokens is long enough to hide its overhead, and short enough to be held in memory.
SECTION_TOKENS = 8_000_000
# Each job that reorders writes a file, and each bucket reads from them all.
SPILLED_TOKENS = 128_000_000
MOST_SECTION_PIECES = 512


class Section(Protocol):
    """Consecutive documents that one job can read by itself."""

    @property
    def tokens(self) -> int: ...

    @property
    def documents(self) -> int: ...

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]: ...


@dataclass(frozen=True)
class InOrder:
    pieces: Sequence[Piece]

    @property
    def documents(self) -> int:
        return sum(piece.documents for piece in self.pieces)

    @property
    def tokens(self) -> int:
        return sum(piece.tokens for piece in self.pieces)

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return batches_of(self.pieces, columns)

    def sizes(self) -> NDArray[np.int32]:
        sizes, filled = np.empty(self.documents, np.int32), 0
        for piece in self.pieces:
            sizes[filled : filled + piece.documents] = piece.sizes()
            filled += piece.documents
        return sizes

    def size_runs(self) -> Iterator[Array]:
        return (to_numpy(batch["size"]) for batch in self.batches(()))

    def keeping(self, runs: Iterator[Mask]) -> "InOrder":
        pieces, left = [], np.zeros(0, bool)
        for piece in self.pieces:
            parts, count = [left], len(left)
            while count < piece.documents:
                parts.append(next(runs))
                count += len(parts[-1])
            keep, left = np.split(np.concatenate(parts) if parts[1:] else left, [piece.documents])
            pieces.append(piece if keep.all() else piece.keeping(keep, piece.sizes()))
        return InOrder(pieces)

    def uncut(self) -> "InOrder":
        return InOrder([piece.uncut() for piece in self.pieces])

    def pairs(self, most_tokens: int | None) -> list["InOrder"]:
        """Each is filled before the next is begun, so documents added at the end change only the last."""
        pairs: list[list[Piece]] = [[]]
        room = most_tokens = most_tokens or self.tokens
        for piece in self.pieces:
            if piece.tokens <= room:
                pairs[-1] += [piece] if piece.documents else []
                room -= piece.tokens
                continue
            sizes = piece.sizes()
            offsets, start = offsets_of(sizes), 0
            while start < piece.documents:
                stop = int(np.searchsorted(offsets, offsets[start] + room, "right")) - 1
                if stop <= start and pairs[-1]:
                    pairs.append([])
                    room = most_tokens
                    continue
                stop = max(stop, start + 1)
                pairs[-1].append(piece.slice(start, stop, sizes))
                room, start = room - pairs[-1][-1].tokens, stop
        return [InOrder(pieces) for pieces in pairs]

    def key(self) -> str:
        return key_of([(p.shard.result.key, p.mask and hash_bytes(p.mask), p.cut) for p in self.pieces if p.documents])

    def sections(self, tokens: int) -> list["InOrder"]:
        parts = [part for piece in self.pieces for part in piece.parts(tokens)]
        # Counting each as a minimum keeps the sections of tiny shards from growing too many.
        weights = np.array([max(part.tokens, tokens // MOST_SECTION_PIECES) for part in parts])
        return [InOrder(parts[start:stop]) for start, stop in spans(weights, tokens)]

    @contextmanager
    def sections_of(self, pairs: Sequence["Documents"], pool: Pool) -> Iterator[Sequence[Sequence[Section]]]:
        yield [InOrder(pair.pieces).sections(SECTION_TOKENS) for pair in pairs]


@dataclass(frozen=True)
class Reordered:
    pieces: Sequence[Piece]
    order: NDArray[np.uint32]
    """For each place in the split, a document of `pieces`. In a mixture one may come several times."""
    final_sizes: NDArray[np.int32]
    """For each place, the document's size after any cut."""
    store: Store

    @property
    def documents(self) -> int:
        return len(self.order)

    @property
    def tokens(self) -> int:
        return int(self.final_sizes.sum(dtype=np.int64))

    def sizes(self) -> NDArray[np.int32]:
        return self.final_sizes

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        if not self.documents:
            return
        with self._spilled(columns, [self.documents], None) as (sections,):
            for section in sections:
                yield from section.batches(columns)

    def size_runs(self) -> Iterator[Array]:
        return iter(np.array_split(self.final_sizes, self.documents // 2**20 + 1))

    def keeping(self, runs: Iterator[Mask]) -> "Reordered":
        keep = np.concatenate([np.zeros(0, bool), *runs])
        return Reordered(self.pieces, self.order[keep], self.final_sizes[keep], self.store)

    def uncut(self) -> "Reordered":
        whole = InOrder(self.pieces).uncut()
        return Reordered(whole.pieces, self.order, whole.sizes()[self.order], self.store)

    def pairs(self, most_tokens: int | None) -> list["Reordered"]:
        cuts = spans(self.final_sizes, most_tokens) if most_tokens else [(0, self.documents)]
        return [Reordered(self.pieces, self.order[a:b], self.final_sizes[a:b], self.store) for a, b in cuts]

    def key(self) -> str:
        return key_of(InOrder(self.pieces).key(), hash_bytes(self.order.data), hash_bytes(self.final_sizes.data))

    def sections_of(
        self, pairs: Sequence["Documents"], pool: Pool
    ) -> AbstractContextManager[Sequence[Sequence[Section]]]:
        return self._spilled(["tokens"], [pair.documents for pair in pairs], pool)

    @contextmanager
    def _spilled(
        self, columns: Sequence[str], counts: list[int], pool: Pool | None
    ) -> Iterator[list[list[reorder.Bucket]]]:
        """Sorts the documents onto the disk. Yields the sections for each run of `counts` documents."""
        with self.store.scratch() as folder:
            groups = [section.pieces for section in InOrder(self.pieces).sections(SPILLED_TOKENS)]
            yield reorder.spill(groups, self.order, self.final_sizes, counts, columns, folder, pool)


Documents = InOrder | Reordered


def save(documents: Documents, path: Path) -> None:
    pieces = documents.pieces
    arrays: dict[str, Any] = {
        "pieces": np.array(
            [
                (p.documents, p.tokens, -1 if p.mask is None else len(p.mask), -1 if p.cut is None else p.cut)
                for p in pieces
            ],
            np.int64,
        ),
        "masks": np.frombuffer(b"".join(piece.mask or b"" for piece in pieces), np.uint8),
    }
    if isinstance(documents, Reordered):
        arrays |= {"order": documents.order, "sizes": documents.final_sizes}
    np.savez(path, **arrays)


def load(path: Path, shards: Sequence[TokenizedShard], store: Store) -> Documents:
    with np.load(path) as arrays:
        masks, used, pieces = arrays["masks"].tobytes(), 0, []
        for number, (shard, row) in enumerate(zip(shards, arrays["pieces"].tolist(), strict=True)):
            documents, tokens, mask_size, cut = row
            mask = None if mask_size < 0 else masks[used : used + mask_size]
            used += len(mask or b"")
            pieces.append(Piece(number, shard, documents, tokens, mask, None if cut < 0 else cut))
        return Reordered(pieces, arrays["order"], arrays["sizes"], store) if "order" in arrays else InOrder(pieces)
