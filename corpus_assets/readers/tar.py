"""Tar archives. Each member is read as a file of its name would be, without unpacking it."""

import importlib
import itertools
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import as_binary, offsets_of, strings
from corpus_assets.errors import CorpusError, Key
from corpus_assets.readers.batches import BATCH_BYTES, Batch, Chunk, Tally, runs
from corpus_assets.readers.options import ReadOptions
from corpus_assets.readers.plain import parse_texts, whole_text
from corpus_assets.readers.reading import refuse_textless
from corpus_assets.sources.compressions import damaged_file, decompressed, joined
from corpus_assets.sources.files import LAYOUTS, MEMBER_ROWS, SourceFile, format_of
from corpus_assets.sources.patterns import is_hidden_from
from corpus_assets.sources.sidecars import is_sidecar

# What a member takes in memory, however short its text.
_MEMBER_BYTES = 2000
_READ_BYTES = 1 << 18


class _Member(NamedTuple):
    first_row: int
    file: SourceFile
    """Its location is its name in the archive."""
    data: IO[bytes]


def chunks(path: Path, file: SourceFile, options: ReadOptions) -> Iterator[Chunk]:
    with decompressed(path, file.name, file.format.compression) as (stream, under), _opened(stream, file) as archive:
        for layout, members in itertools.groupby(_data_members(archive, file), lambda m: m.file.format.layout):
            if layout == "text" and options.separator in (None, "none"):
                # A batch for each member would take several times as long.
                texts = (_text(member, options) for member in members)
                for run in runs(texts, lambda text: len(text[2]) + _MEMBER_BYTES, BATCH_BYTES):
                    yield Chunk(partial(_parse_texts, run, file, options), under.tell())
            else:
                batches = (batch for member in members for batch in _batches(member, options))
                for some in runs(batches, lambda batch: batch.texts.nbytes + _MEMBER_BYTES, BATCH_BYTES):
                    yield Chunk(partial(_as_one, some), under.tell())
        _refuse_early_end(archive, file)


@contextmanager
def _opened(stream: IO[bytes], file: SourceFile) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(fileobj=stream, mode="r|", encoding="utf-8", errors="backslashreplace") as archive:
            yield archive
    except tarfile.TarError as error:
        raise damaged_file(file.name, f"this file is truncated, damaged or not a tar archive ({error})") from None


def _data_members(archive: tarfile.TarFile, file: SourceFile) -> Iterator[_Member]:
    declared = None if file.declared == "tar" else file.declared
    first: SourceFile | None = None
    for number, entry in enumerate(iter(archive.next, None)):
        # It would keep every header.
        archive.members.clear()  # type: ignore[attr-defined]
        name = "/".join(part for part in entry.name.split("/") if part not in ("", ".", ".."))
        if entry.isdir() or is_hidden_from("**", name) or is_sidecar(name, among_text=declared == "text"):
            continue
        member = SourceFile(f"{file.name}/{name}", name, entry.size, declared=declared)
        _refuse_doubtful(member, entry, first := first or member)
        data = archive.extractfile(entry)
        assert data
        # Its own file object fails when asked whether it can seek.
        blocks = iter(partial(data.read, min(entry.size, _READ_BYTES)), b"")
        yield _Member(number * MEMBER_ROWS, member, joined(blocks))


def _refuse_doubtful(member: SourceFile, entry: tarfile.TarInfo, first: SourceFile) -> None:
    advice = "Unpack the archive and list the files that are data"
    if not entry.isfile():
        raise CorpusError(f"{member.name}: this member is a link or a device. {advice}.")
    if (found := format_of(member.name, member.declared)) is None:
        raise CorpusError(f"{member.name}: its ending names no format. {advice}, or set ", Key("format"), ".")
    if found.layout == "tar" or not LAYOUTS[found.layout].may_be_compressed:
        raise CorpusError(f"{member.name}: a {found.layout} file cannot be read inside an archive. {advice}.")
    if (found.layout == "text") != (first.format.layout == "text"):
        raise CorpusError(
            f'{member.name}: the archive also holds "{first.location}". With both text files and others, it is '
            f"unclear which are data. {advice}."
        )


def _refuse_early_end(archive: tarfile.TarFile, file: SourceFile) -> None:
    """`tarfile` takes a missing or damaged header for the end. After the true end come zeros, and nothing else."""
    zeros = 0
    while block := archive.fileobj.read(_READ_BYTES):
        if any(block):
            raise damaged_file(file.name, "this tar archive has a damaged header, or more after its end")
        zeros += len(block)
    if not zeros:
        raise damaged_file(file.name, "this tar archive is truncated")


def _text(member: _Member, options: ReadOptions) -> tuple[int, str, bytearray]:
    with decompressed(member.data, member.file.name, member.file.format.compression) as (stream, _):
        return member.first_row, member.file.location, whole_text(stream, member.file, options)


def _parse_texts(run: list[tuple[int, str, bytearray]], file: SourceFile, options: ReadOptions) -> list[Batch]:
    rows, names, texts = zip(*run, strict=True)
    column = as_binary(np.frombuffer(b"".join(texts), np.uint8), offsets_of(np.array([*map(len, texts)])))
    return parse_texts(column, np.array(rows), strings([*names]), file, options)


def _batches(member: _Member, options: ReadOptions) -> Iterator[Batch]:
    first_row, file, data = member
    total = Tally()
    only_rows = options.only_rows and tuple(row - first_row for row in options.only_rows)
    options = replace(options, only_rows=only_rows, member=file.location)
    reader = importlib.import_module(f"corpus_assets.readers.{LAYOUTS[file.format.layout].reader}")
    for chunk in reader.chunks(data, file, options):
        for batch in chunk.parse():
            tally = batch.tally
            total.add(tally)
            if len(batch.rows) and batch.rows[-1] >= MEMBER_ROWS:
                raise CorpusError(f"{file.name}: this member has over {MEMBER_ROWS:,} rows. Unpack the archive.")
            tally.bad_records = [(first_row + row, f"in {file.location}, {why}") for row, why in tally.bad_records]
            yield replace(batch, rows=first_row + batch.rows)
    refuse_textless(file, options, total)


def _as_one(batches: list[Batch]) -> list[Batch]:
    # The markup of conversations counts through its own batch.
    if len(batches) == 1 or batches[0].markup:
        return batches
    tally = Tally()
    for batch in batches:
        tally.add(batch.tally)
    texts, ids, labels = map(pa.concat_arrays, zip(*((b.texts, b.ids, b.labels) for b in batches), strict=True))
    return [Batch(texts, np.concatenate([batch.rows for batch in batches]), ids, labels, tally)]
