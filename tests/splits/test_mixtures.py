import json
import random
from collections import Counter

import pytest

from support.workspace import EOD, read_pair, sentences

TEXTS = {"a": sentences(600, 1), "b": sentences(60, 2)}


def configure(space, b=None, source=None, **split):
    corpora = {}
    for name, texts in TEXTS.items():
        space.write(
            f"{name}.jsonl", [{"text": text, "id": f"{name}{n}", "source": name} for n, text in enumerate(texts)]
        )
        corpora[name] = {"tokenizer": "bytes", "splits": {"train": {"files": f"{name}.jsonl"} | (source or {})}}
    corpora["b"] |= b or {}
    mix = [{"from": "a/train", "weight": 3}, {"from": "b/train", "weight": 1, "max_epochs": split.pop("max_epochs", 1)}]
    space.configure_all(corpora | {"c": {"splits": {"train": {"mix": mix} | split}}})


def rows(space):
    return [*zip(read_pair(space.latest / "train"), space.origins(), strict=True)]


def test_shares_are_met_and_evenly_interleaved(space):
    configure(space, max_tokens=16_001)
    space.build()
    seen, longest = Counter(), max(len(text.encode()) + 1 for texts in TEXTS.values() for text in texts)
    for tokens, origin in rows(space):
        assert (
            tokens
            == [*TEXTS[origin["corpus"]][origin["row"]].encode(), EOD][: len(tokens) if origin["truncated"] else None]
        )
        seen[origin["corpus"]] += len(tokens)
        assert abs(seen["b"] - seen.total() / 4) <= longest
    assert [origin["row"] for _, origin in rows(space) if origin["corpus"] == "b"][:5] == [0, 1, 2, 3, 4]
    assert seen == space.manifest()["splits"]["train"]["tokens_by_source"]
    assert seen.total() == 16_001
    space.cli("verify", "c")


@pytest.mark.parametrize("seed", range(12))
def test_each_share_is_met_to_within_one_document_and_only_the_last_is_cut(space, seed):
    dice = random.Random(seed)
    sizes, weights = ({name: dice.randint(2, 40) for name in "wxyz"} for _ in range(2))
    corpora = {
        name: {
            "tokenizer": "bytes",
            "splits": {"all": {"files": space.write(f"{name}.jsonl", [name * (size - 1)] * 3)}},
        }
        for name, size in sizes.items()
    }
    mix = [{"from": f"{name}/all", "weight": weight, "max_epochs": 99} for name, weight in weights.items()]
    train = {"mix": mix, "max_tokens": dice.randint(100, 500)} | ({"shuffle": seed} if seed % 2 else {})
    space.configure_all(corpora | {"c": {"splits": {"train": train}}})
    space.build()
    documents = read_pair(space.latest / "train")
    assert sum(map(len, documents)) == train["max_tokens"]
    assert all(document[-1] == EOD for document in documents[:-1])
    for name, size in sizes.items():
        share = train["max_tokens"] * weights[name] / sum(weights.values())
        assert abs(sum(len(document) for document in documents if document[0] == ord(name)) - share) <= size


def test_a_source_repeats_only_when_allowed_and_its_epochs_are_reported(space):
    has = sum(len(text.encode()) + 1 for text in TEXTS["b"])
    configure(space, max_tokens=8 * has)
    assert f"the share of b/train is {2 * has:,} tokens, but it has {has:,}" in space.failure()
    assert "max_epochs: 2.0" in space.failure()
    configure(space, max_tokens=6 * has, max_epochs=2)
    assert "Epochs" in space.cli("build", "c").out
    assert space.manifest()["splits"]["train"]["mixture"][1]["epochs"] == pytest.approx(1.5, abs=0.04)
    assert set(Counter(origin["row"] for _, origin in rows(space) if origin["corpus"] == "b").values()) == {1, 2}


@pytest.mark.parametrize(
    ("b", "message"), [({"tokenizer": "gpt2"}, "different tokenizers"), ({"eod": "none"}, "different eod")]
)
def test_unlike_corpora_are_refused_before_any_work(space, b, message):
    configure(space, b, max_tokens=100)
    assert f"a and b have {message}" in space.failure()
    assert [*space.store.glob("tokens/*")] == []


