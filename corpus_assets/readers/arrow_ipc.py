"""Arrow files and streams, as `datasets` saves them. Feather is an Arrow file."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

from corpus_assets.errors import CorpusError
from corpus_assets.readers.batches import BATCH_BYTES, Chunk
from corpus_assets.readers.columnar import check_schema, damaged, naming_damage, parse_records, paths_to_read
from corpus_assets.readers.options import ReadOptions
from corpus_assets.sources.compressions import Stored
from corpus_assets.sources.files import SourceFile

# Text that is not UTF-8 is a bad record, and no damage to the file.
_AS_BYTES = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary(), pa.string_view(): pa.binary_view()}
# The pool decides how many cores are used.
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


def _open(source: pa.OSFile, file: SourceFile) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    start = source.read(6)
    source.seek(0)
    if start.startswith(b"FEA1"):
        raise CorpusError(f"{file.name}: this is Feather's first version, which Arrow has deprecated. Save it anew.")
    if start == b"ARROW1":
        reader = pa.ipc.open_file(source, options=_ONE_THREAD)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches))
    reader = pa.ipc.open_stream(source, options=_ONE_THREAD)
    return reader.schema, _to_the_end(reader, source, file)


def _to_the_end(reader: pa.RecordBatchReader, source: pa.OSFile, file: SourceFile) -> Iterator[pa.RecordBatch]:
    """Arrow has no word for a stream that is cut between two batches, or for a second stream after the first."""
    stop = source.tell()
    for records in reader:
        stop = source.tell()
        yield records
    # Before Arrow 0.15 the marker was just the zeros.
    if file.size - stop > 8 or source.read_at(8, stop) not in (b"\xff\xff\xff\xff\0\0\0\0", bytes(4)):
        raise damaged(file, "its end marker is missing" if source.tell() == file.size else "more follows its end")


def chunks(path: Stored, file: SourceFile, options: ReadOptions) -> Iterator[Chunk]:
    with naming_damage(file), pa.OSFile(str(path)) if isinstance(path, Path) else pa.PythonFile(path, "r") as source:
        schema, parts = _open(source, file)
        row = 0
        columns = [*dict.fromkeys(found[0] for found in paths_to_read(schema, options))]
        for whole in parts:
            check_schema(file, schema, options)
            part = whole.select(columns)
            part.validate()
            # Arrow trusts the file's offsets, and a wrong one would crash the process.
            for column in part.columns:
                (column.view(_AS_BYTES[column.type]) if column.type in _AS_BYTES else column).validate(full=True)
            step = max(1, len(part) * 4 * BATCH_BYTES // max(part.nbytes, 1))
            for start in range(0, len(part), step):
                records = part.slice(start, step)
                parse = partial(parse_records, [records], row, row + len(records), file, options, schema.names)
                yield Chunk(parse, source.tell())
                row += len(records)
