"""Tar archives. Each member is read as a file of its name would be, without unpacking it."""

import importlib
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import repeated
from corpus_assets.errors import CorpusError, Key
from corpus_assets.readers.batches import BATCH_BYTES, Batch, Chunk, Tally
from corpus_assets.readers.options import ReadOptions
from corpus_assets.readers.reading import refuse_textless
from corpus_assets.sources.compressions import damaged_file, decompressed, joined
from corpus_assets.sources.files import LAYOUTS, MEMBER_ROWS, SourceFile, format_of
from corpus_assets.sources.patterns import is_hidden_from
from corpus_assets.sources.sidecars import is_sidecar

# Each member's batch takes some kilobytes, however short its text.
MOST_JOINED_BATCHES = 1000
_READ_BYTES = 1 << 18


def chunks(path: Path, file: SourceFile, options: ReadOptions) -> Iterator[Chunk]:
    with decompressed(path, file.name, file.format.compression) as (stream, under), _opened(stream, file) as archive:
        waiting: list[Batch] = []
        size = 0
        for number, member, data in _data_members(archive, file):
            for batch in _batches(number, member, data, file, options):
                waiting.append(batch)
                size += batch.texts.get_total_buffer_size()
                if size >= BATCH_BYTES or len(waiting) == MOST_JOINED_BATCHES:
                    yield Chunk(partial(_as_one, waiting), under.tell())
                    waiting, size = [], 0
        _refuse_early_end(archive, file)
        if waiting:
            yield Chunk(partial(_as_one, waiting), file.size)


@contextmanager
def _opened(stream: IO[bytes], file: SourceFile) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(fileobj=stream, mode="r|", encoding="utf-8", errors="backslashreplace") as archive:
            yield archive
    except tarfile.TarError as error:
        raise damaged_file(file.name, f"this file is truncated, damaged or not a tar archive ({error})") from None


def _data_members(archive: tarfile.TarFile, file: SourceFile) -> Iterator[tuple[int, SourceFile, IO[bytes]]]:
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
        yield number, member, joined(iter(partial(data.read, min(entry.size, _READ_BYTES)), b""))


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


def _batches(
    number: int, member: SourceFile, data: IO[bytes], file: SourceFile, options: ReadOptions
) -> Iterator[Batch]:
    layout, total, first_row = member.format.layout, Tally(), number * MEMBER_ROWS
    reader = importlib.import_module(f"corpus_assets.readers.{LAYOUTS[layout].reader}")
    for chunk in reader.chunks(data, member, options):
        for batch in chunk.parse():
            tally = batch.tally
            total.add(tally)
            if len(batch.rows) and batch.rows[-1] >= MEMBER_ROWS:
                raise CorpusError(f"{member.name}: this member has over {MEMBER_ROWS:,} rows. Unpack {file.name}.")
            tally.bad_records = [(first_row + row, f"in {member.location}, {why}") for row, why in tally.bad_records]
            ids = repeated(member.location, len(batch.rows)) if layout == "text" else batch.ids
            yield replace(batch, rows=first_row + batch.rows, ids=ids)
    refuse_textless(member, options, total)


def _as_one(batches: list[Batch]) -> list[Batch]:
    if len(batches) == 1:
        return batches
    tally = Tally()
    for batch in batches:
        tally.add(batch.tally)
    texts, ids, labels = map(pa.concat_arrays, zip(*((b.texts, b.ids, b.labels) for b in batches), strict=True))
    return [Batch(texts, np.concatenate([batch.rows for batch in batches]), ids, labels, tally)]
