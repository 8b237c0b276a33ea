"""Sizes at which offsets overflow and memory shows."""

import gzip
import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus_assets.formats.megatron import write_index
from corpus_assets.samples import open_pair
from corpus_assets.sources.compressions import zstd

from support import references
from support.workspace import EOD, read_pair, sentences

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
MEASURED = """
import sys
from corpus_assets.cli.main import main
try:
    main()
finally:
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def peak_bytes(space, *words, status=0):
    output = space.command("python", "-c", MEASURED, *words, status=status)
    return int(output.split()[-1]) * 1024, output


def test_offsets_are_right_past_2_to_the_31_tokens(space):
    sizes = np.array([2**31 - 1, 2**31 - 1, 5, 3], np.int32)
    write_index(space.folder / "p.idx", "int32", 4, [sizes[:1], sizes[1:]])
    assert np.fromfile("p.idx", "<i8", 4, offset=50).tolist() == [0, 2**33 - 4, 2**34 - 8, 2**34 + 12]
    with open("p.bin", "wb") as sparse:
        sparse.seek(2**34 + 12)
        sparse.write(np.array([7, 8, 9], "<i4").tobytes())
    assert open_pair("p")[-1].tolist() == open_pair("p").window(2**32 + 3, 3).tokens.tolist() == [7, 8, 9]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"shuffle": 1}], ids=["plain", "shuffled"])
def test_a_build_of_over_2_to_the_31_tokens_verifies_and_reads_back(space, options):
    # One shard over 4 GB, so that the store's offsets are tried as well as the build's.
    block = zstd.compress("".join(json.dumps({"text": f"{n:03}" + "x" * 999_997}) + "\n" for n in range(100)).encode())
    space.write("in/a.jsonl.zst", block * 22 + zstd.compress(b'{"text": "the end"}\n'))
    space.configure({"train": {"files": "in/*"} | options}, top={"workers": 2})
    assert peak_bytes(space, "build")[0] < 1e9
    assert (space.latest / "train.bin").stat().st_size == 2 * (2200 * 1_000_001 + 8) > 2**32
    space.cli("verify")
    pair, rows = open_pair(space.latest / "train"), [origin["row"] for origin in space.origins()]
    assert pair[rows.index(2200)].tolist() == [*b"the end", EOD]
    assert [bytes(pair[n][:3].tolist()) for n in range(2201)] == [
        b"%03d" % (row % 100) if row < 2200 else b"the" for row in rows
    ]


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["jsonl", "parquet"])
def test_peak_memory_is_flat_at_ten_times_the_input(space, layout):
    texts, peaks = sentences(5000, words=400) * 24, []
    for copies in (1, 10):
        if layout == "jsonl":
            space.write("in/a.jsonl", space.write("once.jsonl", texts).read_bytes() * copies)
        else:
            table = pa.table({"text": pa.chunked_array([pa.array(texts)] * copies)})
            pq.write_table(table, space.write("in/a.parquet", b""), row_group_size=len(table), use_dictionary=False)
        space.configure(tokenizer="gpt2", top={"workers": 2, "output": f"data{copies}"})
        peaks.append(peak_bytes(space, "build")[0])
    assert peaks[1] < 1.2 * peaks[0] < 1e9


@pytest.mark.slow
@pytest.mark.parametrize("word_length", [10, 25])
def test_words_that_never_repeat_do_not_fill_the_memory(space, word_length):
    dice = np.random.default_rng(0)
    with pq.ParquetWriter(space.write("in/a.parquet", b""), pa.schema([("text", pa.binary())])) as writer:
        for _ in range(40):
            letters = dice.integers(97, 123, (2500, 4000), np.uint8)
            letters[:, ::word_length] = 32
            writer.write_table(pa.table({"text": [row.tobytes() for row in letters]}))
    space.configure(tokenizer="gpt2", top={"workers": 2})
    # The peak lies between 0.8 and 1 GB, by when the threads replace their caches.
    assert peak_bytes(space, "build")[0] < 1.1e9


@pytest.mark.slow
def test_the_coordinators_memory_does_not_grow_with_the_number_of_documents(space):
    peaks = []
    # Both are long enough to fill every buffer; a shorter build ends before its peak.
    for files in (20, 100):
        for number in range(files):
            space.write(f"in/{number}.jsonl", b'{"text": "%d", "id": "some/identifier"}\n' % number * 500_000)
        space.configure(top={"workers": 2, "output": f"data{files}"}, snapshot_every=10**9)
        peaks.append(peak_bytes(space, "build")[0])
    # Less than one int32 for each of the 40M more documents.
    assert peaks[1] - peaks[0] < 4 * 40_000_000


@pytest.mark.slow
def test_a_small_dictionary_file_that_expands_hugely_streams(space):
    texts = pa.DictionaryArray.from_arrays([0] * 4000, ["x" * 100_000])
    pq.write_table(pa.table({"text": texts}), space.write("a.parquet", b""))
    space.configure("a.parquet", top={"workers": 2})
    peak, output = peak_bytes(space, "build")
    assert "400,004,000" in output
    assert peak < 600e6


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.txt.gz"])
def test_a_compressed_document_over_the_limit_is_refused_before_it_fills_memory(space, name):
    space.write(f"in/{name}", gzip.compress(b'{"text": "') + gzip.compress(b"x" * 10_000_000) * 400)
    space.configure(max_document_bytes=20_000_000)
    peak, output = peak_bytes(space, "build", status=1)
    assert "over the limit of 20.0 MB" in output
    assert peak < 400e6


@pytest.mark.slow
@pytest.mark.parametrize(("unit", "copies"), [("some words, and ", 6_250_000), ("a", 10_000_000), (" ", 10_000_000)])
def test_one_huge_document_takes_memory_in_proportion(space, unit, copies):
    space.write("in/a.jsonl", [unit * copies])
    space.configure(tokenizer="gpt2", top={"workers": 2})
    assert peak_bytes(space, "build")[0] < (1.5e9 if len(unit) > 1 else 1e9)
    assert references.gpt2().decode(read_pair(space.latest / "train")[0]) == unit * copies + "<|endoftext|>"
