"""Arrow files and streams, as `datasets` saves them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

from corpus_assets.readers.batches import BATCH_BYTES, Chunk
from corpus_assets.readers.columnar import check_schema, damaged, naming_damage, parse_records, path_in
from corpus_assets.readers.options import ReadOptions
from corpus_assets.sources.files import SourceFile

# Text that is not UTF-8 is a bad record, and no damage to the file.
_AS_BYTES = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary(), pa.string_view(): pa.binary_view()}


def chunks(path: Path, file: SourceFile, options: ReadOptions) -> Iterator[Chunk]:
    with naming_damage(file), pa.OSFile(str(path)) as source:
        if source.read_at(6, 0) == b"ARROW1":
            source.seek(0)
            reader = pa.ipc.open_file(source)
            parts = (reader.get_batch(number) for number in range(reader.num_record_batches))
        else:
            # A stream that is cut between two batches reads without an error.
            if file.size < 8 or source.read_at(8, file.size - 8) != b"\xff\xff\xff\xff\0\0\0\0":
                raise damaged(file, "its end marker is missing")
            source.seek(0)
            parts = reader = pa.ipc.open_stream(source)
        row, schema = 0, reader.schema
        columns = [*dict.fromkeys(found[0] for field in options.fields if (found := path_in(schema, field)))]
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
