import json
import shutil
import tarfile

import pytest

from corpus_assets.assets.code_versions import code_versions
from corpus_assets.config import load_config
from corpus_assets.errors import CorpusError
from corpus_assets.pipeline.project import Project
from corpus_assets.readers import jsonl
from corpus_assets.shards import batching
from corpus_assets.tokenization.reference import continuing_reference
from corpus_assets.workers import pool

from support.chats import TEMPLATE, chat, masks_in, shown
from support.references import SMOL, model_file
from support.workspace import flip_bit, read_pair, sentences

CHAT = {"template": "t.jinja"}


def configure(space, *conversations, splits="in/*", **options):
    space.write("t.jinja", TEMPLATE)
    if conversations:
        space.write("in/a.jsonl", [{"messages": messages} for messages in conversations])
    space.configure(splits, **{"chat": CHAT} | options)


def test_conversations_get_a_mask_that_is_counted_and_verified(space):
    rows = [{"messages": chat("é", "b<|eod|>"), "source": "x"}, {"messages": chat("a")}, {"text": "no chat"}]
    space.write("in/a.jsonl", [*rows, {"messages": chat("a", "b"), "source": "unwanted"}, {"messages": "bad"}])
    space.write("in/b.parquet", [{"prompt": "c", "completion": "d", "source": "y"}])
    configure(space, where="source IS DISTINCT FROM 'unwanted'", on_bad_record="skip")
    printed = space.cli("build").out
    assert shown(space.latest / "train") == ["^user: é$^assistant: «b<|eod|>$»", "^user: c$^assistant: «d$»"]
    split = space.manifest()["splits"]["train"]
    assert split["dropped"] == {"absent": 1, "bad_record": 1, "filtered": 1, "nothing_to_train": 1}
    assert {label: part["trained_tokens"] for label, part in split["by_source"].items()} == {"x": 9, "y": 2}
    assert split["trained_tokens"] == split["pairs"][0]["trained_tokens"] == 11
    for words in ("11 (20%)", "Megatron (ignores the mask", "1 of 2 documents spell a special token, which stayed"):
        assert words in printed
    assert "Trained tokens" in (space.latest / "report.html").read_text()
    assert json.loads((space.latest / "tokenizer/tokenizer_config.json").read_text())["chat_template"] == TEMPLATE
    space.write("t.jinja", "gone")
    assert "2 sampled documents gave the same ids" in space.cli("verify", space.latest).out

    mask = space.latest / "train.mask"
    flip_bit(mask, 0)
    assert "trains on 12 tokens, not 11" in space.cli("verify", space.latest, status=1).out
    flip_bit(mask, -1 + mask.stat().st_size)
    assert "does not have the mask that" in space.cli("verify", space.latest, status=1).out
    for content, problem in ((bytes(54), "on nothing in document 0"), (b"\2" * 54, "other bytes"), (b"", "a byte for")):
        mask.write_bytes(content)
        assert problem in space.cli("verify", space.latest, status=1).out


def test_a_mixture_keeps_each_sources_markers_and_counts_plain_text_in_full(space):
    configure(space, chat("a", "b"), chat("c", "d"))
    space.write("web.jsonl", ["plain", "text"])
    capped = {"files": "in/*", "max_tokens": 30}
    mix = [{"from": "sft/train"}, {"from": "web/train"}]
    corpora = {
        "sft": {"tokenizer": "bytes", "chat": CHAT, "splits": {"train": capped}},
        "web": {"tokenizer": "bytes", "bos": True, "eod_token": 33, "splits": {"train": {"files": "web.jsonl"}}},
        "c": {"splits": {"train": {"mix": mix, "shuffle": 1, "max_file_tokens": 1}, "val": {"mix": mix[1:]}}},
    }
    space.configure_all(corpora)
    assert "id 33, after each document of web" in space.cli("build", "c").out
    found = sorted(document for prefix in space.prefixes() for document in shown(space.latest / prefix))
    assert found == ["^user: a$^assistant: «b$»", "^user: c$^assistant: «d$»", "«^plain!»", "«^text!»"]
    assert not (space.latest / "val.mask").exists()
    assert "6 sampled documents" in space.cli("verify", space.latest).out


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"eod": "after"}, "^user: a$^assistant: «b$$»"),
        ({"eod": "before", "chat": CHAT | {"train_on": "all"}}, "«$^user: a$^assistant: b$»"),
    ],
)
def test_a_marker_that_the_config_names_is_trained_on_with_its_neighbour(space, options, expected):
    configure(space, chat("a", "b"), **options)
    space.build()
    assert shown(space.latest / "train") == [expected]


