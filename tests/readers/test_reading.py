import gzip
import io
import json
import random
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus_assets.errors import CorpusError
from corpus_assets.readers import jsonl, plain
from corpus_assets.readers.batches import BATCH_BYTES, Tally
from corpus_assets.readers.options import ReadOptions
from corpus_assets.readers.reading import read_chunks, refuse_textless
from corpus_assets.sources.files import SourceFile

from support.workspace import ROOT

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TEXTS = [" one\u2028two\u0085 ", "e\u0301\r\n\x00😀", "\ufeffthree\t"]
LINES = [json.dumps({"text": text}, ensure_ascii=False).encode() + b"\n" for text in TEXTS]
CLEAN = b"".join(LINES)


def batches(path, **options):
    file, options, tally = SourceFile(path.name, str(path), path.stat().st_size), ReadOptions(**options), Tally()
    found = [batch for chunk in read_chunks(path, file, options) for batch in chunk.parse()]
    for batch in found:
        tally.add(batch.tally)
    refuse_textless(file, options, tally)
    return found, tally


def read(path, column="texts", **options):
    values = [value for batch in batches(path, **options)[0] for value in pa.array(getattr(batch, column)).to_pylist()]
    return [value.decode() for value in values] if column == "texts" else values


def parquet(table, **options):
    pq.write_table(pa.table(table), sink := io.BytesIO(), **options)
    return sink.getvalue()


def arrow(new):
    table = pa.table({"text": TEXTS})
    with new(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return sink.getvalue()


def long_window(data):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 30})
    return compressor.compress(data) + compressor.flush()


def with_other(*values):
    return b"".join(line[:-2] + b', "other": %s}\n' % value for line, value in zip(LINES, values, strict=True))


