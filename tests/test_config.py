from contextlib import closing

import pytest

from corpus_assets.config import load_config
from corpus_assets.errors import CorpusError
from corpus_assets.reports.counts_file import read_counts_file

from support.hub import FileServer

GOOD = "corpora:\n  c:\n    tokenizer: bytes\n    splits:\n      train:\n        files: in/*\n"
MIX = GOOD + "  m:\n    splits:\n      train: {mix: [{from: c/train, weight: 1}], max_tokens: 5}\n"


def nested_aliases(form):
    lines = (f"x{n}: &a{n} " + form.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 12))
    return "x0: &a0 {k: 1}\n" + "\n".join(lines)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            GOOD + "        max_token: 5\n",
            'corpora.c.splits.train: unknown key "max_token". Did you mean "max_tokens"?',
        ),
        (GOOD + "zzz: red\n", 'unknown key "zzz". The keys here are "output"'),
        (GOOD + "        max_tokens: -1\n", "corpora.c.splits.train.max_tokens: the value should be greater than 0"),
        (GOOD + "        max_tokens: 20M\n", "corpora.c.splits.train.max_tokens: the value should be a valid integer"),
        (GOOD + "        shuffle: true\n", "corpora.c.splits.train.shuffle: write a number here, not true"),
        (GOOD + "    eod: middle\n", "corpora.c.eod: the value should be 'after', 'before' or 'none'"),
        (GOOD + "      train:\n        files: other/*\n", 'line 7: found duplicate key "train"'),
        (GOOD.replace("in/*", "*.jsonl"), "Put quotes around a value that starts with *"),
        (GOOD.replace("    tokenizer", "\ttokenizer"), "Indent with spaces"),
        (GOOD.replace("    tokenizer: bytes\n", ""), 'corpora.c: the key "tokenizer" is missing'),
        (GOOD.replace("bytes", "{vocab: v.json}"), 'corpora.c.tokenizer: the key "merges" is missing'),
        (GOOD.replace("bytes", "{ranks: r}"), 'corpora.c.tokenizer: the key "pattern" is missing'),
        (GOOD.replace("train", "../up"), "a name starts with a letter or digit"),
        (GOOD + "        exclude: [val]\n", 'splits.train.exclude names "val"; this corpus has "train"'),
        (GOOD + "        exclude: [val]\n      val: {files: v, exclude: train}\n", "cycle: train → val → train"),
        (GOOD + "        holdout: {from: train, fraction: 0.1}\n", 'exactly one of "files", "holdout" and "mix"'),
        (GOOD + "".join(f"      {s}: {{holdout: {{from: train, fraction: 0.5}}}}\n" for s in "ab"), "sum to under 1"),
        (MIX.replace("c/train", "c/val"), 'mix names "c/val"'),
        (MIX.replace("c/train", "m/train"), '"mix" forms a cycle'),
        (MIX + "    eod: before\n", 'a mixture takes "eod" from the corpora it draws on'),
        ("output:\u00a0data\n" + GOOD, "line 1: found an invisible no-break space (U+00A0)"),
        (GOOD.replace("    splits", "\u00a0 \u00a0 splits"), "line 4: found an invisible no-break space"),
        (GOOD + "    source_field: origin\u200b\n", "line 7: found an invisible zero width space"),
        pytest.param(nested_aliases("{{<<: [{}]}}"), "line 7: aliases and merge keys repeat over 1,000,000", id="<<"),
        pytest.param(nested_aliases("[{}]"), "line 7: aliases and merge keys repeat over 1,000,000", id="aliases"),
        pytest.param("corpora: " + "[" * 1000 + "]" * 1000, "nested too deeply", id="deep"),
        ("corpora: &a {c: *a}", "an alias stands inside its own anchor"),
        *((f"workers: {value}", "Put quotes around it") for value in ("!!int x", "!!bool x", "0x_", "{[[a]]: b}")),
        ("output:\n" + GOOD, "output: this has no value"),
        ("", 'the key "corpora" is missing'),
    ],
)
def test_a_mistake_names_its_key_and_fix(space, text, message):
    space.write("corpora.yaml", text)
    assert message in space.cli("build", status=1).err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_the_same(space, encoding):
    space.write("corpora.yaml", (GOOD + "        max_tokens: 20_000_000\n").replace("\n", "\r\n").encode(encoding))
    assert load_config().corpora["c"].splits["train"].max_tokens == 20_000_000


def test_names_and_labels_that_look_like_other_types_stay_text(space):
    space.write(
        "corpora.yaml", GOOD.replace("  c:", "  no:").replace("train", "2024").replace("in/*", "{glob: x, source: no}")
    )
    assert load_config().corpora["no"].splits["2024"].files[0].source == "no"


@pytest.mark.parametrize("date", ["2024-01-05", "2024-13-45", "2024-01-05T10:00:00Z"])
def test_dates_stay_text(space, date):
    space.write("corpora.yaml", GOOD.replace("in/*", date))
    assert load_config().corpora["c"].splits["train"].files[0].glob == date


def test_merge_keys_work_and_no_break_spaces_may_stand_in_quotes_and_comments(space):
    text = GOOD.replace("c:", "c: &c # a\u00a0b").replace("in/*", '"a\u00a0b"') + "  d: {<<: *c, eod: none}\n"
    space.write("corpora.yaml", text)
    merged = load_config().corpora["d"]
    assert (merged.eod, merged.splits["train"].files[0].glob) == ("none", "a\u00a0b")


@pytest.mark.parametrize(
    "text", [nested_aliases("{{<<: [{}]}}"), "[" * 1000, "a: 2024-13-45"], ids=["aliases", "deep", "date"]
)
def test_a_counts_file_is_read_with_the_same_care(space, text):
    with pytest.raises(CorpusError, match=r"counts\.yaml is not valid YAML"):
        read_counts_file(space.write("counts.yaml", text))


