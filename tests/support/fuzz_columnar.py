"""Reads damaged copies of small Parquet and Arrow files, in a process of its own since Arrow may crash. SEED COUNT

Prints each case before it tries it, and at the end how many were read and how many refused.
"""

import io
import random
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from corpus_assets.errors import CorpusError
from corpus_assets.readers.options import ReadOptions
from corpus_assets.readers.reading import read_chunks
from corpus_assets.sources.files import SourceFile

TEXTS = [None if n == 4 else f"text {n % 7} " * (n % 5) for n in range(30)]


def originals():
    plain = pa.table(
        {
            "text": TEXTS,
            "id": range(30),
            "meta": pa.array([[("set", "web")]] * 30, pa.map_(pa.string(), pa.string())),
        }
    )
    coded = pa.table({"text": pa.array(TEXTS).dictionary_encode(), "id": TEXTS, "meta": [{"set": t} for t in TEXTS]})
    delta = {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}, "data_page_version": "2.0"}
    for table, options in ((plain, {}), (coded, {}), (plain, delta), (plain, {"use_dictionary": False})):
        pq.write_table(table, sink := io.BytesIO(), row_group_size=20, compression="none", **options)
        yield "a.parquet", sink.getvalue()
    views = pa.table({"text": pa.array(TEXTS, pa.string_view())})
    for table, new in ((plain, pa.ipc.new_stream), (coded, pa.ipc.new_file), (views, pa.ipc.new_stream)):
        with new(sink := io.BytesIO(), table.schema) as writer:
            writer.write_table(table, max_chunksize=20)
        yield "a.arrow", sink.getvalue()


def main(seed, count):
    files, read = [*originals()], 0
    for case in range(seed, seed + count):
        dice = random.Random(case)
        name, original = dice.choice(files)
        data = bytearray(original)
        for _ in range(dice.choice([1, 1, 2, 5])):
            at = dice.randrange(len(data))
            data[at] = dice.choice([0, 0x7F, 0xFF, data[at] ^ 1 << dice.randrange(8), dice.randrange(256)])
        Path(name).write_bytes(data)
        print("case", case, flush=True)
        try:
            for chunk in read_chunks(
                Path(name), SourceFile(name, name, len(data)), ReadOptions(source_field="meta.set")
            ):
                for batch in chunk.parse():
                    columns = batch.texts.cast(pa.large_string()), batch.ids, batch.labels
                    assert {len(column.to_pylist()) for column in columns} == {len(batch.rows)}
            read += 1
        except CorpusError as error:
            assert str(error).startswith(name), error
    print(read, count - read)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