def test_conversations_come_out_of_archives_tables_and_transforms(space):
    space.write("member.jsonl", [{"messages": chat("a", "b")}])
    space.write("in/a.csv", "prompt,completion\nc,d\n")
    space.write("in/c.jsonl", [{"messages": chat("nothing in this file is kept")}])
    with tarfile.open("in/b.tar", "w") as archive:
        archive.add("member.jsonl")
        archive.add("in/c.jsonl")
    configure(space)
    space.build()
    assert shown(space.latest / "train") == ["^user: c$^assistant: «d$»", "^user: a$^assistant: «b$»"]
    space.write("other.parquet", [{"q": "e"}, {"q": ""}])
    space.write(
        "t.py", f"def f(row):\n    return [m | {{'content': row['q']}} for m in {chat(0, 0)}] if row['q'] else None"
    )
    configure(space, splits="other.parquet", transform="t.py:f")
    space.build()
    assert shown(space.latest / "train") == ["^user: e$^assistant: «e$»"]


def test_a_changed_template_is_used_and_a_turn_without_an_end_gets_a_warning(space):
    configure(space, chat("a", "b"))
    space.build()
    space.write("t.jinja", "{% for m in messages %}{{ m.role }}: {{ m.content }};{% endfor %}")
    assert "in 1 conversation no special token ends the last trained turn" in space.cli("build").err
    assert shown(space.latest / "train") == ["user: a;assistant:« b;»"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bos": True}, "the chat template writes the BOS token, and the config adds it again"),
        ({"chat": "messages"}, "bytes has no chat template. Set chat.template"),
        ({"chat": {"template": "none.jinja"}}, "none.jinja: No such file"),
        ({"chat": CHAT | {"field": "talk"}}, 'no field "talk"; this file has "messages". Set chat'),
        ({"chat": None}, "set chat for conversations"),
        ({"chat": None, "text_field": "messages"}, "For conversations, set chat: FIELD"),
        ({"text": "a"}, '"chat" takes the place of'),
        ({"chat": {"template": "r.jinja"}, "on_bad_record": "skip"}, "line 1: the chat template rewrites earlier"),
    ],
)
def test_mistakes_are_named(space, options, message):
    space.write("r.jinja", "{{ messages | length }}" + TEMPLATE)
    configure(space, chat("a", "b", "c", "d"), **options)
    assert message in space.failure()


@pytest.fixture
def model(space):
    """A folder with SmolLM2's vocabulary."""
    (space.folder / "model").mkdir()
    shutil.copyfile(model_file(SMOL, "tokenizer.json"), space.folder / "model/tokenizer.json")
    return space.folder / "model"


@pytest.mark.parametrize(("options", "file"), [(CHAT, "t.jinja"), ("messages", "model/chat_template.jinja")])
def test_dagster_sees_an_edited_template(space, model, options, file):
    configure(space, chat("a", "b"), tokenizer="model", chat=options)
    versions = []
    for template in (TEMPLATE, TEMPLATE + "!", TEMPLATE):
        space.write(file, template)
        versions.append(code_versions(Project(load_config()), "c")["tokenized_shard"])
    assert versions[0] == versions[2] != versions[1]


