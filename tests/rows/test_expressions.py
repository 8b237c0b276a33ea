"""`where` and `text`."""

import csv
import datetime
import io
import json
import random
import shutil
import tarfile
from contextlib import closing

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

from corpus_assets.errors import CorpusError
from corpus_assets.readers import arrow_ipc, columnar, delimited, jsonl
from corpus_assets.readers.options import ReadOptions
from corpus_assets.readers.reading import read_chunks
from corpus_assets.rows.expressions import parse
from corpus_assets.sources.files import SourceFile

from support.hub import FileServer
from support.workspace import sentences


def read(path, **options):
    file = SourceFile(f"{path.parent.name}/{path.name}", str(path), path.stat().st_size)
    batches = [batch for chunk in read_chunks(path, file, ReadOptions(**options)) for batch in chunk.parse()]
    return [text.decode() for batch in batches for text in batch.texts.to_pylist()]


def write_tar(space, name, members):
    (space.folder / name).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(space.folder / name, "w") as archive:
        for member, text in members.items():
            entry = tarfile.TarInfo(member)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))


def write_as(space, name, records):
    columns = [*dict.fromkeys(key for record in records for key in record)]
    whole = [{key: record.get(key) for key in columns} for record in records]
    if name.endswith(".csv"):
        writer = csv.DictWriter(text := io.StringIO(), columns)
        writer.writeheader()
        writer.writerows(records)
        space.write(name, text.getvalue())
    elif name.endswith(".arrow"):
        pa.feather.write_feather(pa.Table.from_pylist(whole), space.write(name, ""), chunksize=9)
    elif name.endswith(".tar"):
        write_tar(space, name, {"a.jsonl": "".join(json.dumps(record) + "\n" for record in records)})
    else:
        space.write(name, json.dumps(records) if name.endswith(".json") else whole if "parquet" in name else records)


WHERE = {
    None: lambda row: True,
    "score >= 3": lambda row: (row.get("score") or 0) >= 3,
    "score = 3 OR title IS NULL": lambda row: row.get("score") == 3 or row.get("title") is None,
    "year > 2020 AND NOT score < 2.5": lambda row: int(row["year"]) > 2020 and (row.get("score") or 0) >= 2.5,
}
TEXT = {
    None: lambda row: row["text"],
    "title || chr(10) || text": lambda row: row.get("title") and f"{row['title']}\n{row['text']}",
    "concat(year, title, text)": lambda row: row["year"] + (row.get("title") or "") + row["text"],
}
CODE = "def f(row):\n    return None if len(row['text']) % 4 == 0 else row['year'] + row['text'].upper()\n"


def random_record(dice, text):
    optional = {"score": dice.choice([None, 1, 2.6, 3, 3.0, 4, 4.5]), "title": dice.choice([None, "007", "é"])}
    return {"text": text} | {key: value for key, value in optional.items() if dice.random() < 0.8}


