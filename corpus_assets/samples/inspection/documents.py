"""A build's documents by number, by id or at random, each with its text and origin."""

import bisect
import itertools
import random
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpus_assets.arrays import strings, to_numpy
from corpus_assets.display import counted, quoted
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import origins_name
from corpus_assets.formats.megatron import Integers
from corpus_assets.reports.labels import UNLABELLED
from corpus_assets.reports.masked_text import Run, decode_runs
from corpus_assets.samples.pairs import Build, Origin, decode
from corpus_assets.tokenization.reference import load_reference

_BATCH_ROWS = 1 << 18


@dataclass(frozen=True, eq=False)
class Document:
    build: Build = field(repr=False)
    split: str
    number: int
    """Its place in the split, from 0."""
    origin: Origin
    tokens: Integers
    """Without markers."""
    mask: Integers | None

    @cached_property
    def text(self) -> str:
        with reading(self.build):
            return decode(self.build.tokenizer, self.tokens)

    @property
    def runs(self) -> list[Run]:
        """The text, cut into its trained and untrained parts."""
        whole = [Run(self.text, True)]
        if self.mask is None:
            return whole
        return decode_runs(load_reference(self.build.tokenizer).decode, self.tokens.tolist(), self.mask.tolist())

    @property
    def place(self) -> dict[str, str | int | None]:
        origin = self.origin
        return {"split": self.split, "document": self.number, "file": origin.file, "row": origin.row, "id": origin.id}


@contextmanager
def reading(build: Build) -> Iterator[None]:
    """Words what the libraries raise on a build's damaged files."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, pa.ArrowException) as error:
        raise CorpusError(
            f"{build.folder} cannot be read ({error}). Run `corpus-assets verify` on it, and build or copy it again."
        ) from error


def read_documents(build: Build, split: str, numbers: Iterable[int]) -> Iterator[Document]:
    with reading(build):
        pairs, markers = build.pairs(split), marker_counts(build)
        starts = [0, *itertools.accumulate(map(len, pairs))]
        for number in map(int, numbers):
            if not 0 <= number < starts[-1]:
                raise CorpusError(
                    f"{split} has {counted(starts[-1], 'document')}, numbered from 0, so it has no document {number}."
                )
            at = bisect.bisect_right(starts, number) - 1
            origin = Origin(**build.origins_of(split).read([number])[0])
            before, _ = markers[origin.corpus]
            body, mask = slice(before, before + origin.length), pairs[at].mask_of(number - starts[at])
            tokens = pairs[at][number - starts[at]][body]
            if len(tokens) != origin.length:
                raise ValueError(f"document {number} of {split} is shorter than its origin says")
            yield Document(build, split, number, origin, tokens, None if mask is None else mask[body])


def random_documents(
    build: Build, split: str, count: int, *, seed: int = 0, source: str | None = None
) -> Iterator[Document]:
    """`count` different ones, or all that there are. Each is as likely as any other, whatever its length."""
    with reading(build):
        total = sum(map(len, build.pairs(split)))
        among = range(total) if source is None else _numbers_with(build, split, "source", [source])
    if source is not None and not len(among):
        labels = quoted([*build.manifest["splits"][split]["tokens_by_source"]])
        raise CorpusError(f"{split} has no source {quoted([source])}; it has {labels or 'none'}.")
    picks = random.Random(seed).sample(range(len(among)), min(count, len(among)))
    return read_documents(build, split, (among[pick] for pick in picks))


def documents_with_id(build: Build, split: str, ids: Collection[str]) -> Iterator[Document]:
    with reading(build):
        build.pairs(split)
        numbers = _numbers_with(build, split, "id", [ids] if isinstance(ids, str) else ids)
    return read_documents(build, split, numbers)


def has_ids(build: Build) -> bool:
    with reading(build):
        batches = (batch for split in build.splits for batch in origin_batches(build, split, ["id"]))
        return any(batch["id"].null_count < len(batch) for batch in batches)


def marker_counts(build: Build) -> dict[str, tuple[int, int]]:
    """How many stand before and after a document, by its corpus. They differ in a mixture with conversations."""
    markers = {
        source["corpus"]: source.get("markers", build.manifest["markers"]) for source in build.manifest["sources"]
    }
    return {corpus: (len(ids["before"]), len(ids["after"])) for corpus, ids in markers.items()}


def origin_batches(build: Build, split: str, columns: list[str]) -> Iterator[pa.RecordBatch]:
    path = build.folder / origins_name(split)
    with pq.ParquetFile(path, read_dictionary=["corpus", "file", "source"], pre_buffer=False) as table:
        if table.metadata.num_rows != build.manifest["splits"][split]["documents"]:
            raise ValueError(f"{path.name} has {counted(table.metadata.num_rows, 'row')}")
        yield from table.iter_batches(_BATCH_ROWS, columns=columns)


def _numbers_with(build: Build, split: str, column: str, values: Collection[str]) -> Integers:
    found, first, wanted = [np.zeros(0, np.int64)], 0, strings([*values])
    for batch in origin_batches(build, split, [column]):
        is_wanted = to_numpy(pc.is_in(batch[column], wanted))
        if column == "source" and UNLABELLED in values:
            is_wanted |= to_numpy(batch[column].is_null())
        found.append(first + np.flatnonzero(is_wanted))
        first += len(batch)
    return np.concatenate(found)
