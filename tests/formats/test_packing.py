"""The parquet export, and `pack`."""

import itertools
import json
import random
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus_assets.assets.code_versions import code_versions
from corpus_assets.config import load_config
from corpus_assets.formats import megatron
from corpus_assets.formats.exports import parquet_files
from corpus_assets.formats.exports.packing import best_fit, cut, pack
from corpus_assets.pipeline.project import Project

from support.workspace import EOD, read_pair, sentences


def build(space, texts, train=None, **options):
    space.write("in/a.jsonl", texts)
    space.configure({"train": {"files": "in/*"} | (train or {})}, **{"export": "parquet"} | options)
    space.build()
    return read_rows(space)


def read_rows(space):
    return pq.read_table(sorted(space.latest.glob("parquet/train/*.parquet"))).to_pylist()


def joined(rows, column="input_ids"):
    """Each document's pieces, put together in the order of the rows."""
    found = defaultdict(list)
    for row in rows:
        assert sum(row["seq_lengths"]) == len(row[column])
        ends = itertools.accumulate(row["seq_lengths"])
        for document, size, end in zip(row["documents"], row["seq_lengths"], ends, strict=True):
            found[document] += row[column][end - size : end]
    return dict(found)


def documents_of(space):
    return [document for prefix in space.prefixes() for document in read_pair(space.latest / prefix)]


@pytest.fixture
def small_files(monkeypatch):
    for name, value in {"FILE_TOKENS": 3000, "FILE_PACKS": 1, "GROUP_TOKENS": 200, "STEP": 7}.items():
        monkeypatch.setattr(parquet_files, name, value)
    monkeypatch.setattr(megatron, "STEP", 7)


def test_without_pack_each_row_is_a_document(space):
    assert build(space, ["ab", "c"]) == [
        {"input_ids": [97, 98, EOD], "seq_lengths": [3], "documents": [0]},
        {"input_ids": [99, EOD], "seq_lengths": [2], "documents": [1]},
    ]
    schema = pq.read_schema(space.latest / "parquet/train/000000.parquet")
    assert [field.type.value_type for field in schema] == [pa.int32(), pa.int32(), pa.int64()]
    assert "packing" not in space.manifest()["splits"]["train"]
    space.cli("verify")


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"pack": 2}])
def test_a_document_without_tokens_is_in_no_row(space, options):
    assert joined(build(space, ["", "a", "", "b", ""], eod="none", keep_empty=True, **options)) == {1: [97], 3: [98]}


@pytest.mark.parametrize(
    ("long", "packs", "counts"),
    [
        (None, ["aab", "cccc", "cccc", "ccdd"], {"documents_split": 1}),
        ("truncate", ["aadd", "b", "cccc"], {"documents_cut": 1, "tokens_cut": 6}),
        ("drop", ["aadd", "b"], {"documents_too_long": 1, "tokens_too_long": 10}),
    ],
)
def test_a_long_document_is_split_unless_told_otherwise(space, long, packs, counts):
    rows = build(space, ["aa", "b", "c" * 10, "dd"], eod="none", pack={"length": 4, "long": long})
    assert sorted(len(row["input_ids"]) for row in rows) == sorted(map(len, packs))
    tokens = sorted("".join(packs).encode())
    assert sorted(itertools.chain(*joined(rows).values())) == tokens
    totals = {"packs": len(packs), "tokens": len(tokens), "documents": len(set(tokens))}
    packing = space.manifest()["splits"]["train"]["packing"]
    fill = len(tokens) / len(packs) / 4
    assert {name: count for name, count in packing.items() if count} == {"length": 4, "fill": fill} | totals | counts
    assert f"{fill:.2%}" in space.cli("build").out
    assert f"{fill:.2%}" in (space.latest / "report.html").read_text()


@pytest.mark.parametrize("options", [pytest.param({}, marks=pytest.mark.slow), {"pack": 64}])
def test_every_token_leads_back_to_its_row_whatever_the_pairs_and_workers(space, small_files, options):
    texts, written = sentences(120), []
    for workers, train in ((1, {}), (3, {"max_file_tokens": 5000})):
        rows = build(space, texts, {"shuffle": 1} | train, top={"workers": workers}, **options)
        origins = space.origins()
        assert {origins[n]["row"]: ids for n, ids in joined(rows).items()} == {
            row: [*text.encode(), EOD] for row, text in enumerate(texts)
        }
        written.append({name: data for name, data in space.published().items() if name.startswith("parquet/")})
    assert len(written[0]) > 3
    assert written[0] == written[1]
    assert not options or max(len(row["input_ids"]) for row in rows) == 64


