"""A split's documents in their final order. The histogram, the merge and origins all read one of these."""

import bisect
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np
import xxhash

from corpus_assets.arrays import Array, Mask, offsets_of, to_numpy
from corpus_assets.hashing import hash_bytes, key_of, labelled
from corpus_assets.shards.tables import Piece, batches_of
from corpus_assets.splits.reorder import gather
from corpus_assets.splits.runs import Run
from corpus_assets.splits.scratch import Scratch
from corpus_assets.splits.sections import Section, stored_sections, with_firsts

# A job of this many tokens is long enough to hide its overhead, and short enough to be held in memory.
SECTION_TOKENS = 8_000_000

Part = TypeVar("Part", Piece, Run)


@dataclass(frozen=True)
class _Documents(ABC, Generic[Part]):
    parts: Sequence[Part]

    @property
    def documents(self) -> int:
        return sum(part.documents for part in self.parts)

    @property
    def tokens(self) -> int:
        return sum(part.tokens for part in self.parts)

    @abstractmethod
    def sections(self, scratch: Scratch, columns: Sequence[str]) -> Sequence[Section]:
        """For jobs that read `columns`. They last as long as `scratch`."""

    def keeping(self, scratch: Scratch, masks: Iterator[Mask]) -> Self:
        """`masks` say of each document whether it stays, in runs of any length."""
        changed = []

        def calls() -> Iterator[tuple[Part, Array, Path]]:
            left = np.zeros(0, bool)
            for number, part in enumerate(self.parts):
                held, count = [left], len(left)
                while count < part.documents:
                    held.append(next(masks))
                    count += len(held[-1])
                keep, left = np.split(np.concatenate(held) if held[1:] else left, [part.documents])
                if not keep.all():
                    changed.append(number)
                    yield part, np.packbits(keep), scratch.path()

        parts = [*self.parts]
        for count, part in enumerate(scratch.each(_kept, calls())):
            parts[changed[count]] = part
        return self._of(parts)

    def capped(self, documents: int | None = None, tokens: int | None = None, *, cuts: bool = True) -> Self:
        """Up to this many documents, or to the one that holds token number `tokens`, which it `cuts` there."""
        documents, tokens = (1 << 62 if most is None else most for most in (documents, tokens))
        parts: list[Part] = []
        for part in self.parts:
            if part.documents >= documents or part.tokens >= tokens:
                sizes = part.sizes()
                last = part.slice(0, min(documents, int(np.searchsorted(offsets_of(sizes), tokens))), sizes)
                if cuts and last.tokens > tokens:
                    last = replace(last, tokens=tokens, cut=int(sizes[last.documents - 1]) - (last.tokens - tokens))
                return self._of([*parts, last, *(later.emptied() for later in self.parts[len(parts) + 1 :])])
            parts.append(part)
            documents, tokens = documents - part.documents, tokens - part.tokens
        return self

    def pairs(self, most_tokens: int | None) -> list[Self]:
        """Each is filled before the next is begun, so documents added at the end change only the last."""
        pairs: list[list[Part]] = [[]]
        room = most_tokens = most_tokens or self.tokens
        for part in self.parts:
            if part.tokens <= room:
                pairs[-1] += [part] if part.documents else []
                room -= part.tokens
                continue
            sizes = part.sizes()
            offsets, start = offsets_of(sizes), 0
            while start < part.documents:
                stop = int(np.searchsorted(offsets, offsets[start] + room, "right")) - 1
                if stop <= start and pairs[-1]:
                    pairs.append([])
                    room = most_tokens
                    continue
                stop = max(stop, start + 1)
                pairs[-1].append(part.slice(start, stop, sizes))
                room, start = room - pairs[-1][-1].tokens, stop
        return [self._of(parts) for parts in pairs]

    def _of(self, parts: Sequence[Any]) -> Self:
        return replace(self, parts=parts)

    def _part_with(self, place: int) -> tuple[Part, int]:
        """Also returns the place within it."""
        part, first = next((part, first) for part, first in with_firsts(self.parts) if place < first + part.documents)
        return part, place - first


