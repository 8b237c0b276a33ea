"""What readers hand on: batches of documents, with an account of the rows that were not documents."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus_assets.arrays import bytes_and_offsets, from_numpy, is_utf8, null_rows
from corpus_assets.display import found_names
from corpus_assets.errors import CorpusError, Key
from corpus_assets.readers.options import ReadOptions, bad_record, too_large
from corpus_assets.rows.json_types import without_surrogates
from corpus_assets.sources.files import SourceFile

T = TypeVar("T")

# Large enough to hide the Python work per batch, small enough that memory is reused and not mapped afresh.
BATCH_BYTES = 4 << 20
# Per file. All are counted, but a manifest must stay readable.
LISTED_BAD_RECORDS = 100


@dataclass
class Tally:
    """The rows read, and what became of those that gave no document."""

    rows: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    surrogates_replaced: int = 0
    absent_kept: int = 0
    bad_records: list[tuple[int, str]] = field(default_factory=list)
    largest_bytes: int = 0
    """Of what `max_document_bytes` limits."""
    ids: int = 0
    labels: int = 0
    """How many rows with text had one."""
    from_map: bool = False
    """Whether an id or label was looked up in a map column."""
    found: set[str] = field(default_factory=set)
    """With `where`, `text` or `transform`: the fields to be read that some row had."""
    fields: list[str] = field(default_factory=list, compare=False)
    """Of the first row, for messages."""

    def lacking(self, options: ReadOptions) -> dict[str, list[str]]:
        return {key: [name for name in named if name not in self.found] for key, named in options.named.items()}

    def add(self, other: "Tally") -> None:
        self.rows += other.rows
        self.dropped += other.dropped
        self.surrogates_replaced += other.surrogates_replaced
        self.absent_kept += other.absent_kept
        self.largest_bytes = max(self.largest_bytes, other.largest_bytes)
        self.ids += other.ids
        self.labels += other.labels
        self.from_map |= other.from_map
        self.found |= other.found
        self.fields = self.fields or other.fields
        self.bad_records += other.bad_records[: LISTED_BAD_RECORDS - len(self.bad_records)]


class Markup(NamedTuple):
    """What the texts of conversations do not show."""

    searched: pa.LargeBinaryArray
    """The texts as they are searched for special tokens. One that is to stay text has a letter changed."""
    edges: NDArray[np.int64]
    """Where each trained part starts and stops, in bytes, counting through all the texts."""
    counts: dict[str, int]
    """For the shard's facts."""


@dataclass(frozen=True)
class Batch:
    texts: pa.LargeBinaryArray
    """Valid UTF-8, without nulls."""
    rows: NDArray[np.int64]
    """Each document's row or line in its file, from 0."""
    ids: pa.StringArray
    labels: pa.StringArray
    tally: Tally
    markup: Markup | None = None

    def without(self, numbers: NDArray[np.int64] | list[int]) -> "Batch":
        if not len(numbers):
            return self
        kept = np.delete(np.arange(len(self.texts)), numbers)
        texts, ids, labels = (column.take(from_numpy(kept)) for column in (self.texts, self.ids, self.labels))
        return Batch(texts, self.rows[kept], ids, labels, self.tally)


class Part(NamedTuple):
    """A stretch of a file that can be read by itself. Its reader knows what `start` and `stop` count."""

    start: int
    stop: int
    first_row: int


class Chunk(NamedTuple):
    """Some rows of a file. Reading goes in order; `parse` does the costly rest, on any thread."""

    parse: Callable[[], Iterable[Batch]]
    file_position: int


def checked_batch(
    texts: pa.Array,
    rows: NDArray[np.int64],
    ids: pa.Array,
    labels: pa.Array,
    file: SourceFile,
    options: ReadOptions,
    tally: Tally | None = None,
    markup: Markup | None = None,
) -> Batch:
    """Takes out the texts that are null or not UTF-8, and refuses any that is too large."""
    sizes = np.diff(bytes_and_offsets(texts)[1])
    tally = tally or Tally(rows=len(texts))
    tally.largest_bytes = int(sizes.max(initial=0))
    if tally.largest_bytes > options.max_document_bytes:
        raise too_large(file.where(int(rows[np.argmax(sizes > options.max_document_bytes)])), options)
    unusable = null_rows(texts).tolist()
    tally.dropped["null"] += len(unusable)
    if not is_utf8(texts):
        for number, row in enumerate(rows.tolist()):
            try:
                (texts[number].as_py() or b"").decode()
            except UnicodeDecodeError as error:
                line = error.object.count(b"\n", 0, error.start) + 1
                where = file.where(row) if line == 1 else f"{file.where(row)}, line {line:,} of its text"
                skip_or_fail(tally, options, where, row, "the text is not valid UTF-8")
                unusable.append(number)
    tally.bad_records.sort()
    return Batch(texts, rows, ids, labels, tally, markup).without(unusable)


def runs(items: Iterable[T], size_of: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Neighbours that together stay within the limit. A larger item is a run of its own."""
    run: list[T] = []
    size = 0
    for item in items:
        item_size = size_of(item)
        if run and size + item_size > limit:
            yield run
            run, size = [], 0
        run.append(item)
        size += item_size
    if run:
        yield run


def as_label(value: Any) -> str | None:
    """An id or label as text. Other JSON values keep their JSON spelling."""
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text.encode(errors="backslashreplace").decode()


def encoded_text(text: str, tally: Tally) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        tally.surrogates_replaced += 1
        return without_surrogates(text).encode()


def skip_or_fail(tally: Tally, options: ReadOptions, where: str, row: int, cause: str) -> None:
    if not options.skip_bad_records:
        raise bad_record(where, cause)
    tally.dropped["bad_record"] += 1
    tally.bad_records.append((row, cause))


def no_text_field(where: str, options: ReadOptions, fields: list[str]) -> CorpusError:
    key, field = ("chat", options.chat.main_fields[0]) if options.chat else ("text_field", options.text_field)
    looks_like_chat = not options.chat and {"messages", "conversations", "completion"}.intersection(fields)
    return CorpusError(
        f'{where}: no field "{field}"; this file has {found_names(fields) or "none"}. Set ',
        Key(key),
        *((" to one of them, set ", Key("chat"), " for conversations") if looks_like_chat else (" to one of them",)),
        ", or leave the file out with ",
        Key("ignore"),
        ".",
    )