ORDINARY = {
    "bom.jsonl": b"\xef\xbb\xbf" + CLEAN,
    "joined-boms.jsonl": b"".join(b"\xef\xbb\xbf" + line for line in LINES),
    "crlf.jsonl": CLEAN.replace(b"\n", b"\r\n"),
    "blank.jsonl": b"\n" + CLEAN.replace(b"\n", b"\n\n"),
    "spaces.jsonl": b" " + CLEAN.replace(b"\n", b" \n \t\r\n"),
    "unended.jsonl": CLEAN[:-1],
    "escaped.jsonl": "".join(json.dumps({"text": text}) + "\n" for text in TEXTS).encode(),
    "nan.jsonl": with_other(b"NaN", b"-Infinity", b"1e999"),
    "mixed.jsonl": with_other(b"1", b'["\\ud800"]', b'{"text": 5}'),
    "a.json": CLEAN,
    "a.ndjson": CLEAN,
    "A.JSONL.GZ": gzip.compress(CLEAN),
    "members.jsonl.gz": gzip.compress(CLEAN[:9]) + gzip.compress(b"") + gzip.compress(CLEAN[9:]),
    "frames.jsonl.zstd": zstd.compress(CLEAN[:9]) + zstd.compress(CLEAN[9:]),
    "skippable.jsonl.zst": b"\x50\x2a\x4d\x18\x04\0\0\0size" + zstd.compress(CLEAN),
    "long.jsonl.zst": long_window(CLEAN),
    **{
        f"{codec}.parquet": parquet({"text": TEXTS}, compression=codec)
        for codec in ("none", "gzip", "zstd", "lz4", "brotli")
    },
    **{
        f"{kind}.parquet": parquet({"text": pa.array(TEXTS).cast(kind)})
        for kind in ("large_string", "binary", "string_view")
    },
    "dictionary.parquet": parquet({"text": pa.array(TEXTS).dictionary_encode()}, row_group_size=2),
    "plain.parquet": parquet({"n": [[1], [], [2]], "text": TEXTS}, use_dictionary=False, row_group_size=1),
    "stream.arrow": arrow(pa.ipc.new_stream),
    "file.arrow": arrow(pa.ipc.new_file),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_file_reads_as_a_clean_one(space, name):
    assert read(space.write(name, ORDINARY[name])) == TEXTS


def test_a_text_file_is_one_document_unchanged_but_for_its_bom(space):
    assert read(space.write("a.md", b"\xef\xbb\xbf # Title\r\n\r\ntext \n")) == [" # Title\r\n\r\ntext \n"]
    assert read(space.write("b.txt.gz", gzip.compress(b"text"))) == ["text"]


def test_files_without_rows_read_as_nothing(space):
    empty = {
        "a.parquet": parquet({"text": pa.array([], pa.string())}),
        "b.jsonl": b"",
        "c.jsonl.gz": gzip.compress(b"\n"),
    }
    assert [read(space.write(name, data)) for name, data in empty.items()] == [[], [], []]


def cut_at_line_end(compressor, flush):
    return compressor.compress(LINES[0]) + compressor.flush(flush)


MANY = "".join(json.dumps({"text": random.Random(n).randbytes(20).hex()}) + "\n" for n in range(500)).encode()
DAMAGED = {
    "cut.jsonl.gz": (gzip.compress(CLEAN)[:-8], "this gzip file is truncated"),
    "flipped.jsonl.gz": (gzip.compress(MANY, 0).replace(b'"}\n', b"!}\n", 1), "damaged or is not gzip"),
    "empty.jsonl.gz": (b"", "truncated to nothing"),
    "plain.jsonl.gz": (CLEAN, "damaged or is not gzip"),
    "cut.jsonl.zst": (
        cut_at_line_end(zstd.ZstdCompressor(), zstd.ZstdCompressor.FLUSH_BLOCK),
        "this zstd file is truncated",
    ),
    "second.jsonl.zst": (zstd.compress(CLEAN) + zstd.compress(CLEAN)[:3], "this zstd file is truncated"),
    "garbage.jsonl.zst": (zstd.compress(CLEAN) + b"\x00" * 20, "damaged or is not zstd"),
    "cut.jsonl": (CLEAN[:-5], "line 3: this file is truncated in the middle of a record"),
    "hole.jsonl": (LINES[0] + bytes(4096) + CLEAN, "line 2: this file is damaged"),
    "small-hole.jsonl": (LINES[0] + bytes(8) + CLEAN, "line 2: this file is damaged"),
    "hole.txt": (b"hello" + bytes(8), "a run of zero bytes"),
    "cut.parquet": (parquet({"text": TEXTS})[:-20], "truncated, damaged or not Parquet"),
    "flipped.parquet": (
        parquet({"text": TEXTS}, compression="none", write_page_checksum=True, write_statistics=False).replace(
            b"three", b"thref"
        ),
        "damaged or not Parquet",
    ),
    "cut.arrow": (arrow(pa.ipc.new_stream)[:-8], "its end marker is missing"),
    "gzip.jsonl": (gzip.compress(CLEAN), "gzip-compressed. End its name with .gz"),
    "utf16.jsonl": (CLEAN.decode().encode("utf-16"), "UTF-16"),
    "utf16be.jsonl": (CLEAN.decode().encode("utf-16-be"), "UTF-16"),
    "utf16le.txt": ("text".encode("utf-16-le"), "UTF-16"),
    "indented.json": (json.dumps({"text": "a"}, indent=2).encode(), "line 1: this JSON is indented"),
    "csv.jsonl": (b"id,text\n1,a\n", "if the file is a CSV"),
    "lfs.parquet": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
    "field.jsonl": (
        b'\n{"content": "a", "url": "u"}\n',
        'no field "text"; this file has "content", "url". Set text_field',
    ),
    "field.parquet": (parquet({"content": ["a"], "url": ["u"]}), 'no field "text"; this file has "content", "url"'),
    "number.parquet": (parquet({"text": [1]}), '"text" is a column of int64, not of strings'),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_or_mistaken_file_fails_even_when_bad_records_are_skipped(space, name):
    data, message = DAMAGED[name]
    with pytest.raises(CorpusError) as caught:
        read(space.write(name, data), skip_bad_records=True)
    assert str(caught.value).startswith(name)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "a"}{"text": "b"}', "two objects on one line"),
        (b'{"text": "a"}\r{"text": "b"}', "not CR alone"),
        (b'{"text": "caf\xe9"}', "byte 14 is not valid UTF-8"),
        (b'{"text": "a", "other": "\xff"}', "is not valid UTF-8"),
        (b'{"text": 5}', '"text" is a number, not a string'),
        (b'{"text": "a", "other": tru}', "not valid JSON"),
        (b'{"text": "a",}', "not valid JSON"),
        (b'"text"', "not a JSON object"),
        (b'{"text": "a", "other": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_record_fails_with_its_line_or_is_skipped_and_listed(space, line, cause):
    path = space.write("a.jsonl", LINES[0] + b"\n" + line + b"\n" + LINES[1])
    with pytest.raises(CorpusError, match=rf"^a\.jsonl, line 3: .*{cause}.* set on_bad_record: skip"):
        read(path)
    [batch], tally = batches(path, skip_bad_records=True)
    assert (batch.rows.tolist(), tally.rows, tally.dropped) == ([0, 3], 3, {"bad_record": 1})
    assert [(row, cause in said) for row, said in tally.bad_records] == [(2, True)]


def test_invalid_utf8_in_parquet_names_its_row(space):
    path = space.write("a.parquet", parquet({"text": [b"a", None, b"\xff", b"b"]}))
    with pytest.raises(CorpusError, match=r"a\.parquet, row 2: the text is not valid UTF-8"):
        read(path)
    assert read(path, "rows", skip_bad_records=True) == [0, 3]


@pytest.mark.parametrize("escape", ["\\ud800", "\\udc00"])
def test_a_lone_surrogate_becomes_a_replacement_character_and_is_counted(space, escape):
    [batch], tally = batches(space.write("a.jsonl", f'{{"text": "a{escape}b\\ud83d\\ude00"}}\n'))
    assert (batch.texts[0].as_py().decode(), tally.surrogates_replaced) == ("a\ufffdb😀", 1)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_ids_and_nested_labels_become_text(space, name):
    records = [{"doc": {"body": "a"}, "id": 7, "meta": {"set": "x"}}, {"doc": {"body": "b"}, "id": None, "meta": None}]
    path, options = space.write(name, records), {"text_field": "doc.body", "source_field": "meta.set"}
    assert [read(path, column, **options) for column in ("texts", "ids", "labels")] == [
        ["a", "b"],
        ["7", None],
        ["x", None],
    ]


@pytest.mark.slow
def test_arrows_parser_takes_only_what_json_reads_the_same_way(space, monkeypatch):
    dice = random.Random(0)
    values = [
        '"a"',
        '""',
        '"\\n\\u00e9"',
        '"\\udc00"',
        '"\\ud800"',
        "null",
        "7",
        "-0",
        "1.0",
        "1e2",
        "9" * 20,
        "true",
        "NaN",
    ]
    values += ["[]", '{"source": "n"}', '{"a": [1, {"b": null}]}', '"2020-01-01"']
    keys = ['"text"'] * 3 + ['"id"', '"source"', '"x"', '"x"', '"meta"', '"meta.source"', '"te\\u0078t"']

    def line():
        pairs = [
            f"{key}: {dice.choice(values[:3] if dice.random() < 0.6 else values)}"
            for key in dice.sample(keys, dice.randint(0, 3))
        ]
        text = "{" + ", ".join(pairs) + "}"
        at = dice.randrange(len(text))
        return (
            text[:at] + dice.choice(["", *'{}[]",:\\\n\t01e.x ']) + text[at + dice.randint(0, 1) :]
            if dice.random() < 0.3
            else text
        )

    def outcome(block, options, parse):
        try:
            batch = parse(block, options)
        except CorpusError as error:
            return str(error)
        return batch and (
            [c.to_pylist() for c in (batch.texts, batch.ids, batch.labels)],
            batch.rows.tolist(),
            batch.tally,
        )

    taken = 0
    for _ in range(20_000):
        data = "".join(
            f"{text}\n" for text in ['{"text": "a"}', line(), line()][dice.randint(0, 1) : dice.randint(2, 3)]
        ).encode()
        ends = jsonl.np.array([at for at, byte in enumerate(data) if byte == 10])
        block = jsonl._Block(SourceFile("a.jsonl", "", 0), jsonl.np.frombuffer(data, "u1"), 0, ends)
        options = ReadOptions(source_field=dice.choice(["source", "source", "meta.source"]))
        if at_once := outcome(block, options, jsonl._parse_at_once):
            taken += 1
            assert at_once == outcome(block, options, jsonl._parse_by_line), data
    assert taken > 3000


@pytest.mark.parametrize("layout", ["jsonl", "one-group", "dictionary"])
def test_batches_are_bounded_by_bytes_and_keep_their_rows(space, layout):
    texts = [f"{n % 3 if layout == 'dictionary' else n:05}" * 4000 for n in range(1500)]
    if layout == "jsonl":
        path = space.write("a.jsonl", texts)
    else:
        path = space.write("a.parquet", parquet({"text": texts}, use_dictionary=layout == "dictionary"))
    found = batches(path)[0]
    assert max(batch.texts.nbytes for batch in found) <= 2.1 * BATCH_BYTES
    assert (read(path), read(path, "rows")) == (texts, [*range(1500)])


@pytest.mark.parametrize(("name", "where"), [("a.jsonl", ", line 2"), ("a.parquet", ", row 1"), ("a.txt", "")])
def test_a_document_over_the_limit_is_refused(space, name, where):
    path = space.write(name, "x" * 1001 if name == "a.txt" else ["a", "x" * 1001, "b"])
    with pytest.raises(CorpusError, match=f"{name}{where}: this document is over the limit of 1.0 kB"):
        read(path, max_document_bytes=1000, skip_bad_records=True)
    assert "x" * 1001 in read(path, max_document_bytes=1020)


@pytest.mark.parametrize("count", [2000, pytest.param(40_000, marks=pytest.mark.slow)])
def test_damaged_parquet_and_arrow_files_are_read_or_refused_by_name_and_never_crash(space, count):
    # The shorter run includes a case that crashed Arrow's cast.
    output = space.command("python", ROOT / "tests/support/fuzz_columnar.py", 9000, count)
    read, refused = map(int, output.splitlines()[-1].split())
    assert min(read, refused) > count / 10


def test_a_changed_byte_that_repeats_a_dictionary_value_is_refused(space):
    content = parquet({"text": ["one", "two", "six"]}, compression=None, write_statistics=False)
    with pytest.raises(CorpusError, match=r"a\.parquet: this file is truncated, damaged"):
        read(space.write("a.parquet", content.replace(b"two", b"one")))


def test_a_map_is_read_like_a_struct(space):
    meta = pa.array([[("set", "x"), ("body", "a")], [("body", "b")], None], pa.map_(pa.string(), pa.string()))
    path = space.write("a.parquet", parquet({"meta": meta}))
    options = {"text_field": "meta.body", "source_field": "meta.set"}
    assert [read(path, column, **options) for column in ("texts", "labels")] == [["a", "b"], ["x", None]]


def test_nested_dictionaries_read_across_row_groups(space):
    inner = pa.array(["a", "b", "a"]).dictionary_encode()
    path = space.write("a.parquet", parquet({"doc": pa.StructArray.from_arrays([inner], ["body"])}, row_group_size=2))
    assert read(path, text_field="doc.body") == ["a", "b", "a"]


@pytest.mark.parametrize("other", ["1", "NaN"])
def test_a_line_of_very_many_values_reads_as_any_other(space, monkeypatch, other):
    monkeypatch.setattr(jsonl, "MOST_VALUES", 20)
    line = ' {"text": "%s", "meta": {"n": [%s], "set": 7}, "id": [1], "other": %s}\n'
    path = space.write("a.jsonl", line % ("a," * 30, "", other))
    found = [read(path, column, source_field="meta.set") for column in ("texts", "ids", "labels")]
    assert found == [["a," * 30], ["[1]"], ["7"]]
    space.write("a.jsonl", line % ("a", "{}," * 30 + "oops", other))
    with pytest.raises(CorpusError, match="line 1: this line has over 20 values and is not strict JSON"):
        read(path)


DOCUMENTS = ["one", "two --- a\nb ", " é"]
SEPARATED = {
    "<|endoftext|>": ["\n<|endoftext|>\n", "<|endoftext|>\n", "<|endoftext|>", "\n<|endoftext|> \n<|endoftext|>\n"],
    "---": ["\n---\n", "\n--- \n---\n"],
    "blank_line": ["\n\n", "\n \t\n\n\n"],
}


@pytest.mark.parametrize(("separator", "between"), [(s, b) for s, forms in SEPARATED.items() for b in forms])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_separator_splits_a_text_file_wherever_the_blocks_end(space, monkeypatch, separator, between, line_end):
    expected = [text.replace("\n", line_end) for text in DOCUMENTS]
    for start, end in (("", ""), ("\ufeff", "\n"), (between.lstrip("\n"), between), ("", between.rstrip("\n"))):
        path = space.write("a.txt", (start + between.join(DOCUMENTS) + end).replace("\n", line_end))
        for block_bytes in [*range(1, 30), 1000]:
            monkeypatch.setattr(plain, "BATCH_BYTES", block_bytes)
            assert (read(path, separator=separator), read(path, "rows", separator=separator)) == (expected, [0, 1, 2])


def test_with_a_document_to_a_line_rows_are_lines(space):
    path = space.write("a.txt.gz", gzip.compress(b"a\r\n\n \nb \nc"))
    assert (read(path, separator="line"), read(path, "rows", separator="line")) == (["a", "b ", "c"], [0, 3, 4])


def test_the_limit_is_on_each_document_of_a_separated_file(space):
    assert len(read(space.write("a.txt", "abc\n" * 999), separator="line", max_document_bytes=3)) == 999
    with pytest.raises(CorpusError, match=r"a\.txt, row 1: this document is over the limit"):
        read(space.write("a.txt", "abc\nabcd\n"), separator="line", max_document_bytes=3)


@pytest.mark.parametrize("text", ["a\n<|endoftext|>\nb", "a\nb<|endoftext|>\r\nc", "a\n</s>"])
def test_a_text_file_with_separators_asks_what_they_mean(space, text):
    with pytest.raises(CorpusError, match=r'a\.txt, line 2: .* Set separator: "<.*>" to split it there'):
        read(space.write("a.txt", text))
    assert read(space.folder / "a.txt", separator="none") == [text]
    assert read(space.write("b.txt", "GPT-2 has <|endoftext|> as a <s>token</s>\n"))