@pytest.mark.slow
def test_a_file_that_would_have_no_rows_is_left_out(space, small_files):
    rows = build(space, ["x" * 9000, "a"], pack={"length": 4, "long": "drop"})
    assert joined(rows) == {1: [97, EOD]}
    assert len([*space.latest.glob("parquet/train/*")]) == 1


def test_packs_that_leave_nothing_are_refused(space):
    space.write("in/a.jsonl", ["abcdef"])
    space.configure(export="parquet", pack={"length": 4, "long": "drop"})
    assert "c.splits.train: nothing is left to train on in packs of 4 tokens. Raise pack" in space.failure()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pack": 8}, 'Add parquet to "export"'),
        ({"pack": 8, "export": "olmo"}, 'Add parquet to "export"'),
        ({"pack": True, "export": "parquet"}, "write a number here"),
        ({"pack": 1, "export": "parquet"}, "pack.length: the value should be greater"),
        ({"pack": {"length": 8, "long": "wrap"}, "export": "parquet"}, "'split', 'truncate' or 'drop'"),
    ],
)
def test_a_wrong_pack_is_refused(space, options, message):
    space.configure(**options)
    assert message in space.cli("build", status=1).err


@pytest.mark.slow
def test_a_new_length_redoes_only_the_parquet_export(space):
    versions = []
    for length in (8, 9):
        space.write("in/a.jsonl", ["abc"])
        space.configure(export=["parquet", "olmo"], pack=length)
        made = space.made()
        versions.append(code_versions(Project(load_config()), "c"))
    assert (made, len([*space.store.glob("exports/*")])) == (["exports"], 3)
    assert {step for step in versions[0] if versions[0][step] != versions[1][step]} == {"export_parquet", "dataset"}


@pytest.mark.slow
def test_a_mixture_is_packed_by_its_own_length(space):
    space.write("a.jsonl", ["ab", "c"])
    source = {"tokenizer": "bytes", "splits": {"train": {"files": "a.jsonl"}}}
    for length, packs in ((5, 1), (3, 2)):
        mixture = {"export": "parquet", "pack": length, "splits": {"train": {"mix": [{"from": "a/train"}]}}}
        space.configure_all({"a": source, "c": mixture})
        space.build()
        assert (len(read_rows(space)), joined(read_rows(space))) == (packs, dict(enumerate(documents_of(space))))


def conversation(question, answer):
    return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}


def configure_chats(space, chats, texts=(), train_on="assistant", **options):
    """`c` mixes the conversations and then the texts. Each turn is its content and an EOD."""
    space.write("turns.jinja", "{% for message in messages %}{{ message.content }}{{ eos_token }}{% endfor %}")
    corpora = {"chats": {"chat": {"template": "turns.jinja", "train_on": train_on}}} | ({"texts": {}} if texts else {})
    for (name, corpus), rows in zip(corpora.items(), (chats, texts), strict=False):
        corpus |= {"tokenizer": "bytes", "splits": {"train": {"files": space.write(f"{name}.jsonl", rows).name}}}
    train = {"mix": [{"from": f"{name}/train"} for name in corpora]} | options.pop("train", {})
    space.configure_all(corpora | {"c": {"splits": {"train": train}} | options})


@pytest.mark.parametrize("options", [pytest.param({}, marks=pytest.mark.slow), {"pack": 500}])
def test_masks_follow_their_tokens_into_every_export(space, small_files, options):
    chats = [conversation(*pair) for pair in zip(sentences(40, 1, 9), sentences(40, 2, 9), strict=True)]
    train, exports = {"shuffle": 1, "max_file_tokens": 2000}, ["parquet", "olmo", "datatrove"]
    configure_chats(space, chats, sentences(20), train=train, export=exports, **options)
    space.build()
    expected = []
    for origin in space.origins():
        if origin["corpus"] == "chats":
            question, answer = (len(turn["content"].encode()) + 1 for turn in chats[origin["row"]]["messages"])
            expected.append([0] * question + [1] * answer)
        else:
            expected.append([1] * (origin["length"] + 1))
    assert joined(read_rows(space), "assistant_masks") == dict(enumerate(expected))
    assert joined(read_rows(space)) == dict(enumerate(documents_of(space)))
    for pattern in ("olmo/train/masks/*.npy", "datatrove/train/*.ds.loss"):
        assert len(paths := sorted(space.latest.glob(pattern))) > 1
        assert [*b"".join(path.read_bytes() for path in paths)] == [*itertools.chain(*expected)]
    space.cli("verify", "c")


