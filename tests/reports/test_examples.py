import html
import re
import shutil

import pytest

from support.references import SMOL

SECRET = "the quick brown fox jumps over the lazy dog"


def examples(space, corpus="c"):
    """By source: each example's origin, and its text with the trained part in braces."""
    page = (space.folder / "data" / corpus / "latest" / "report.html").read_text()

    def text(markup):
        return html.unescape(re.sub("<.*?>", "", markup.replace("<mark>", "{").replace("</mark>", "}")))

    return {
        text(title): [
            (text(origin), text(body)) for origin, body in re.findall(r"(<bdi>.*?)\n<pre>(.*?)</pre>", part, re.S)
        ]
        for title, part in re.findall(r"<h4>(.*?)</h4>(.*?)(?=<h[234]>)", page, re.S)
    }


def test_each_large_source_shows_documents_with_their_origins(space):
    labels = ["web"] * 60 + [None] * 30 + ["<b>books</b>"] * 2 + ["tiny"]
    texts = [f"<i>{n}</i> " + "é" * (500 if "books" in str(label) else 20) for n, label in enumerate(labels)]
    space.write("in/a.jsonl", [{"text": texts[n], "source": label, "id": f"d{n}"} for n, label in enumerate(labels)])
    space.configure({"train": {"files": "in/*", "shuffle": 1, "max_file_tokens": 1000}})
    space.build()
    found, origins = examples(space), space.origins()
    assert {source: len(some) for source, some in found.items()} == {
        "Source: web": 3,
        "Source: <b>books</b>": 2,
        "Source: (none)": 3,
    }
    for source, some in found.items():
        for origin, text in some:
            row = origins[document := int(origin.split()[1])]["row"]
            assert origin.startswith(f"Document {document} · in/a.jsonl · row {row} · id d{row} · ")
            assert source == f"Source: {labels[row] or '(none)'}"
            assert text == (texts[row][:400] + "…" if "books" in source else texts[row] + "<|eod|>")
    shutil.copytree(space.folder / "data", space.folder / "moved", symlinks=True)
    space.configure({"train": {"files": "in/*", "shuffle": 1, "max_file_tokens": 1000}}, top={"output": "moved"})
    space.build()
    shutil.rmtree(space.folder / "data")
    (space.folder / "moved").rename(space.folder / "data")
    assert examples(space) == found


@pytest.mark.slow
def test_a_mixture_marks_the_trained_part_of_conversations_only(space):
    turns = [("system", "S"), *[("user", "Hi <b>"), ("assistant", "héllo 😀")] * 5]
    space.write("chat.jsonl", [{"messages": [{"role": role, "content": text} for role, text in turns]}])
    space.write("web.jsonl", ["plain text"])
    corpora = {name: {"tokenizer": SMOL, "splits": {"train": {"files": f"{name}.jsonl"}}} for name in ("chat", "web")}
    corpora["chat"]["chat"] = "messages"
    space.configure_all(corpora | {"c": {"splits": {"train": {"mix": [{"from": f"{n}/train"} for n in corpora]}}}})
    space.build()
    found = {source: text for source, [(_, text)] in examples(space).items()}
    turn = "<|im_start|>user\nHi <b><|im_end|>\n<|im_start|>assistant\n{héllo 😀<|im_end|>\n}"
    assert found == {
        "Corpus: chat": f"<|im_start|>system\nS<|im_end|>\n{3 * turn}…",
        "Corpus: web": "plain text<|im_end|>",
    }


@pytest.mark.slow
def test_the_key_takes_all_text_out_of_the_report_and_the_manifest(space):
    rows = [(f"{SECRET} kept", "1"), (f"{SECRET} in the exam paper", "1"), ("bad", SECRET)]
    space.write("in/a.jsonl", [{"text": text, "n": n} for text, n in rows])
    space.write("exam.jsonl", ["lazy dog in the exam"])
    split = {"files": "in/*", "decontaminate": {"files": "exam.jsonl", "words": 5}}
    corpus = {"tokenizer": "bytes", "where": "n::INT = 1", "on_bad_record": "skip", "splits": {"train": split}}

    def published(name, **key):
        space.configure_all({"c": corpus | key, "mix": {"splits": {"train": {"mix": [{"from": "c/train"}]}}}})
        made, folder = space.made(name), space.folder / "data" / name / "latest"
        counts = [(folder / file).read_text().count("lazy dog") for file in ("report.html", "manifest.json")]
        return space.manifest(name)["id"], counts, made

    first, counts, _ = published("c")
    assert min(counts) >= 3
    assert published("c", report_examples=False)[1:] == ([0, 0], [])
    assert space.manifest()["splits"]["train"]["contamination"][0]["examples"][0]["row"] == 1
    assert published("mix", report_examples=False)[1] == [0, 0]
    assert published("c", report_examples=True)[:2] == (first, counts)
