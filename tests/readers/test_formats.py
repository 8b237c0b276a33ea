import bz2
import csv
import gzip
import io
import json
import lzma
import random
import tarfile
import tracemalloc

import pyarrow as pa
import pyarrow.feather
import pytest

from corpus_assets.errors import CorpusError
from corpus_assets.readers import delimited, json_array, tar
from corpus_assets.readers.batches import Tally
from corpus_assets.readers.options import ReadOptions
from corpus_assets.readers.reading import read_chunks, refuse_textless, split_file
from corpus_assets.sources.files import SourceFile

TEXTS = [' one, "two"; \u2028\u0085', "e\u0301\r\n\n\t😀 ]}\\", "NA", "007"]
RECORDS = [{"id": f"d{n}", "text": text} for n, text in enumerate(TEXTS)]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS).encode()
ARRAY = json.dumps(RECORDS, indent=2, ensure_ascii=False).encode()


def read(path, **options):
    """Each document's row, id and text, and the tally."""
    file, options, tally = SourceFile(path.name, str(path), path.stat().st_size), ReadOptions(**options), Tally()
    found = []
    for batch in (batch for chunk in read_chunks(path, file, options) for batch in chunk.parse()):
        found += zip(
            batch.rows.tolist(), batch.ids.to_pylist(), map(bytes.decode, batch.texts.to_pylist()), strict=True
        )
        tally.add(batch.tally)
    refuse_textless(file, options, tally)
    assert tally.rows == len(found) + tally.dropped.total()
    return found, tally


def texts(path, **options):
    return [text for _, _, text in read(path, **options)[0]]


def table(records=RECORDS, **dialect):
    writer = csv.DictWriter(sink := io.StringIO(), [*records[0]], **dialect)
    writer.writeheader()
    writer.writerows(records)
    return sink.getvalue().encode()


def archive(members, **options):
    with tarfile.open(fileobj=(sink := io.BytesIO()), mode="w", **options) as written:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(data, str):
                entry.type, entry.linkname, data = tarfile.SYMTYPE if data else tarfile.DIRTYPE, data, b""
            entry.size = len(data)
            written.addfile(entry, io.BytesIO(data))
    return sink.getvalue()


