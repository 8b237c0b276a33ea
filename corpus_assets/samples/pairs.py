"""Builds and pairs, opened for reading."""

import bisect
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import (
    TOKENIZER_FOLDER,
    Manifest,
    PairEntry,
    is_in_build,
    origins_name,
    read_manifest,
)
from corpus_assets.formats.megatron import Column, Index, Integers, check_boundaries, check_index, mask_path, read_index
from corpus_assets.formats.origins import Origins
from corpus_assets.samples.windows import Windows
from corpus_assets.tokenization.reference import load_reference
from corpus_assets.tokenization.tokenizer import Tokenizer

# Checking an index of this many sequences takes about 10 ms. A longer one is checked where it is read.
_CHECKED_ON_OPENING = 1 << 20


@dataclass(frozen=True)
class Origin:
    corpus: str
    file: str
    row: int
    """From 0. In JSONL it counts lines, blank ones too."""
    id: str | None
    source: str | None
    length: int
    truncated: bool


@dataclass(frozen=True)
class Span:
    """The part of a sample that comes from one document."""

    document: int
    offset: int
    """Where it starts within the document, in tokens."""
    start: int
    stop: int
    """Where it starts and stops within the sample."""


@dataclass(frozen=True)
class Sample:
    pair: "Pair"
    tokens: Integers
    spans: list[Span]

    @property
    def origins(self) -> list[Origin] | None:
        """One for each span, if the pair is part of a build."""
        return self.pair.origins([span.document for span in self.spans])

    @property
    def text(self) -> str:
        return self.pair.decode(self.tokens)