def test_paths_are_relative_to_the_file_that_the_environment_names(space, monkeypatch):
    space.write("project/in/a.jsonl", ["a"])
    monkeypatch.setenv("CORPUS_ASSETS_CONFIG", str(space.write("project/other.yaml", GOOD)))
    space.cli("build")
    assert (space.folder / "project/data/c/latest/DONE").read_text() == "train=2\n"


def test_a_named_config_that_is_missing_does_not_fall_back_to_the_demo(space, monkeypatch):
    assert [*load_config().corpora] == ["demo"]
    monkeypatch.setenv("CORPUS_ASSETS_CONFIG", "gone.yaml")
    with pytest.raises(CorpusError, match=r"gone\.yaml: No such file"):
        load_config()


def test_a_name_that_looks_like_a_number_keeps_its_spelling(space):
    split = "{files: [{glob: 007, source: 1.10}], shuffle: 01, max_tokens: 10.0}"
    path = space.write("corpora.yaml", f"corpora: {{c: {{tokenizer: bytes, splits: {{train: {split}}}}}}}")
    train = load_config(path).corpus("c").splits["train"]
    assert (train.files[0].glob, train.files[0].source, train.shuffle, train.max_tokens) == ("007", "1.10", 1, 10)


def test_all_mistakes_come_in_one_message(space):
    splits = {
        "train": {"files": "a", "shufle": 1, "exclude": "vall"},
        "val": {"files": "b", "holdout": {"from": "x", "fraction": 0.1}},
    }
    mixed = {"splits": {"train": {"mix": [{"from": "c/nope", "weight": 1}]}}}
    space.configure_all({"c": {"splits": splits}, "m": mixed}, worker=2)
    lines = space.cli("status", status=1).err.splitlines()
    causes = '"worker"', '"shufle"', "exactly one of", '"tokenizer" is missing', '"vall"', '"x"', "budget", '"c/nope"'
    assert [cause in line for cause, line in zip(causes, lines, strict=True)] == [True] * len(causes), lines
    space.configure_all({"c": {"eod": "first", "bso": 1, "splits": {"train": {"files": "a", "shuffle": -1}}}})
    assert len(space.cli("status", status=1).err.splitlines()) == 3


def test_variables_and_anchors(space, monkeypatch):
    monkeypatch.setenv("ROOT", "${NOT_AGAIN}: [x")
    monkeypatch.setenv("MAX_TOKENS", "1_000")
    text = """
    x-common: &common {tokenizer: "${TOKENIZER:-bytes}"}
    x-unused: ${UNSET}
    corpora:
      x-ray:
        <<: *common
        splits: {train: {files: ["${ROOT}/a", "$${b}$c"], max_tokens: "${MAX_TOKENS}", x-note: hello}}
    """
    corpus = load_config(space.write("corpora.yaml", text)).corpus("x-ray")
    train = corpus.splits["train"]
    assert (corpus.tokenizer, train.max_tokens) == ("bytes", 1000)
    assert [entry.glob for entry in train.files] == ["${NOT_AGAIN}: [x/a", "${b}$c"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("${EMPTY}/**", "EMPTY is not set, or is empty"),
        ("${UNSET}", "UNSET is not set"),
        ("${a b}", "write a variable as"),
        ("http://127.0.0.1/${API_KEY}/a.jsonl", "API_KEY looks like a secret"),
    ],
)
def test_a_variable_that_is_missing_or_would_leak_is_refused(space, monkeypatch, files, cause):
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.setenv("API_KEY", "hunter2")
    space.configure(files)
    message = space.cli("status", status=1).err
    assert ("corpora.c.splits.train.files" in message, cause in message, "hunter2" in message) == (True, True, False)


def test_a_secret_in_a_query_reaches_no_file(space, monkeypatch):
    monkeypatch.setenv("API_KEY", "hunter2")
    with closing(FileServer({"a.jsonl": b'{"text": "a"}\n'})) as server:
        space.configure(f"{server.url}/a.jsonl?key=${{API_KEY}}")
        space.build()
    assert [path for path in space.folder.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []


def test_build_takes_globs_for_names(space):
    space.write("a.jsonl", ["a"])
    corpus = {"tokenizer": "bytes", "splits": {"train": {"files": "a.jsonl"}}}
    space.configure_all(dict.fromkeys(["try-1", "try-2", "other"], corpus))
    space.cli("build", "try-*")
    assert sorted(path.parent.name for path in space.folder.glob("data/*/latest")) == ["try-1", "try-2"]
    assert 'There is no corpus "no*"' in space.cli("build", "no*", status=1).err


@pytest.mark.slow
def test_the_filtered_recipe_builds_from_local_files(space, monkeypatch):
    question = " ".join(f"word{n}" for n in range(13))
    rows = [{"text": f"{n} " + "x" * 50, "int_score": n % 5, "language": "en"} for n in range(3000)]
    rows[3]["text"], rows[4]["text"] = f"As asked: {question}?", "short"
    space.write("web.parquet", rows)
    space.write("quiz.jsonl", [{"question": question.upper()}])
    for name, value in {
        "WEB": "web.parquet",
        "BENCHMARK": "quiz.jsonl",
        "BUDGET": "9000",
        "TOKENIZER": "bytes",
    }.items():
        monkeypatch.setenv(name, value)
    space.cli("init", "filtered")
    space.cli("build")
    dropped = space.manifest("web")["splits"]["train"]["dropped"]
    assert (dropped["filtered"], dropped["too_short"], dropped["contaminated"]) == (1800, 1, 1)
    assert space.manifest("pretraining")["splits"]["train"]["tokens"] == 9000