def stream(**options):
    records = pa.Table.from_pylist(RECORDS)
    with pa.ipc.new_stream(sink := io.BytesIO(), records.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(records, max_chunksize=2)
    return sink.getvalue()


def feather(compression):
    pa.feather.write_feather(pa.Table.from_pylist(RECORDS), sink := io.BytesIO(), compression=compression)
    return sink.getvalue()


XZ = lzma.compress(JSONL[:9], preset=0), lzma.compress(JSONL[9:], preset=0)
BZ2 = bz2.compress(JSONL[:9]), bz2.compress(JSONL[9:])
OLD_STREAM = stream(use_legacy_format=True, metadata_version=pa.ipc.MetadataVersion.V4)
ORDINARY = {
    "a.jsonl.xz": b"".join(XZ),
    "padded.jsonl.xz": XZ[0] + bytes(4) + XZ[1] + bytes(8),
    "a.jsonl.bz2": b"".join(BZ2),
    "a.csv": table(),
    "unended.csv": table()[:-2],
    "unix.csv.gz": gzip.compress(table(dialect="unix")),
    "mac.csv": table(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "bom.csv": b"\xef\xbb\xbf" + table(quoting=csv.QUOTE_ALL),
    "semicolons.csv": table(delimiter=";"),
    "stated.csv": b"sep=:\r\n" + table(delimiter=":"),
    "spaced.csv": b"\r\n,\r\n" + table().replace(b"id,", b"id ,") + b"\r\n  \r\n",
    "a.tsv": table(delimiter="\t"),
    "indented.json": b"\xef\xbb\xbf\r\n" + ARRAY.replace(b"\n", b"\r\n"),
    "one-line.json.xz": lzma.compress(json.dumps(RECORDS).encode(), preset=0),
    "old.arrow": OLD_STREAM,
    "a.feather": feather("lz4"),
    "zstd.feather": feather("zstd"),
    "a.tar": archive({"a.jsonl.gz": gzip.compress(JSONL)}),
    "a.tgz": gzip.compress(archive({"./a.json": ARRAY})),
    "a.tar.bz2": bz2.compress(archive({"long/" * 40 + "a.csv": table()}, format=tarfile.GNU_FORMAT)),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_every_format_gives_the_same_documents(space, name):
    assert read(space.write(name, ORDINARY[name]))[0] == [(n, f"d{n}", text) for n, text in enumerate(TEXTS)]


@pytest.mark.parametrize("name", ["a.csv", "bom.csv", "mac.csv", "stated.csv", "indented.json", "one-line.json.xz"])
def test_where_the_blocks_end_changes_nothing(space, monkeypatch, name):
    path = space.write(name, ORDINARY[name])
    expected = read(path)
    for size in range(1, 60):
        for module, constant in ((delimited, "BATCH_BYTES"), (delimited, "_BLOCK_BYTES"), (json_array, "BLOCK_BYTES")):
            monkeypatch.setattr(module, constant, size)
        assert read(path) == expected


@pytest.mark.parametrize("name", ["one-line.json.xz", "a.tar.bz2", "indented.json", "old.arrow", "a.tar"])
def test_a_cut_file_is_refused_unless_it_has_lost_no_document(space, name):
    data = ORDINARY[name]
    for size in range(8, min(len(data), 2100), 64 if name == "a.tar" else 4):
        try:
            assert texts(space.write(name, data[:size]), skip_bad_records=True) == TEXTS
        except CorpusError as error:
            assert "truncated" in str(error)


TWO = archive({"a.txt": b"one", "b.txt": b"two"})
REFUSED = {
    "cut.jsonl.xz": (XZ[0] + XZ[1][:-1], "this xz file is truncated"),
    "second.jsonl.xz": (XZ[0] + b"!" + XZ[1][1:], "damaged or is not xz"),
    "cut.jsonl.bz2": (BZ2[0] + BZ2[1][:2], "this bzip2 file is truncated"),
    "second.jsonl.bz2": (BZ2[0] + b"!" + BZ2[1][1:], "damaged or is not bzip2"),
    "xz.jsonl": (XZ[0], "End its name with .xz"),
    "bz2.txt": (BZ2[0], "End its name with .bz2"),
    "open.csv": (b'text\na\n"b\nc\n', "line 3: a quote in this row is not closed"),
    "stray.tsv": (b'id\ttext\n1\t"Well," she said\n', "line 2: a quote in this row"),
    "cut.csv": (b'text,id\na,1\n"b\nc"', "line 3: this file is truncated in the middle of a row"),
    "hole.csv": (b"text\nabc" + bytes(8) + b"\n", "a run of zero bytes"),
    "title.csv": (b"Stories,\nid,text\n1,a\n", "The first row must name the columns"),
    "twice.csv": (b"text,text\na,b\n", 'several columns are named "text"'),
    "utf16.tsv": ("text\na".encode("utf-16"), "UTF-16"),
    "workbook.csv": (b"PK\3\4\x14\0\0\0", "a zip archive or a workbook"),
    "comma.json": (b'[{"text": "a"} {"text": "b"}]', "item 1: this is not valid JSON (no comma"),
    "trailing.json": (b'[{"text": "a"},]', "item 2: this is not valid JSON"),
    "two.json": (b'[{"text": "a"}]\n[{"text": "b"}]', "more follows the end of its JSON array"),
    "deep.json": (b'[{"a": ' + b"[" * 100_000, "nested too deeply"),
    "provenance.json": (b'{\n  "version": 1\n}', "leave it out with ignore"),
    "list.jsonl": (b'{"text": ["a"]}\n', "set text: array_to_string("),
    "two.arrow": (stream() * 2, "more follows its end"),
    "cut.arrow": (OLD_STREAM[:-4], "its end marker is missing"),
    "first.feather": (b"FEA1" + bytes(20), "Feather's first version"),
    "cut.tar": (TWO[:1024], "this tar archive is truncated"),
    "header.tar": (TWO.replace(b"b.txt", b"c.txt"), "a damaged header"),
    "hole.tar": (TWO[:1024] + bytes(512) + TWO[1536:], "a damaged header"),
    "joined.tar": (TWO * 2, "more after its end"),
    "checksum.tar.gz": (gzip.compress(TWO, 0).replace(b"two", b"twp"), "damaged or is not gzip"),
    "jsonl.tar": (JSONL, "not a tar archive"),
    "member.tar": (archive({"a.jsonl": JSONL[:-5]}), "member.tar/a.jsonl, line 4: this file is truncated"),
    "textless.tar": (archive({"a.jsonl": JSONL, "b.json": b'{"a": 1}'}), 'textless.tar/b.json: no field "text"'),
    "mixed.tar": (archive({"0.txt": b"a", "0.json": b'{"text": "a"}'}), "unclear which are data"),
    "picture.tar": (archive({"0.jpg": b"a"}), "picture.tar/0.jpg: its ending names no format"),
    "link.tar": (archive({"a.txt": b"a", "b.txt": "a.txt"}), "link.tar/b.txt: this member is a link"),
    "parquet.tar": (archive({"a.parquet": b"PAR1"}), "cannot be read inside an archive"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_damaged_or_doubtful_file_fails_even_when_bad_records_are_skipped(space, name):
    data, message = REFUSED[name]
    with pytest.raises(CorpusError) as caught:
        read(space.write(name, data), skip_bad_records=True)
    assert str(caught.value).startswith(name)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"2,b,c", "line 4 has 3 cells and the header has 2"),
        (b"2", "line 4 has 1 cell and"),
        (b"\xef\xbb\xbfid,text", "line 4 repeats the header"),
        (b"2,caf\xe9", "the text is not valid UTF-8"),
    ],
)
def test_a_bad_row_of_a_csv_fails_or_is_skipped_and_listed(space, line, cause):
    path = space.write("a.csv", b'id,text\n1,"a\nb"\n%s\n,c\n' % line)
    with pytest.raises(CorpusError, match=rf"^a\.csv, row 1: {cause}"):
        read(path)
    found, tally = read(path, skip_bad_records=True)
    assert (found, [row for row, _ in tally.bad_records]) == ([(0, "1", "a\nb"), (2, None, "c")], [1])


def test_random_tables_read_as_they_were_written(space):
    dice = random.Random(0)
    for _ in range(200):
        cells = ["".join(dice.choices('ab,;\t|"\r\n é\\', k=dice.randint(1, 6))) for _ in range(5)]
        others = dict.fromkeys(dice.sample(["n", "x y", "z"], dice.randint(0, 2)), "1")
        data = table([{"text": cell} | others for cell in cells], delimiter=dice.choice(",;\t|" if others else ","))
        assert texts(space.write("a.csv", data)) == cells


def test_an_item_of_an_array_means_what_a_line_does(space):
    items = [b'{"text": "a\\ud800", "n": NaN}', b'{"text": null}', b"12345", b'{"text": "\xff"}', b'{"text": "b"}']
    path = space.write("a.json", b"[" + b",".join(items) + b"]")
    with pytest.raises(CorpusError, match=r"a\.json, item 3: this is not a JSON object"):
        read(path)
    found, tally = read(path, skip_bad_records=True)
    assert found == [(0, None, "a\ufffd"), (4, None, "b")]
    assert (tally.dropped, tally.surrogates_replaced) == ({"null": 1, "bad_record": 2}, 1)
    assert texts(space.write("b.json", b"[ ]\n")) == []


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.csv", b'text\n"' + b"x\n" * 10**6), ("b.csv", b"text\n" + b"x" * 10**6), ("a.json", b'["' + b"x" * 3 * 10**6)],
    ids=["lines", "line", "array"],
)
def test_an_endless_document_is_refused_at_the_limit(space, name, data):
    with pytest.raises(CorpusError, match="over the limit"):
        read(space.write(name, data), max_document_bytes=1000)


def test_an_array_is_not_cut_into_ranges_of_lines(space):
    path = space.write("a.json", ARRAY)
    assert split_file(path, SourceFile("a.json", str(path), len(ARRAY)), 10, map) == []


def test_a_list_as_text_is_pointed_to_the_text_key(space):
    for name in ("a.jsonl", "a.parquet"):
        with pytest.raises(CorpusError, match=r"set text: array_to_string") as caught:
            read(space.write(name, [{"text": ["a", "b"]}]))
        assert "skip" not in str(caught.value)
    assert texts(space.write("b.jsonl", [{"text": ["a"]}, "b"]), skip_bad_records=True) == ["b"]


@pytest.mark.parametrize("separator", ["line", "blank_line", "---"])
def test_lines_that_end_in_cr_alone_are_refused(space, separator):
    for data in (b"a\r\rb", b"first one\r\r---\rsecond\r", b"first one\r\r---\rsecond\n"):
        with pytest.raises(CorpusError, match=r"a\.txt: its lines end in CR alone"):
            read(space.write("a.txt", data), separator=separator)
    assert texts(space.write("a.txt", b"a bar: 1%\r2%\n\n---\nb"), separator=separator)[0].startswith("a bar: 1%\r2%")


def test_origins_lead_to_a_member_and_its_row(space, monkeypatch):
    monkeypatch.setattr(tar, "BATCH_BYTES", 5000)
    members = {"d": "", "d/b.jsonl": b'\n{"text": "one"}\n', "README": b"no", "d/._a.jsonl": b"\0", "get.sh": b"no"}
    members |= {"d/a.jsonl.gz": gzip.compress(b'{"text": "two", "id": 7}\noops\n{"text": "three"}\n')}
    space.write("in/1.tar", archive(members))
    space.write("in/2.tar", archive({"x.txt": b"four", "empty.txt": b"", "y.md": b"five"}))
    space.configure(on_bad_record="skip")
    space.build()
    assert space.texts() == ["one", "two", "three", "four", "five"]
    assert [(divmod(origin["row"], 10**9), origin["id"]) for origin in space.origins()] == [
        ((1, 1), None),
        ((5, 0), "7"),
        ((5, 2), None),
        ((0, 0), "x.txt"),
        ((2, 0), "y.md"),
    ]
    [bad] = space.manifest()["sources"][0]["bad_records"]
    assert (bad["where"], bad["cause"][:17]) == ("in/1.tar, member 5, row 1", "in d/a.jsonl.gz, ")


def test_a_text_member_that_is_not_utf8_is_a_bad_record(space):
    path = space.write("a.tar", archive({"a.txt": b"\xe9", "b.txt.gz": gzip.compress(b"\xef\xbb\xbfb")}))
    with pytest.raises(CorpusError, match=r"a\.tar, member 0, row 0: the text is not valid UTF-8"):
        read(path)
    assert read(path, skip_bad_records=True)[0] == [(10**9, "b.txt.gz", "b")]


def test_an_archives_tokens_follow_its_format_and_separator(space):
    space.write("in/a.tar", archive({"a.txt": b'{"text": "a"}\n{"text": "b"}'}))
    for settings, expected in (
        ({}, ['{"text": "a"}\n{"text": "b"}']),
        ({"separator": "line"}, ['{"text": "a"}', '{"text": "b"}']),
        ({"format": "jsonl"}, ["a", "b"]),
    ):
        space.configure(**settings)
        space.build()
        assert space.texts() == expected


def test_format_is_for_the_files_whose_ending_does_not_say(space):
    space.write("in/AA/wiki_00", ["a"])
    space.write("in/AA/wiki_01.bz2", bz2.compress(b'{"text": "b"}'))
    space.write("in/c.txt", ["c"])
    space.write("in/d.parquet", ["d"])
    space.configure("in/AA")
    assert "If it is one of these, set format." in space.failure()
    space.configure("in", format="jsonl")
    space.build()
    assert space.texts() == ["a", "b", "c", "d"]
    assert "gave the same ids" in space.cli("verify").out
    assert "set --format." in space.cli("count", "in/AA", "--tokenizer", "bytes", status=1).err
    assert "4 documents" in space.cli("count", "in", "--tokenizer", "bytes", "--format", "jsonl").out
    words = "--input", "in", "--output-prefix", "p", "--tokenizer", "bytes", "--format", "jsonl"
    assert "4 documents" in space.cli("preprocess", *words).out


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.tar", "a.jsonl.bz2"])
def test_memory_does_not_grow_with_the_file(space, name):
    def peak(count):
        records = [{"text": "word " * 2000}] * count
        write = {
            "a.csv": lambda: table(records),
            "a.json": lambda: json.dumps(records),
            "a.tar": lambda: archive({f"{n}.txt": record["text"].encode() for n, record in enumerate(records)}),
            "a.jsonl.bz2": lambda: bz2.compress((json.dumps(records[0]) + "\n").encode() * 100) * (count // 100),
        }
        path = space.write(name, write[name]())
        tracemalloc.start()
        for chunk in read_chunks(path, SourceFile(name, name, path.stat().st_size), ReadOptions()):
            list(chunk.parse())
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(10_000) < 1.3 * peak(2_000)