@pytest.mark.parametrize("seed", [n if n == 23 else pytest.param(n, marks=pytest.mark.slow) for n in range(24)])
def test_every_combination_and_format_equals_a_naive_loop(space, monkeypatch, seed):
    dice, where, text, transforms = random.Random(seed), [*WHERE][seed % 4], [*TEXT][seed // 4 % 3], seed >= 12
    expected, dropped = [], {}
    for number, ending in enumerate(("jsonl", "json", "parquet", "arrow", "csv", "tar")):
        records = [random_record(dice, words) for words in sentences(25, seed, words=6)]
        year = dice.choice(["2020", "2021", "2021"])
        write_as(space, name := f"in/{number}/year={year}/a.{ending}", records)
        for row, record in enumerate({"year": year} | record for record in records):
            made = TEXT[text](record)
            reason = "filtered" if not WHERE[where](record) else "null" if made is None else None
            if transforms and not reason:
                reason, made = (None if len(made) % 4 else "transformed_away"), year + made.upper()
            if reason:
                dropped[reason] = dropped.get(reason, 0) + 1
            else:
                expected.append((name, row, made))
    space.write("clean.py", CODE)
    space.configure("in/**/a.*", where=where, text=text, transform="clean.py:f" if transforms else None)
    space.build()
    found = zip(space.origins(), space.texts(), strict=True)
    assert [(origin["file"], origin["row"], made) for origin, made in found] == expected
    assert space.manifest()["splits"]["train"]["dropped"] == dropped
    assert "gave the same ids" in space.cli("verify").out
    whole = space.published()
    shutil.rmtree("data")
    monkeypatch.setattr(jsonl, "BLOCK_BYTES", dice.randint(1, 400))
    for module in (arrow_ipc, columnar, delimited):
        monkeypatch.setattr(module, "BATCH_BYTES", dice.randint(40, 400))
    space.build()
    assert space.published() == whole


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("array_to_string(text, chr(10) || chr(10))", ["a\n\nb", ""]),
        ("meta.lang || meta['lang'] || (meta).lang", ["enenen"]),
        ("meta->>'lang'", ["en"]),
        ("array_to_string([turn.say FOR turn IN turns IF turn.who = 'me'], '')", ["hi", ""]),
        ("turns[1].say", ["hi"]),
        ('"Title" || title', ["Tt"]),
    ],
)
def test_text_reaches_into_lists_and_objects(space, ending, text, expected):
    first = {"text": ["a", "b"], "meta": {"lang": "en"}, "turns": [{"who": "me", "say": "hi"}, {"say": "ho"}]}
    records = [first | {"Title": "T", "title": "t"}, {"text": [], "turns": []}, {"meta": {}}]
    assert read(space.write(f"a.{ending}", records), text=text) == expected


def test_an_expression_reads_maps_dictionaries_and_times(space):
    columns = {
        "text": pa.array(["a", "b", "a"]).dictionary_encode(),
        "tags": pa.array([[("k", 1)], [("k", 1)], []], pa.map_(pa.string(), pa.int8())),
        "at": pa.array([datetime.datetime(year, 1, 1) for year in (2020, 2021, 2022)], pa.timestamp("s", "UTC")),
        "view": pa.array(["x", "y", None], pa.string_view()),
    }
    pa.feather.write_feather(pa.table(columns), path := space.folder / "a.arrow")
    assert read(path, where='tags.k = 1 AND year("at") > 2020', text="text || view") == ["by"]
    assert read(path, where="text = 'a'") == ["a", "a"]


def test_a_text_file_has_its_text_and_a_member_its_name(space):
    assert read(space.write("a.txt", "one\nthree\n"), separator="line", where="length(text) > 3") == ["three"]
    write_tar(space, "a.tar", {"a.md": "x", "b.txt": "y"})
    for separator in (None, "line"):
        assert read(space.folder / "a.tar", separator=separator, where="id LIKE '%.md'", text="id || text") == ["a.mdx"]


def test_odd_json_values_cost_no_row(space):
    lines = ['{"a": "\\ud800"}', '{"a": "b", "x": NaN}', '{"a": [1, "c", {}]}', f'{{"a": {10**30}}}', '{"a": [1, 2.5]}']
    expected = ["\ufffd", "b", "[1, c, '{}']", str(10**30), "[1.0, 2.5]"]
    assert read(space.write("a.jsonl", "\n".join(lines)), text="a::VARCHAR") == expected


def test_only_the_named_columns_are_read(space):
    path = space.write("a.parquet", [{"text": "a", "n": 1, "other": "damaged" * 9}])
    chunk = pa.parquet.read_metadata(path).row_group(0).column(2)
    with path.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)
    assert read(path, where="n = 1") == ["a"]
    with pytest.raises(CorpusError, match="damaged"):
        read(path, where="other <> ''")


