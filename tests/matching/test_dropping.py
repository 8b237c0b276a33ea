"""`min_length`, `max_length`, `drop` and `decontaminate`."""

import functools
import gzip
import itertools
import json
import random
import threading
import unicodedata
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from corpus_assets.matching import benchmarks

from support import naive

QUESTION = "Natalia sold clips to 48 of her friends in April, and then she sold half as many clips in May."
CHINESE = "小明有五个苹果，他给了小红两个，请问他还剩下几个苹果？"
THAI = "กรุงเทพมหานครเป็นเมืองหลวงและนครที่มีประชากรมากที่สุดของประเทศไทย"
WORDS = ["the", "Straße", "café", "internationalisation", "internationalization", "数据", "Привет", "42", "がき", "ไทย"]


def lossy_tokenizer(space):
    """It knows three words."""
    model = {"type": "WordLevel", "vocab": {"?": 0, "</s>": 1, "the": 2, "sold": 3, "clips": 4}, "unk_token": "?"}
    content = dict.fromkeys(("normalizer", "post_processor", "decoder", "truncation", "padding"))
    content |= {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    space.write("tokenizer.json", json.dumps(content))
    return {"tokenizer": "./tokenizer.json", "eod_token": 1}


def rows(space, corpus="c"):
    return [origin["row"] for origin in space.origins(corpus=corpus)]


def disguised(text, dice):
    text = dice.choice([str.upper, str.lower, functools.partial(unicodedata.normalize, "NFD")])(text)
    return text.replace(" ", dice.choice([" ", ",\n", "\xa0", " — ", "\xad "]))


@pytest.fixture
def served(space):
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def copyfile(self, source, target):
            asked.append(self.path)
            super().copyfile(source, target)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=space.folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", asked=asked)
        server.shutdown()


def compare_with_naive(space, seed, chosen):
    dice = random.Random(seed)

    def some_words(most):
        return " ".join(dice.choices(WORDS, k=dice.randint(1, most)))

    items = [some_words(16) for _ in range(12)] + ["a b c d e f g h i j k l m n"]
    texts = [some_words(20) for _ in range(30)]
    for item in items * 2:
        part = item[dice.choice([0, 0, 9]) : dice.choice([None, None, -9])]
        texts.append(f"{dice.choice(['', some_words(3)])} {disguised(part, dice)} {some_words(3)}")
    shards = {f"in/{n}.{ending}": dice.choices(texts, k=40) for n, ending in enumerate(("jsonl", "parquet"))}
    shards["val.jsonl"] = dice.sample(texts, 8)
    for name, found in shards.items():
        space.write(name, [{"text": text, "id": texts.index(text), "url": f"u{texts.index(text)}"} for text in found])
    listed, field, words = set(dice.sample(texts, 6)), dice.choice(["id", "url"]), dice.choice([5, 10, 13])
    space.write("list.txt", "".join(f"{'u' * (field == 'url')}{texts.index(text)}\n" for text in sorted(listed)))
    named = {"evals/a.jsonl": items[::2], "evals/b.parquet": [*items[1::2], items[0]]}
    for name, found in named.items():
        space.write(name, found)
    options = {"min_length": 40, "max_length": 170, "decontaminate": {"files": "evals/*", "words": words}}
    options |= {"exclude": ["val"], "dedup": True, "shuffle": seed, "max_tokens": 1500}
    splits = {"train": {"files": "in/*"} | {key: options[key] for key in chosen if key != "drop"}}
    corpus = {"tokenizer": "bytes", "eod": dice.choice(["after", "before", "none"]), "bos": dice.random() < 0.5}
    corpus |= {"splits": splits | {"val": {"files": "val.jsonl"}}}
    corpus |= {"drop": {"listed_in": "list.txt", "field": field}} if "drop" in chosen else {}
    # With a transform the search spells the tokens out, and without one it reads the files.
    space.write("same.py", "def text(row):\n    return row['text']\n")
    corpus |= {"transform": "same.py:text"} if seed % 2 else {}
    space.configure_all({"c": corpus})
    files = {"val": {"val.jsonl": shards.pop("val.jsonl")}, "train": shards}
    model = naive.Corpus(corpus, files, {}, listed=listed, items=items)
    with space.builder() as builder:
        selection = builder.selection("c", "train")
        documents, expected = selection.load(), model.split("train")
        places = [documents.look_up(place) for place in range(documents.documents)]
    assert [(selection.shards[p["shard"]].file.name, p["row"]) for p in places] == [
        (document.file, document.row) for document in expected.documents
    ]
    assert selection.dropped == expected.dropped
    if chosen == ["decontaminate"]:
        for hits, found in zip(selection.result.facts["hits"], named.values(), strict=True):
            assert hits["documents"] == sum(naive.shares_words(t, found, words) for s in shards.values() for t in s)
            assert hits["benchmark"]["unchecked"] == sum(not naive.runs_of(item, words) for item in found)


OPTIONS = ["drop", "min_length", "max_length", "exclude", "decontaminate", "dedup", "shuffle", "max_tokens"]


@pytest.mark.parametrize("chosen", [["decontaminate"], OPTIONS])
@pytest.mark.parametrize("seed", range(2))
def test_the_rules_equal_naive_ones(space, seed, chosen, monkeypatch):
    monkeypatch.setattr(benchmarks, "STEP_BYTES", 500)
    compare_with_naive(space, seed, chosen)


@pytest.mark.slow
def test_every_combination_of_rules_equals_the_naive_one(space):
    for seed, wanted in enumerate(itertools.product([False, True], repeat=6)):
        # The order and the cap come after the rules, so they vary by chance.
        print(seed, chosen := [*itertools.compress(OPTIONS, [*wanted, *random.Random(seed).choices([0, 1], k=2)])])
        compare_with_naive(space, seed, chosen)


@pytest.mark.parametrize(("is_lossy", "has_file"), [(True, True), (True, False), (False, False)])
def test_benchmarks_match_whatever_the_spelling_and_tokenizer(space, served, is_lossy, has_file):
    short = "Which planet is the closest to the Sun?"
    dirty = [f"Q: {QUESTION.upper().replace(' ', '  ')}", f"题目{CHINESE.replace('，', ' ')[:16]}", f"ก{THAI}", short]
    clean = [QUESTION[:57], QUESTION[57:], CHINESE[:12], THAI[:30], short[:-5], "What is two and two?"]
    space.write("in/a.jsonl", dirty + clean)
    space.write("evals/a.jsonl", [{"question": text} for text in (QUESTION, short, "What is two and two?")])
    space.write("evals/b.parquet", [{"problem": CHINESE}, {"problem": THAI}])
    shard = "in/a.jsonl" if has_file else f"{served.url}/in/a.jsonl"
    train = {"files": shard, "decontaminate": {"files": "evals/*", "fields": ["question", "problem"]}}
    space.configure({"train": train}, keep_raw=False, **lossy_tokenizer(space) if is_lossy else {})
    space.build()
    assert rows(space) == [4, 5, 6, 7, 8, 9]
    first, second = space.manifest()["splits"]["train"]["contamination"]
    assert [first[key] for key in ("name", "items", "unchecked", "documents")] == ["evals/a.jsonl", 3, 1, 2]
    assert first["examples"][0] == {
        "file": shard,
        "row": 0,
        "text": f"Q: {QUESTION.upper()}",
        "item": {"file": "evals/a.jsonl", "row": 0, "field": "question", "text": QUESTION},
    }
    assert second["documents"] == 2
    assert CHINESE in (space.latest / "report.html").read_text()


def test_editing_lists_and_benchmarks_downloads_and_tokenizes_no_shard(space, served):
    texts = ["the secret", QUESTION, CHINESE, "the end"]
    space.write("a.jsonl", [{"text": text, "meta": {"url": f"u{n}"}} for n, text in enumerate(texts)])
    space.write("list.txt", "")
    space.write("e.jsonl", [QUESTION])
    space.write("f.jsonl", [CHINESE])
    options = {"keep_raw": False, "drop": {"listed_in": "list.txt", "field": "meta.url"}, **lossy_tokenizer(space)}

    def configure(benchmark):
        train = {"files": f"{served.url}/a.jsonl", "decontaminate": {"files": f"{served.url}/{benchmark}"}}
        space.configure({"train": train | {"max_documents": 9}}, **options)

    configure("e.jsonl")
    space.build()
    assert rows(space) == [0, 2, 3]
    space.write("list.txt", "u0\nu9\n")
    configure("f.jsonl")
    assert space.status()["dataset"] == "stale"
    space.cli("gc")
    assert "/f.jsonl" not in served.asked
    assert space.tokenized() == []
    assert rows(space) == [1, 3]
    space.cli("gc")
    assert (space.status()["dataset"], space.made()) == ("done", [])
    assert served.asked == ["/a.jsonl", "/e.jsonl", "/f.jsonl"]
    assert "f.jsonl" in (space.folder / "corpora.lock").read_text()


def test_a_listed_text_is_in_no_file_of_the_build_or_of_a_mixture(space):
    secret = f"SECRET {QUESTION}"
    space.write("in/a.jsonl", [{"id": n, "text": text} for n, text in enumerate(["ab", secret, QUESTION, "c", "de"])])
    space.write("evals.jsonl", [QUESTION])
    space.write("list.txt", "")
    train = {"mix": [{"from": "c/train", "weight": 1}], "max_tokens": 6, "min_length": 2}
    corpus = {"tokenizer": "bytes", "drop": {"listed_in": "list.txt"}, "splits": {"train": {"files": "in/*"}}}
    space.configure_all({"c": corpus, "m": {"splits": {"train": train | {"decontaminate": {"files": "evals.jsonl"}}}}})
    space.cli("build")
    space.write("list.txt", "1\n1\nnobody\n")
    space.cli("build")
    assert (space.texts(), space.texts(corpus="m")) == (["ab", QUESTION, "c", "de"], ["ab", "de"])
    assert space.manifest("m")["splits"]["train"]["dropped"] == {"contaminated": 1, "too_short": 1}
    report = space.manifest()["drop"]
    assert (report["entries"], report["unmatched"]) == (2, 1)
    assert report["unmatched_examples"] == [{"file": "list.txt", "row": 2, "value": "nobody"}]
    files = [path for corpus in "cm" for path in (space.folder / "data" / corpus / "latest").resolve().rglob("*.*")]
    assert files
    assert not [path for path in files if b"SECRET" in path.read_bytes().replace(b"\0", b"")]


LISTS = {
    "windows.txt": "\ufeff7\r\n\r\n  é,1 \r\n",
    "joined.list": "7\r\ufeffé,1",
    "packed.txt.gz": gzip.compress("7\né,1\n".encode()),
    "table.csv": '\ufeffwhy,id\r\nx,7\r\n,\r\ny,"é,1"\r\n',
    "european.csv": "ID;why\n7;x\né,1;y\n",
    "records.jsonl": [{"id": 7}, {"id": "é,1"}],
    "table.parquet": [{"id": "7"}, {"id": "é,1"}],
}


def test_lists_are_read_as_people_save_them(space):
    space.write("in/a.jsonl", [{"id": id, "text": "x"} for id in (7, 70, "é,1", None)])
    for name, content in LISTS.items():
        space.write(name, content)
        space.configure(drop={"listed_in": name})
        with space.builder() as builder:
            assert builder.selection("c", "train").dropped == {"listed": 2}, name


@pytest.mark.parametrize(
    ("name", "content", "field", "message"),
    [
        ("l.txt", "7\n".encode("utf-16"), "id", "l.txt: this is not UTF-8"),
        ("l.txt", "7\tspam\n", "id", "l.txt, line 1: this has several columns"),
        ("l.csv", "7,spam\n", "id", 'l.csv: no column "id"'),
        ("l.txt", "7\n", "uri", 'no document has a value for "uri"; in/a.jsonl has "id", "text"'),
    ],
)
def test_a_list_that_could_match_nothing_is_refused(space, name, content, field, message):
    space.write("in/a.jsonl", [{"id": 7, "text": "x"}])
    space.write(name, content)
    space.configure(drop={"listed_in": name, "field": field})
    assert message in space.failure()


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("e.jsonl", ["q"], 'e.jsonl: no text in "q"; this benchmark has "question", "answer", "choices"'),
        ("e.parquet", ["q"], 'e.parquet: no text in "q"; this benchmark has "question", "answer", "choices"'),
        ("e.jsonl", ["question", "anwser"], 'no benchmark has the field "anwser"'),
        ("e.jsonl", ["answer"], "no item of the benchmarks has 8 words"),
        ("e.jsonl", ["choices"], "is a list, not a string. Mend the benchmark, or change decontaminate.fields."),
    ],
)
def test_a_benchmark_that_would_check_nothing_is_refused(space, name, fields, message):
    space.write("in/a.jsonl", ["x"])
    space.write(name, [{"question": QUESTION, "answer": "72", "choices": ["a"]}])
    space.configure({"train": {"files": "in/*", "decontaminate": {"files": name, "fields": fields}}})
    assert message in space.failure()


def test_lists_and_benchmarks_see_what_where_and_text_made(space):
    halves = [("x", "y"), (QUESTION[:57], QUESTION[57:]), ("a", "b"), ("c", "d")]
    space.write("in/a.parquet", [{"a": a, "b": b, "n": n} for n, (a, b) in enumerate(halves)])
    space.write("evals.txt", f"Too short.\n{QUESTION}\n")
    space.write("list.txt", "2\n")
    shaping = {"where": "n > 0", "text": "a || b", "drop": {"listed_in": "list.txt", "field": "n"}}
    train = {"files": "in/*", "decontaminate": {"files": "evals.txt"}}
    space.configure({"train": train}, **shaping, **lossy_tokenizer(space))
    space.build()
    assert rows(space) == [3]
    assert space.manifest()["splits"]["train"]["dropped"] == {"contaminated": 1, "filtered": 1, "listed": 1}
