"""CSV and TSV, with the columns' names in the first row. Every cell is text.

Arrow's parser is quicker, but it takes a stray or unclosed quote without a word, and so joins or cuts documents.
Cells pass through Latin-1, which keeps their bytes, so that one that is not UTF-8 is a bad record and no more.
"""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import as_binary, from_numpy, offsets_of
from corpus_assets.display import counted, found_names
from corpus_assets.errors import CorpusError
from corpus_assets.readers.batches import BATCH_BYTES, Batch, Chunk, checked_batch, no_text_field, skip_or_fail
from corpus_assets.readers.columnar import parse_records
from corpus_assets.readers.options import LARGEST_DOCUMENT_LIMIT, ReadOptions, too_large
from corpus_assets.readers.text_checks import refuse_hole, refuse_other_than_text
from corpus_assets.sources.compressions import Stored, damaged_file, decompressed
from corpus_assets.sources.files import SourceFile

_BOM = codecs.BOM_UTF8.decode("latin-1")
_TEXT = pa.large_string()
_BLOCK_BYTES = 1 << 18
# About what Python spends on a cell besides its text.
_CELL_BYTES = 64
# The limit is the whole process's, so it cannot follow `max_document_bytes`.
csv.field_size_limit(LARGEST_DOCUMENT_LIMIT)


def chunks(path: Stored, file: SourceFile, options: ReadOptions) -> Iterator[Chunk]:
    with decompressed(path, file.name, file.format.compression) as (stream, under):
        table = _Table(io.TextIOWrapper(stream, "latin-1", newline=""), file, options)
        rows = table.rows()
        if (header := next((cells for cells in rows if any(cells)), None)) is None:
            return
        names = [cell.rstrip(" ").encode("latin-1").decode(errors="backslashreplace") for cell in header]
        _check_names(names, table.line, file, options)
        waiting: list[list[str]] = []
        first_row = size = 0
        for cells in rows:
            if len(cells) == 1 < len(header) and not cells[0].strip(" \t"):
                continue
            cause = table.fault(cells, header)
            if cause or size >= BATCH_BYTES:
                if waiting:
                    yield Chunk(partial(_parse, waiting, names, first_row, file, options), under.tell())
                first_row, waiting, size = first_row + len(waiting), [], 0
            if cause:
                yield Chunk(partial(_bad_row, first_row, cause, file, options), under.tell())
                first_row += 1
            else:
                waiting.append(cells)
                size += sum(map(len, cells)) + _CELL_BYTES * len(cells)
        if waiting:
            yield Chunk(partial(_parse, waiting, names, first_row, file, options), file.size)


