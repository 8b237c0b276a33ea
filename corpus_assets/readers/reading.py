"""Reads a file of any supported format as chunks."""

import importlib
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType

import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import strings
from corpus_assets.errors import CorpusError
from corpus_assets.readers.batches import Batch, Chunk, Part, Tally, no_text_field
from corpus_assets.readers.options import ReadOptions, unreadable
from corpus_assets.sources.compressions import Stored
from corpus_assets.sources.files import LAYOUTS, SourceFile

_LFS_POINTER = b"version https://git-lfs."


def read_chunks(
    path: Stored, file: SourceFile, options: ReadOptions, part: Part | None = None
) -> Generator[Chunk, None, None]:
    """A stream in place of the path must be able to seek."""
    with path.open("rb", buffering=0) if isinstance(path, Path) else nullcontext(path) as stream:
        if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise CorpusError(f"{file.name}: this is a Git LFS pointer, not the data. Run `git lfs pull`.")
        stream.seek(0)
    reader = _reader(file)
    for chunk in reader.chunks(path, file, options, part) if part else reader.chunks(path, file, options):
        yield Chunk(partial(_completed, chunk.parse, file, options), chunk.file_position)


def split_file(path: Path, file: SourceFile, part_bytes: int, map_: Callable[..., Iterable[int]]) -> list[Part]:
    """Empty unless the file is large and its reader has `stretches`. `map_` may count their rows side by side."""
    reader = _reader(file)
    if file.format.compression or not hasattr(reader, "stretches"):
        return []
    stretches: list[tuple[int, int, Callable[[], int]]] = reader.stretches(path, file, part_bytes)
    if len(stretches) < 2:
        return []
    firsts = itertools.accumulate(map_(lambda stretch: stretch[2](), stretches[:-1]), initial=0)
    return [Part(start, stop, first) for (start, stop, _), first in zip(stretches, firsts, strict=True)]


def _reader(file: SourceFile) -> ModuleType:
    return importlib.import_module(f"corpus_assets.readers.{LAYOUTS[file.format.layout].reader}")


def _completed(parse: Callable[[], Iterable[Batch]], file: SourceFile, options: ReadOptions) -> Iterator[Batch]:
    """Gives the rows that lack an id or label that of their Hive folder, and counts those that have one."""
    for batch in parse():
        ids = _filled(batch.ids, file.folder_value(options.id_field))
        labels = _filled(batch.labels, file.folder_value(options.source_field))
        batch.tally.ids, batch.tally.labels = len(ids) - ids.null_count, len(labels) - labels.null_count
        yield replace(batch, ids=ids, labels=labels)


def _filled(column: pa.StringArray, value: str | None) -> pa.StringArray:
    return column if value is None else pc.coalesce(column, strings([value])[0])


def refuse_textless(file: SourceFile, options: ReadOptions, tally: Tally) -> None:
    """Rows without text are dropped, but a file with no text field in any row is a mistake. `tally` covers it all."""
    bad = tally.dropped["bad_record"]
    has_text = tally.dropped["absent"] + tally.absent_kept + bad < tally.rows
    if options.chat and not options.transform:
        has_text = not tally.found.isdisjoint(options.chat.main_fields)
    elif options.where and not options.makes_text:
        has_text = has_text and options.text_field in tally.found
    if not tally.rows or has_text:
        return
    if bad < tally.rows:
        raise no_text_field(file.name, options, tally.fields)
    if file.format.layout != "text" or tally.rows > 1:
        raise unreadable(file.name, tally.bad_records[0][1])
