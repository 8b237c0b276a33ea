"""Small files that expand to gigabytes are read a part at a time."""

import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
# Its own process, so that the peak is that of this reading alone.
READ_ALL = """
import sys
from pathlib import Path
from corpus_assets.shards.batching import Reading, map_batches
from corpus_assets.workers.pool import Pool
from corpus_assets.workers.progress import Progress
from corpus_assets.readers.batches import Tally
from corpus_assets.sources.files import SourceFile
from corpus_assets.readers.options import ReadOptions
path, tally = Path(sys.argv[1]), Tally()
with Pool(2, Progress()) as pool:
    for _ in map_batches(pool, Reading(path, SourceFile(path.name, str(path), 1), ReadOptions()), lambda b: b, tally):
        pass
print(tally.rows, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
ROWS, LONG = 12_000, "x" * 100_000


def rows_and_peak(space, name):
    rows, kilobytes = map(int, space.command("python", "-c", READ_ALL, name).split())
    return rows, kilobytes * 1024


@pytest.mark.parametrize("column", ["text", "id", "source"])
@pytest.mark.slow
def test_a_dictionary_of_long_values(space, column):
    table = pa.table({"text": ["t"] * ROWS} | {column: pa.DictionaryArray.from_arrays([0] * ROWS, [LONG])})
    pq.write_table(table, "a.parquet", compression="zstd", store_schema=False, write_statistics=False)
    rows, peak = rows_and_peak(space, "a.parquet")
    assert (rows, peak < 900e6) == (ROWS, True), peak


@pytest.mark.slow
def test_delta_encoded_text_that_repeats(space):
    table = pa.table({"text": pa.chunked_array([pa.array([LONG] * 100)] * (ROWS // 100))})
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY", "write_statistics": False}
    pq.write_table(table, "a.parquet", compression="zstd", **options)
    rows, peak = rows_and_peak(space, "a.parquet")
    assert (rows, peak < 900e6) == (ROWS, True), peak


@pytest.mark.slow
def test_an_unread_json_field_of_many_values(space):
    space.write("a.jsonl", b'{"text": "a", "other": [' + b"{}," * 20_000_000 + b"{}]}\n")
    rows, peak = rows_and_peak(space, "a.jsonl")
    assert (rows, peak < 500e6) == (1, True), peak