@pytest.mark.parametrize(
    "sql",
    [
        *("random() < 0.5", "now() > a", "current_date > a", "uuid()", "ago(INTERVAL 1 DAY) < a", "age(a) > b"),
        *("sum(a) > 1", "geomean(a) > 1", "row_number() OVER () < 5", "unnest(a)", "generate_subscripts(a, 1)"),
        *("a IN (SELECT 1)", "read_text('a')", "a IN (FROM 'a.csv')", "COLUMNS(*) > 1", "#1", "$1", "version()"),
    ],
)
def test_what_is_no_function_of_the_row_is_refused(sql):
    with pytest.raises(CorpusError, match=r"where: .* reaches outside the row"):
        parse("where", sql)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        *((sql, "more than one") for sql in ("a, b", "a FROM t", "a; SELECT 1", "a LIMIT 1", "a UNION SELECT b")),
        ("a >", "not a SQL expression"),
        ("lenght(a)", r"no function lenght\(\)"),
        ("a.lower()", r"write lower\(a, …\)"),
    ],
)
def test_a_mistake_in_the_sql_is_named(sql, message):
    with pytest.raises(CorpusError, match=message):
        parse("where", sql)


@pytest.mark.slow
def test_a_field_that_no_row_of_any_file_has_is_refused(space):
    space.write("in/a.jsonl", [{"text": "a", "score": 1}])
    space.write("in/b.jsonl", [{"text": "b"}, {"text": "c", "spam": True}])
    for where in ("Score > 0", "Score IS NULL"):
        space.configure(where=where)
        assert 'where: no row has "Score"; in/a.jsonl has "text", "score"' in space.failure()
    space.configure(where="spam IS NOT TRUE")
    space.build()
    assert space.texts() == ["a", "b"]
    space.configure(where="spam IS NOT TRUE", text_field="body")
    assert 'no field "body"' in space.failure()


def test_a_row_that_an_expression_fails_on_is_a_bad_record(space):
    space.write("in/a.jsonl", [{"text": str(n), "n": value} for n, value in enumerate(["1", "x", [1], "2", 3])])
    space.configure(where="n > 0")
    assert "in/a.jsonl, line 2: where fails on this row (⟦Could not convert string 'x'" in space.failure()
    space.configure(where="n > 0", on_bad_record="skip")
    space.build()
    assert [bad["row"] for bad in space.manifest()["sources"][0]["bad_records"]] == [1, 2]
    assert space.texts() == ["0", "3", "4"]
    space.configure(where="length(text)")
    assert "line 1: where is int64, not true or false" in space.failure()


def test_count_takes_where_and_text(space):
    space.write("a.jsonl", [{"body": "x" * 617, "n": 1}, {"body": "y", "n": 2}])
    words = "count", "a.jsonl", "--tokenizer", "bytes", "--text", "body || body", "--where"
    out = space.cli(*words, "n = 1").out
    assert ("1,234" in out, "not chosen by where" in out) == (True, True)
    assert '--where: no row has "m"; a.jsonl has "body", "n"' in space.cli(*words, "m = 1", status=1).err


def test_a_filter_that_drops_most_rows_is_no_cause_for_a_warning(space):
    space.write("in/a.jsonl", ["a", "b", "c"])
    space.write("in/b.jsonl", ["d"])
    space.configure(where="text = 'a'")
    output = space.cli("build")
    assert [line for line in (output.err + output.out).splitlines() if "gave only" in line] == [
        "warning: in/b.jsonl gave only 0 documents from 1 row, 1 filtered."
    ]
    assert "not chosen by where" in (space.latest / "report.html").read_text()


def test_files_with_the_same_bytes_in_other_hive_folders_have_their_own_tokens(space):
    for language in ("de", "en"):
        space.write(f"in/language={language}/a.jsonl", ["a"])
    space.configure("in/**/*.jsonl", text="language || text")
    space.build()
    assert space.texts() == ["dea", "ena"]


def test_a_cap_fetches_few_files_in_vain_though_text_gives_more_than_a_token_per_byte(space):
    with closing(FileServer({f"d/{n}.jsonl": b'{"text": "%d"}' % n for n in range(9)})) as server:
        space.configure({"train": {"files": f"{server.url}/d/*", "max_tokens": 900}}, text="repeat(text, 1000)")
        space.build()
        assert len(set(server.asked(r"GET /d/\d"))) <= 3