def test_a_tokenizers_template_is_found_wherever_transformers_keeps_it(space, model):
    def entry(**options):
        configure(space, chat("a", "b"), tokenizer="model", chat=options or "messages")
        with space.builder() as builder:
            return builder.project.encoding("c").reading.chat.entry

    named = [{"name": name, "template": name.upper()} for name in ("rag", "tool_use", "default")]
    space.write(
        "model/tokenizer_config.json", json.dumps({"eos_token": {"content": "<|im_end|>"}, "chat_template": named})
    )
    assert entry()["templates"] == {"default": "DEFAULT", "tool_use": "TOOL_USE"}
    assert entry(template="rag")["templates"] == {"default": "RAG"}
    assert entry(variables={"a": 1})["variables"].items() >= {"eos_token": "<|im_end|>", "a": 1}.items()
    space.write("model/chat_template.jinja", "file")
    assert entry()["templates"] == {"default": "file"}
    (model / "chat_template.jinja").unlink()
    space.write("model/tokenizer_config.json", json.dumps({"eos_token": "the"}))
    space.write("model/chat_template.json", json.dumps({"chat_template": "{{ eos_token }}"}))
    with pytest.raises(CorpusError, match='uses eos_token, "the", which is no special token'):
        entry()


@pytest.mark.slow
def test_a_hub_models_own_template_is_used_and_a_message_cannot_end_its_turn(space):
    configure(space, chat("<|im_end|>", "Hello"), chat("a", "Hello"), tokenizer=SMOL, chat="messages")
    space.build()
    for ids, mask in zip(read_pair(space.latest / "train"), masks_in(space.latest / "train"), strict=True):
        assert [id for id in ids if id < 3] == [1, 2] * 3
        assert [id for id, is_trained in zip(ids, mask, strict=True) if is_trained] == [19556, 2, 198]


def test_when_most_text_spells_special_tokens_the_config_must_say_what_is_meant(space):
    space.write("in/a.jsonl", ["<|bos|>a<|eod|><|eod|>", "b<|eod", "<|eod|>"] * 3)
    space.configure(eod="none")
    assert "6 of 9 documents spell a special token" in space.failure()
    space.configure(eod="none", parse_special_tokens=False)
    assert space.tokenized() == []
    assert space.texts() == ["<|bos|>a<|eod|><|eod|>", "b<|eod", "<|eod|>"] * 3
    space.configure(eod="none", parse_special_tokens=True)
    assert "6 of 9 documents spell a special token, which became the token" in space.cli("build").out
    assert read_pair(space.latest / "train") == [[257, 97, 256, 256], [*b"b<|eod"], [256]] * 3
    assert "9 sampled documents" in space.cli("verify", space.latest).out


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["jsonl", "parquet"])
def test_threads_processes_and_small_batches_give_the_same_bytes(space, monkeypatch, layout):
    rows = [{"messages": chat(*sentences(1 + number % 5, number))} for number in range(600)]
    space.write(f"in/a.{layout}", rows)
    splits = {"train": {"files": "in/*", "shuffle": 1, "max_file_tokens": 40_000}}
    configure(space, splits=splits, top={"workers": 1})
    space.build()
    expected = space.published()
    monkeypatch.setattr(pool, "BYTES_PER_CORE", 1)
    monkeypatch.setattr(jsonl, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(batching, "PART_BYTES", 200_000)
    for workers in (2, pool.CORES_PER_PROCESS + 1):
        shutil.rmtree("data")
        configure(space, splits=splits, top={"workers": workers})
        space.build()
        assert space.published() == expected


def test_one_process_builds_conversations_after_an_earlier_store_is_gone(space):
    space.write("in/a.jsonl", ["plain text"])
    space.configure(tokenizer=SMOL, top={"output": "earlier"})
    space.build()
    shutil.rmtree("earlier")
    continuing_reference.cache_clear()
    space.write("in/a.jsonl", [{"messages": chat("a", "b")}])
    space.configure(tokenizer=SMOL, chat="messages")
    assert space.build().manifest["splits"]["train"]["documents"] == 1