@dataclass(frozen=True)
class InOrder(_Documents[Piece]):
    @property
    def pieces(self) -> Sequence[Piece]:
        return self.parts

    def sections(self, scratch: Scratch, columns: Sequence[str]) -> Sequence[Section]:
        return stored_sections(scratch, self.parts, SECTION_TOKENS if "tokens" in columns else None)

    def sections_by_pair(self, scratch: Scratch, most_tokens: int | None) -> list[Sequence[Section]]:
        return [pair.sections(scratch, ["tokens"]) for pair in self.pairs(most_tokens)]

    def size_runs(self) -> Iterator[Array]:
        return (to_numpy(batch["size"]) for batch in batches_of(self.parts, ()))

    def look_up(self, place: int) -> dict[str, Any]:
        """One document's "shard", "row" and "size"."""
        piece, place = self._part_with(place)
        for batch in piece.batches(["shard", "row"]):
            if place < len(batch):
                break
            place -= len(batch)
        return {name: batch[name][place].as_py() for name in ("shard", "row", "size")}

    def uncut(self) -> "InOrder":
        return InOrder([piece.uncut() for piece in self.parts])

    def key(self) -> str:
        return key_of([(p.shard.result.key, p.mask and hash_bytes(p.mask), p.cut) for p in self.parts if p.documents])


@dataclass(frozen=True)
class Reordered(_Documents[Run]):
    pieces: Sequence[Piece]
    """Whose documents the runs name, by number. In a mixture one may come several times."""

    def sections(self, scratch: Scratch, columns: Sequence[str]) -> Sequence[Section]:
        return gather(scratch, self.pieces, self.parts, columns)

    def sections_by_pair(self, scratch: Scratch, most_tokens: int | None) -> list[Sequence[Section]]:
        """One pass over the shards serves all the pairs."""
        pairs = self.pairs(most_tokens)
        columns = ["tokens", "spans"] if any(piece.shard.has_masks for piece in self.pieces) else ["tokens"]
        sections = gather(scratch, self.pieces, [run for pair in pairs for run in pair.parts], columns)
        firsts = [section.first for section in sections]
        starts = [bisect.bisect_left(firsts, first) for _, first in with_firsts(pairs)]
        return [sections[start:stop] for start, stop in itertools.pairwise([*starts, len(sections)])]

    def size_runs(self) -> Iterator[Array]:
        return (run.sizes() for run in self.parts)

    def order_runs(self) -> Iterator[Array]:
        dtype = self.order_dtype
        return (run.order().astype(dtype) for run in self.parts)

    @property
    def order_dtype(self) -> str:
        return "<u4" if InOrder(self.pieces).documents <= 2**32 else "<i8"

    def look_up(self, place: int) -> dict[str, Any]:
        run, place = self._part_with(place)
        return InOrder(self.pieces).look_up(int(run.order()[place])) | {"size": int(run.sizes()[place])}

    def uncut(self) -> "Reordered":
        """Where documents end with a marker, only the last can have been cut."""
        *runs, last = (run for run in self.parts if run.documents)
        size = InOrder(self.pieces).look_up(int(last.order()[-1]))["size"]
        last = replace(last, cut=size, tokens=last.tokens + size - int(last.sizes()[-1]))
        return replace(self, parts=[*runs, last])

    def key(self) -> str:
        hashers = xxhash.xxh3_128(), xxhash.xxh3_128()
        for hasher, arrays in zip(hashers, (self.order_runs(), self.size_runs()), strict=True):
            for array in arrays:
                hasher.update(array.data)
        return key_of(InOrder(self.pieces).key(), *map(labelled, hashers))


Documents = InOrder | Reordered


def _kept(part: Part, bits: Array, path: Path) -> Part:
    keep = np.unpackbits(bits, count=part.documents).view(bool)
    if isinstance(part, Run):
        return part.keeping(keep, path)
    return part.keeping(keep, part.sizes())