def test_a_sample_from_a_shuffled_mixture_traces_to_its_source_row(space):
    configure(space, source={"shuffle": 1, "max_tokens": 3000}, max_tokens=3900, shuffle=5)
    space.build()
    arguments = (
        "--flavor",
        "core",
        "--split",
        "1",
        "--seq-length",
        64,
        "--train-samples",
        50,
        "--sample-id-range",
        0,
        50,
    )
    samples = [
        *map(
            json.loads,
            space.cli("sample", "--data-path", space.latest / "train", *arguments, "--json").out.splitlines(),
        )
    ]
    pieces = [(sample["tokens"], piece) for sample in samples for piece in sample["documents"]]
    for tokens, piece in pieces:
        record = json.loads((space.folder / piece["file"]).read_text().split("\n")[piece["row"]])
        expected = [*record["text"].encode(), EOD][piece["offset"] :][: piece["stop"] - piece["start"]]
        assert (tokens[piece["start"] : piece["stop"]], piece["id"]) == (expected, record["id"])
    assert {piece["corpus"] for _, piece in pieces} == {"a", "b"}


def test_exclude_and_dedup_reach_across_a_mixtures_sources(space):
    sources = {"a": ["x", "y", "v", "z"], "b": ["y", "v", "z", "q"], "held": ["v"]}
    corpora = {
        name: {"tokenizer": "bytes", "splits": {"all": {"files": space.write(f"{name}.jsonl", t)}}}
        for name, t in sources.items()
    }
    train = {
        "mix": [{"from": f"{name}/all", "weight": 1} for name in "ab"],
        "max_tokens": 8,
        "dedup": True,
        "exclude": "val",
    }
    space.configure_all(
        corpora
        | {"c": {"splits": {"train": train, "val": {"mix": [{"from": "held/all", "weight": 1}], "max_tokens": 2}}}}
    )
    space.build()
    assert space.texts() == ["x", "z", "y", "q"]
    assert space.manifest()["splits"]["train"]["dropped"] == {"duplicate": 1, "excluded": 2}


@pytest.mark.parametrize("options", [{}, {"shuffle": 1}])
def test_a_document_that_a_sources_cap_cut_is_never_fused_to_the_next(space, options):
    space.write("a.jsonl", ["aaaa", "aaaa"])
    source = {"tokenizer": "bytes", "splits": {"train": {"files": "a.jsonl", "max_tokens": 7} | options}}
    mixture = {"mix": [{"from": "a/train", "weight": 1, "max_epochs": 3}], "max_tokens": 18}
    space.configure_all({"a": source, "c": {"splits": {"train": mixture}}})
    space.build()
    assert read_pair(space.latest / "train") == [[*b"aaaa", 256]] * 3 + [[*b"aaa"]]


@pytest.mark.parametrize("documents", [16, 1 << 19])
def test_a_mixture_without_a_shuffle_has_the_keys_of_the_release(space, monkeypatch, documents):
    monkeypatch.setattr("corpus_assets.splits.runs.SECTION_DOCUMENTS", documents)
    configure(space, max_tokens=6400, max_epochs=2, dedup=True, max_file_tokens=4000)
    with space.builder() as builder:
        result = builder.selection("c", "train").result
    assert [key[:8] for key in (result.key, *result.facts["pairs"])] == ["923c0d78", "cd4e893a", "9a5bf11e"]


def test_a_mix_without_weights_takes_all_and_validation_splits_share_a_line(space):
    configure(space, max_tokens=10)
    corpora = json.loads((space.folder / "corpora.yaml").read_text())["corpora"]
    whole = {"train": {"mix": [{"from": "a/train"}, {"from": "b/train"}]}}
    whole |= {f"val_{name}": {"mix": [{"from": f"{name}/train"}]} for name in "ab"}
    space.configure_all(corpora | {"c": {"splits": whole}})
    line = next(line for line in space.cli("build", "c").out.splitlines() if "--valid-data-path" in line)
    assert [[text for text in space.texts() if text in TEXTS[name]] for name in "ab"] == [TEXTS["a"], TEXTS["b"]]
    assert (len(space.texts()), space.texts("val_b")) == (660, TEXTS["b"])
    tokens = {name: sum(len(text.encode()) + 1 for text in TEXTS[name]) for name in "ab"}
    assert line.endswith("--valid-data-path " + " ".join(f"{tokens[n]} {space.latest.resolve()}/val_{n}" for n in "ab"))


def test_a_stage_that_excludes_the_first_sees_none_of_its_documents(space):
    configure(space, max_tokens=10)
    corpora = json.loads((space.folder / "corpora.yaml").read_text())["corpora"]
    stage = {"mix": [{"from": "a/train", "weight": 1}], "max_tokens": 5000}
    space.configure_all(corpora | {"c": {"splits": {"train": stage, "train_anneal": stage | {"exclude": "train"}}}})
    space.build()
    first, second = ([origin["row"] for origin in space.origins(split)] for split in ("train", "train_anneal"))
    assert first + second == [*range(len(first) + len(second))]