class Pair:
    """A sequence of documents, each an array of ids that is mapped and not copied."""

    has_documents = True
    mask: Integers | None = None
    """A byte for each of `tokens`, 1 where the loss counts. None if it counts everywhere."""
    _unchecked: Index | None = None

    def __init__(
        self,
        prefix: Path,
        build: "Build | None" = None,
        split: str = "",
        first_document: int = 0,
        has_mask: bool | None = None,
    ) -> None:
        """Unless `has_mask` says, the pair has a mask if one lies beside it."""
        self._unchecked = index = read_index(prefix)
        self.prefix, self.build, self.dtype = prefix, build, index.dtype
        self._split, self._first_document = split, first_document
        place = prefix.parent.resolve() / prefix.name
        self.tokens = index.tokens.mapped()
        if mask_path(prefix).exists() if has_mask is None else has_mask:
            self.mask = _mapped_mask(mask_path(prefix), len(self.tokens))
        self._arguments: tuple[Any, ...] = place, build, split, first_document, self.mask is not None
        self.sizes = index.sizes.mapped()
        """Of sequences. A document is one sequence, unless it was split into sentences."""
        self._offsets, self._boundaries = index.offsets.mapped(), index.boundaries.mapped()
        check_boundaries(index, [self._boundaries[-1:]])
        if index.sizes.count <= _CHECKED_ON_OPENING:
            self.check()

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process maps the files again, and gets no copy of them."""
        return type(self), self._arguments

    def check(self) -> None:
        """Reads the whole index, once, and raises an error if it contradicts itself."""
        if self._unchecked:
            check_index(self._unchecked)
            self._unchecked = None

    def __len__(self) -> int:
        return len(self._boundaries) - 1

    def __getitem__(self, document: int) -> Integers:
        return self._tokens_of(*self._sequences_of(document))

    def mask_of(self, document: int) -> Integers | None:
        """One document's part of `mask`."""
        first, stop = self._sequences_of(document)
        return None if self.mask is None else self.mask[self._start_of(first) :][: len(self._tokens_of(first, stop))]

    def __iter__(self) -> Iterator[Integers]:
        return map(self.__getitem__, range(len(self)))

    def window(self, offset: int, length: int) -> Sample:
        """The tokens from `offset` on, as nanoGPT draws them."""
        if not 0 <= offset <= offset + length <= len(self.tokens):
            raise CorpusError(
                f"{self.prefix} has {len(self.tokens):,} tokens, so it has no {length:,} from offset {offset:,}."
            )
        # An index's arrays are not aligned, so `np.searchsorted` would copy all of one.
        first = bisect.bisect_right(self._offsets, offset * self.tokens.itemsize) - 1
        return self.sample(range(first, len(self.sizes)), offset - self._start_of(first), length)

    def sample(self, sequences: Iterable[int], skip: int, length: int) -> Sample:
        """`length` tokens from the given sequences, end to end, without the first `skip`."""
        parts: list[Integers] = [self.tokens[:0]]
        spans: list[Span] = []
        filled, previous_stop = 0, -1
        for sequence in sequences:
            if filled == length:
                break
            start = self._start_of(sequence) + skip
            count, skip = min(int(self.sizes[sequence]) - skip, length - filled), 0
            if not count:
                continue
            parts.append(self._tokens_of(sequence, sequence + 1)[start - self._start_of(sequence) :][:count])
            document = bisect.bisect_right(self._boundaries, sequence) - 1
            if spans and spans[-1].document == document and start == previous_stop:
                spans[-1] = Span(document, spans[-1].offset, spans[-1].start, filled + count)
            else:
                spans.append(Span(document, start - self._start_of(self._boundaries[document]), filled, filled + count))
            filled, previous_stop = filled + count, start + count
        tokens = np.concatenate(parts)
        if len(tokens) != length:
            raise self._damaged()
        return Sample(self, tokens, spans)

    def origins(self, documents: Sequence[int]) -> list[Origin] | None:
        if self.build is None:
            return None
        numbers = [self._first_document + range(len(self))[document] for document in documents]
        return [Origin(**row) for row in self.build.origins_of(self._split).read(numbers)]

    def decode(self, ids: Integers) -> str:
        if self.build is None:
            raise CorpusError(f"{self.prefix} is not part of a build, so its tokenizer is unknown.")
        return decode(self.build.tokenizer, ids)

    def _sequences_of(self, document: int) -> tuple[int, int]:
        document = range(len(self))[operator.index(document)]
        first, stop = self._boundaries[document : document + 2].tolist()
        if not 0 <= first <= stop <= len(self.sizes):
            raise self._damaged()
        return first, stop

    def _tokens_of(self, first: int, stop: int) -> Integers:
        tokens = self.tokens[self._start_of(first) : self._start_of(stop)]
        if self._unchecked and len(tokens) != self.sizes[first:stop].sum(dtype=np.int64):
            raise self._damaged()
        return tokens

    def _damaged(self) -> CorpusError:
        return CorpusError(f"{self.prefix}: its index does not match its tokens. Run `corpus-assets verify` on it.")

    def _start_of(self, sequence: int | np.integer) -> int:
        return int(self._offsets[sequence]) // self.tokens.itemsize if sequence < len(self.sizes) else len(self.tokens)


class Build:
    def __init__(self, folder: Path) -> None:
        # Resolved now, so that a `latest` that moves later does not change what is read.
        self.folder = folder.resolve()
        self.manifest: Manifest = read_manifest(self.folder)
        self._origins: dict[str, Origins] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder,)

    @property
    def splits(self) -> list[str]:
        return [*self.manifest["splits"]]

    def pairs(self, split: str) -> list[Pair]:
        """One, unless the split was built with `max_file_tokens`."""
        return [self.pair(pair["prefix"]) for pair in self.entries(split)]

    def entries(self, split: str) -> list[PairEntry]:
        """What the manifest says of a split's pairs."""
        if split not in self.splits:
            raise CorpusError(f'{self.folder} has no split "{split}"; it has {", ".join(self.splits)}.')
        return self.manifest["splits"][split]["pairs"]

    def dataset(self, split: str, *, seq_length: int, seed: int | None = None, epochs: int = 1) -> "Dataset":
        """Samples for a training loop, in the split's order unless there is a seed. See docs/loader.md."""
        return Dataset(self, split, seq_length, seed, epochs)

    def pair(self, name: str) -> Pair:
        """By its prefix within the build, such as "train"."""
        for split, facts in self.manifest["splits"].items():
            first = 0
            for listed in facts["pairs"]:
                if listed["prefix"] == name:
                    pair = Pair(self.folder / name, self, split, first, "trained_tokens" in listed)
                    if (len(pair), len(pair.tokens)) != (listed["documents"], listed["tokens"]):
                        raise CorpusError(f"{pair.prefix} is not the pair that its manifest describes. Build it again.")
                    return pair
                first += listed["documents"]
        raise CorpusError(f'{self.folder} has no pair "{name}"; it has {", ".join(self.prefixes)}.')

    @property
    def prefixes(self) -> list[str]:
        return [pair["prefix"] for split in self.manifest["splits"].values() for pair in split["pairs"]]

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.open(self.folder / TOKENIZER_FOLDER)

    def origins_of(self, split: str) -> Origins:
        if split not in self._origins:
            self._origins[split] = Origins(self.folder / origins_name(split))
        return self._origins[split]


