"""Reads a list for `drop`. A table must name its column, since any guess might match nothing."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from corpus_assets.display import excerpt, found_names, quoted
from corpus_assets.errors import CorpusError
from corpus_assets.readers.batches import as_label
from corpus_assets.readers.columnar import naming_damage
from corpus_assets.sources.compressions import decompressed
from corpus_assets.sources.files import SourceFile

_ADVICE = "Save the list as UTF-8 text, with one entry on each line."
# They come between the lines of lists that were joined with `cat`, and with entries that were pasted from a page.
_INVISIBLE = "\ufeff\u200b"


def read_entries(path: Path, file: SourceFile, field: str) -> Iterator[tuple[int, str]]:
    """Each with its line or row, from 0."""
    read = _column if file.format.layout == "parquet" else _text
    for row, value in enumerate(read(path, file, field)):
        if entry := (as_label(value) or "").strip().strip(_INVISIBLE):
            yield row, entry


def _column(path: Path, file: SourceFile, field: str) -> Iterator[Any]:
    with naming_damage(file), pq.ParquetFile(path) as table:
        names = table.schema_arrow.names
        if field not in names:
            raise _no_column(file, names, field)
        for batch in table.iter_batches(columns=[field]):
            yield from batch[0].to_pylist()


def _text(path: Path, file: SourceFile, field: str) -> Iterator[Any]:
    layout = file.format.layout
    if layout not in ("text", "csv", "tsv", "jsonl"):
        raise CorpusError(f"{file.name}: a list cannot be read from this format. {_ADVICE}")
    with decompressed(path, file.name, file.format.compression) as (stream, _):
        lines = _checked(io.TextIOWrapper(stream, "utf-8-sig"), file)
        try:
            yield from {"text": _lines, "jsonl": _records}.get(layout, _cells)(lines, file, field)
        except UnicodeDecodeError:
            raise CorpusError(f"{file.name}: this is not UTF-8. {_ADVICE}") from None
        except csv.Error as error:
            raise CorpusError(f"{file.name}: {error}. {_ADVICE}") from None


def _checked(lines: Iterable[str], file: SourceFile) -> Iterator[str]:
    for line in lines:
        if "\0" in line:
            raise CorpusError(f"{file.name}: this is not UTF-8. {_ADVICE}")
        yield line


def _lines(lines: Iterator[str], file: SourceFile, field: str) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        if "\t" in line.strip():
            raise CorpusError(
                f"{file.name}, line {number:,}: this has several columns. Keep one, or name the file .tsv."
            )
        yield line


def _cells(lines: Iterator[str], file: SourceFile, field: str) -> Iterator[str | None]:
    heading = next(lines, "")
    # Spreadsheets separate cells in several ways. The right one is that which gives the header the field.
    for delimiter in ",;\t":
        header = [name.strip().casefold() for name in next(csv.reader([heading], delimiter=delimiter), [])]
        if field.casefold() in header:
            break
    else:
        raise _no_column(file, next(csv.reader([heading]), []), field)
    place = header.index(field.casefold())
    yield None
    for row in csv.reader(lines, delimiter=delimiter, strict=True):
        if not "".join(row).strip():
            yield None
        elif len(row) <= place or "".join(row[len(header) :]).strip():
            raise CorpusError(
                f"{file.name}: the row {excerpt(quoted(row))} does not fit the header. Mend it, or quote its commas."
            )
        else:
            yield row[place]


def _records(lines: Iterator[str], file: SourceFile, field: str) -> Iterator[Any]:
    for row, line in enumerate(lines):
        try:
            record = json.loads(line) if line.strip() else None
        except ValueError:
            raise CorpusError(f"{file.where(row)}: this is not a line of JSON. {_ADVICE}") from None
        if isinstance(record, dict):
            if field not in record:
                raise _no_column(file, [*record], field)
            record = record[field]
        if isinstance(record, list | dict):
            raise CorpusError(f"{file.where(row)}: this is not a single value. {_ADVICE}")
        yield record


def _no_column(file: SourceFile, names: list[str], field: str) -> CorpusError:
    return CorpusError(
        f"{file.name}: no column {quoted([field])}; this list has {found_names(names)}. "
        "Give its column that name, or use a .txt file with one entry on each line."
    )
