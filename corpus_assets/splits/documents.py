"""A split's documents in their final order. The histogram, the merge and provenance all read one of these."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus_assets.arrays import offsets_of, spans
from corpus_assets.hashing import hash_bytes, key_of
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.tables import Piece, batches_of
from corpus_assets.splits import reorder
from corpus_assets.store.store import Store
from corpus_assets.workers.pool import Pool

# A job of this many tokens is long enough to hide its overhead, and short enough that all cores get one.
SECTION_TOKENS = 32_000_000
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

    def uncut(self) -> "InOrder":
        return InOrder([piece.uncut() for piece in self.pieces])

    def pairs(self, most_tokens: int | None) -> list["InOrder"]:
        """Each is filled before the next is begun, so documents added at the end change only the last."""
        pairs: list[list[Piece]] = [[]]
        room = most_tokens = most_tokens or self.tokens
        for piece in self.pieces:
            if piece.tokens <= room:
                pairs[-1] += [piece] * bool(piece.documents)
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

    def sections(self) -> list["InOrder"]:
        # Counting each piece as a minimum keeps the sections of tiny shards from growing too many.
        weights = np.array([max(piece.tokens, SECTION_TOKENS // MOST_SECTION_PIECES) for piece in self.pieces])
        return [InOrder(self.pieces[start:stop]) for start, stop in spans(weights, SECTION_TOKENS)]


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
        with self.spilled(columns, [self.documents], None) as (sections,):
            for section in sections:
                yield from section.batches(columns)

    def uncut(self) -> "Reordered":
        whole = InOrder(self.pieces).uncut()
        return Reordered(whole.pieces, self.order, whole.sizes()[self.order], self.store)

    def pairs(self, most_tokens: int | None) -> list["Reordered"]:
        cuts = spans(self.final_sizes, most_tokens) if most_tokens else [(0, self.documents)]
        return [Reordered(self.pieces, self.order[a:b], self.final_sizes[a:b], self.store) for a, b in cuts]

    def key(self) -> str:
        return key_of(InOrder(self.pieces).key(), hash_bytes(self.order.data), hash_bytes(self.final_sizes.data))

    @contextmanager
    def spilled(
        self, columns: Sequence[str], counts: list[int], pool: Pool | None
    ) -> Iterator[list[list[reorder.Bucket]]]:
        """Sorts the documents onto the disk. Yields the sections for each run of `counts` documents."""
        with self.store.scratch() as folder:
            groups = [section.pieces for section in InOrder(self.pieces).sections()]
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