class Dataset(Windows):
    """A map-style dataset, as PyTorch's `DataLoader` takes it, that can say where each sample came from."""

    def __init__(self, build: Build, split: str, seq_length: int, seed: int | None, epochs: int) -> None:
        super().__init__(build.folder, build.entries(split), build.manifest["dtype"], seq_length, seed, epochs)
        self.build, self.split = build, split
        # A missing or cut file must fail now, and not hours into the run.
        for pair in self._pairs:
            build.pair(pair["prefix"])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.build, self.split, self.seq_length, self.seed, self.epochs)

    def origins(self, sample: int) -> list[tuple[Span, Origin]]:
        """The documents in a sample's `seq_length` + 1 tokens, numbered within the split."""
        found, filled = [], 0
        for number, cut in self._parts(self.offset(sample)):
            part = self.build.pair(self._pairs[number]["prefix"]).window(cut.start, cut.stop - cut.start)
            first = sum(pair["documents"] for pair in self._pairs[:number])
            for span, origin in zip(part.spans, part.origins or (), strict=True):
                found.append(
                    (Span(first + span.document, span.offset, filled + span.start, filled + span.stop), origin)
                )
            filled += len(part.tokens)
        return found

    def text(self, sample: int) -> str:
        """Of its `input_ids`."""
        return decode(self.build.tokenizer, self[sample]["input_ids"])


def _mapped_mask(path: Path, tokens: int) -> Integers:
    if not path.is_file():
        raise CorpusError(f"There is no file {path}, though its pair has a mask. Copy the whole build, or build again.")
    if (found := path.stat().st_size) != tokens:
        raise CorpusError(
            f"{path} has {found:,} bytes, but its pair has {tokens:,} tokens. They don't belong together."
        )
    return Column(path, 0, "uint8", tokens).mapped()


def decode(tokenizer: Tokenizer, ids: Integers) -> str:
    if len(ids) and not 0 <= ids.min() <= ids.max() < tokenizer.vocab_size:
        raise CorpusError(
            f"These tokens have the id {ids.max():,}, which the tokenizer lacks. It is not their tokenizer."
        )
    try:
        return load_reference(tokenizer).decode(ids.tolist())
    except KeyError as error:
        raise CorpusError(f"The tokenizer lacks an id of these tokens ({error}). It is not their tokenizer.") from None


def open_build(folder: str | os.PathLike[str]) -> Build:
    return Build(Path(folder))


def open_pair(prefix: str | os.PathLike[str]) -> Pair:
    """Any Megatron pair. One that lies in a build also knows its tokenizer and its documents' origins."""
    path = Path(prefix)
    if is_in_build(path):
        build = Build(path.parent)
        if path.name in build.prefixes:
            return build.pair(path.name)
        if path.name in build.splits:
            prefixes = ", ".join(pair["prefix"] for pair in build.manifest["splits"][path.name]["pairs"][:3])
            raise CorpusError(f"{path} is a split of numbered pairs ({prefixes}). Name the pairs.")
    return Pair(path)