class _Table:
    def __init__(self, text: io.TextIOWrapper, file: SourceFile, options: ReadOptions) -> None:
        self._text, self._file, self._options = text, file, options
        self.line = 1
        """Where the current row starts."""
        self._row_bytes = 0
        """At least this much of the current row has been read."""
        self._unended_line = 0
        """The file's last line, if it lacks a line break."""
        self._lines_read = 0

    def rows(self) -> Iterator[list[str]]:
        lines = itertools.chain.from_iterable(self._blocks())
        first = next(lines, "")
        while first.isspace():
            first, self.line = next(lines, ""), self.line + 1
        # Excel's way to name the delimiter.
        if stated := re.fullmatch(r'"?sep=(.)"?\s*', first):
            self.line += 1
        else:
            lines = itertools.chain([first], lines)
        reader = csv.reader(lines, delimiter=stated[1] if stated else self._delimiter(first), strict=True)
        first_line = self.line
        try:
            for cells in reader:
                if cells:
                    yield cells
                self.line, self._row_bytes = first_line + reader.line_num, 0
        except csv.Error as error:
            raise CorpusError(
                f"{self._where}: a quote in this row is not closed, or text follows it ({error}). If the file is "
                "truncated, fetch it again. Otherwise put the cell in quotes, and double each quote in it."
            ) from None

    def fault(self, cells: list[str], header: list[str]) -> str | None:
        if len(cells) < len(header) and self.line + sum(cell.count("\n") for cell in cells) == self._unended_line:
            raise damaged_file(self._where, "this file is truncated in the middle of a row")
        if len(cells) != len(header):
            return f"line {self.line:,} has {counted(len(cells), 'cell')} and the header has {len(header):,}"
        # Files joined with `cat` have a header at each seam. In a lone column, it may be a document.
        if len(header) > 1 and cells[1:] == header[1:] and header[0] in cells[0]:
            return f"line {self.line:,} repeats the header"
        return None

    @property
    def _where(self) -> str:
        return f"{self._file.name}, line {self.line:,}"

    def _delimiter(self, header: str) -> str:
        """Spreadsheets write semicolons where the comma is the decimal mark."""
        usual = "\t" if self._file.format.layout == "tsv" else ","
        unquoted = re.sub(r'"[^"]*"', "", header)
        return max((usual, "\t", ";", ",", "|"), key=unquoted.count)

    def _blocks(self) -> Iterator[list[str]]:
        limit = self._options.max_document_bytes
        while block := self._text.read(_BLOCK_BYTES) + (rest := self._text.readline(limit + 3)):
            if not self._lines_read:
                refuse_other_than_text(self._file.name, block[:8].encode("latin-1"))
                block = block.removeprefix(_BOM)
            if max(self._row_bytes - 2 * _BLOCK_BYTES, len(rest) - 2) > limit:
                raise too_large(f"{self._where} or shortly after", self._options)
            refuse_hole(self._file.name, block.encode("latin-1"))
            lines = io.StringIO(block, newline="").readlines()
            self._lines_read += len(lines)
            if not block.endswith(("\n", "\r")):
                self._unended_line = self._lines_read
            self._row_bytes += _BLOCK_BYTES
            yield lines


def _wanted(names: list[str], options: ReadOptions) -> list[str]:
    # Without any column there would be no rows to count.
    return [name for name in dict.fromkeys(names) if options.reads_all or name in options.columns] or names[:1]


def _check_names(names: list[str], line: int, file: SourceFile, options: ReadOptions) -> None:
    where = f"{file.name}, line {line:,}"
    if options.text_field not in names and not options.makes_text:
        raise CorpusError(*no_text_field(where, options, names).args, " The first row must name the columns.")
    if repeated := [field for field in _wanted(names, options) if names.count(field) > 1]:
        raise CorpusError(f"{where}: several columns are named {found_names(repeated)}. Rename all but one.")


def _parse(
    rows: list[list[str]], names: list[str], first_row: int, file: SourceFile, options: ReadOptions
) -> Iterator[Batch]:
    wanted = _wanted(names, options)
    columns = {
        name: _column([cells[number] for cells in rows], empty_is_null=name != options.text_field).view(_TEXT)
        for number, name in enumerate(names)
        if name in wanted
    }
    return parse_records([pa.record_batch(columns)], first_row, first_row + len(rows), file, options, names)


def _column(cells: list[str], *, empty_is_null: bool) -> pa.LargeBinaryArray:
    sizes = np.fromiter(map(len, cells), np.int64, len(cells))
    column = as_binary(np.frombuffer("".join(cells).encode("latin-1"), np.uint8), offsets_of(sizes))
    if not empty_is_null:
        return column
    return pa.Array.from_buffers(column.type, len(column), [from_numpy(sizes > 0).buffers()[1], *column.buffers()[1:]])


def _bad_row(row: int, cause: str, file: SourceFile, options: ReadOptions) -> list[Batch]:
    nothing = pa.nulls(0, pa.string())
    batch = checked_batch(_column([], empty_is_null=False), np.zeros(0, np.int64), nothing, nothing, file, options)
    batch.tally.rows = 1
    skip_or_fail(batch.tally, options, file.where(row), row, cause)
    return [batch]