@pytest.mark.slow
def test_each_file_knows_which_of_its_documents_are_conversations(space, small_files, monkeypatch):
    monkeypatch.setattr("corpus_assets.formats.origins.GROUP_ROWS", 9)
    chats = [conversation("q", answer) for answer in sentences(50, 1, 9)]
    configure_chats(space, chats, sentences(50), train={"shuffle": 1}, export="parquet", pack=30)
    space.build()
    documents = zip(space.origins(), documents_of(space), strict=True)
    kept = {n: ids for n, (origin, ids) in enumerate(documents) if origin["corpus"] == "texts" or len(ids) <= 30}
    assert 50 < len(kept) < 100
    assert joined(read_rows(space)) == kept


@pytest.mark.parametrize("train_on", ["assistant", pytest.param("all", marks=pytest.mark.slow)])
def test_by_default_a_long_conversation_is_dropped_with_a_warning_and_a_long_text_is_split(space, train_on):
    chats = [conversation("q", "a"), conversation("q", "a" * 9)]
    configure_chats(space, chats, ["t" * 8], train_on, export="parquet", pack=4)
    assert "c/train has 1 conversation of over 4 tokens" in space.cli("build").err
    assert sorted(joined(read_rows(space)).values()) == [[113, EOD, 97, EOD], [*b"t" * 8, EOD]]
    assert "1 conversation of over 4 tokens" in (space.latest / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("long", "kept", "counts"),
    [
        ("split", [[97, 97, 97, EOD], [113, EOD, 97, 97]], {"documents_split": 2, "documents_cut": 2, "tokens_cut": 5}),
        (
            "truncate",
            [[113, EOD, 97, 97]],
            {"documents_cut": 1, "tokens_cut": 1, "documents_untrained": 1, "tokens_untrained": 8},
        ),
    ],
)
def test_a_piece_with_nothing_to_train_on_is_left_out_and_counted(space, long, kept, counts):
    chats = [conversation("qqq", "aaa"), conversation("q", "aa")]
    configure_chats(space, chats, export="parquet", pack={"length": 4, "long": long})
    assert "over 4 tokens" not in space.cli("build").err
    assert [row["input_ids"] for row in read_rows(space)] == kept
    packing = space.manifest()["splits"]["train"]["packing"]
    assert {name: count for name, count in packing.items() if count and "_" in name} == counts


@pytest.mark.parametrize("corpus", ["chats", "c"])
def test_an_export_without_masks_is_refused_for_conversations_before_any_work(space, corpus):
    configure_chats(space, [conversation("q", "a")], ["t"])
    corpora = json.loads((space.folder / "corpora.yaml").read_text())["corpora"]
    corpora[corpus]["export"] = "llmc"
    space.configure_all(corpora)
    assert "llmc has no place for the loss mask of the conversations in chats" in space.failure(corpus)
    assert [*space.store.glob("tokens/*")] == []


@pytest.mark.parametrize("seed", range(20))
def test_each_piece_goes_to_the_fullest_pack_with_room(seed):
    dice = random.Random(seed)
    length = dice.randint(2, 60)
    sizes = sorted((dice.randint(1, dice.choice([length, length // 2])) for _ in range(150)), reverse=True)
    spaces = []
    for size, number in zip(sizes, best_fit(np.array(sizes), length).tolist(), strict=True):
        if fitting := [space for space in spaces if space >= size]:
            assert spaces[number] == min(fitting)
        else:
            assert number == len(spaces)
            spaces.append(length)
        spaces[number] -= size


@pytest.mark.parametrize("lengths", ["varied", "few"])
def test_a_packs_place_says_nothing_of_the_lengths_in_it(lengths):
    dice = np.random.RandomState(1)
    varied, few = dice.lognormal(5, 1, 40_000).astype(int) + 1, dice.choice([710, 100], 40_000, p=[0.1, 0.9])
    sizes = varied if lengths == "varied" else few
    pieces = cut(sizes, 1024, -(-sizes // 1024))
    order, rows = pack(pieces, 1024)
    written = pieces.sizes[order]
    for values in (written, np.diff(rows), np.add.reduceat(written, rows[:-1])):
        assert abs(np.corrcoef(values, np.arange(len(values)))[0, 1]) < 0.04
    assert all((np.diff(row) > 0).all() for row in np.split(pieces.documents[order], rows[1:-1]))


def test_packs_follow_the_order_of_their_longest_documents():
    sizes = np.array([6, 1, 9, 3, 7, 4])
    order, rows = pack(cut(sizes, 10, np.ones(6, int)), 10)
    assert [row.tolist() for row in np.split(order, rows[1:-1])] == [[0, 5], [1, 2], [3, 4]]
