import json
import shutil
from contextlib import closing

import pytest

from corpus_assets.hashing import key_of
from corpus_assets.sources.pins import Pins
from corpus_assets.store.stage import Stage
from corpus_assets.store.store import Store
from corpus_assets.tokenization.locating import Located, locate
from corpus_assets.tokenization.preparing import prepare
from corpus_assets.workers.pool import Pool
from corpus_assets.workers.progress import Progress

from support.hub import Hub
from support.references import GPT2, T5, XLMR, model_file
from support.workspace import read_pair

MERGES = GPT2, "vocab.json", "merges.txt"
QWEN = {"tokenizer_class": "Qwen2Tokenizer"}
TEXT = {"Sequence": {"id": "A", "type_id": 0}}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}


def folder(space, source, settings, **options):
    repo, *names = source
    for name in names:
        space.write(f"tok/{name}", model_file(repo, name).read_bytes())
    for name, content in settings.items():
        space.write(f"tok/{name}.json", json.dumps(content))
    space.write("in/a.jsonl", ["Hello world"])
    space.configure(tokenizer="tok", **options)


def ids(space):
    space.build()
    return read_pair(space.latest / "train")[0]


def template(*pieces):
    """Each piece is the text, or an id."""
    return {
        "type": "TemplateProcessing",
        "single": [piece if piece is TEXT else {"SpecialToken": {"id": str(piece), "type_id": 0}} for piece in pieces],
        "pair": [TEXT, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {str(id): {"id": str(id), "ids": [id], "tokens": ["!"]} for id in pieces if id is not TEXT},
    }


def gpt2_with(processor):
    return {"tokenizer": json.loads(model_file(GPT2).read_bytes()) | {"post_processor": processor}}


@pytest.mark.parametrize(
    ("source", "settings", "expected"),
    [
        (MERGES, {}, [15496, 995]),
        (MERGES, {"tokenizer_config": {"tokenizer_class": "GPT2TokenizerFast"}}, [15496, 995]),
        ((GPT2, "vocab.json", "merges.txt", "config.json"), {}, [15496, 995]),
        ((T5, "spiece.model", "config.json", "tokenizer_config.json"), {}, [8774, 296]),
    ],
)
def test_a_class_that_agrees_with_its_files_needs_no_tokenizer_json(space, source, settings, expected):
    folder(space, source, settings, eod="none")
    assert ids(space) == expected


@pytest.mark.parametrize(
    ("source", "settings", "problem"),
    [
        (MERGES, {"tokenizer_config": QWEN}, '"Qwen2Tokenizer", has rules'),
        (MERGES, {"config": {"model_type": "gpt_neox"}}, '"gpt_neox", has rules'),
        (MERGES, {"tokenizer_config": {"add_prefix_space": True}}, "it sets add_prefix_space"),
        (MERGES, {"added_tokens": {"  ": 50257}}, "it adds tokens"),
        (MERGES, {"tokenizer_config": {"added_tokens_decoder": {"50257": {"content": "ab"}}}}, "it adds tokens"),
        ((T5, "spiece.model"), {"tokenizer_config": {"tokenizer_class": "LlamaTokenizer"}}, "has rules"),
        ((XLMR, "sentencepiece.bpe.model", "config.json"), {}, '"xlm-roberta", has rules'),
        ((XLMR, "sentencepiece.bpe.model"), {}, "shift its ids"),
    ],
)
def test_any_other_is_told_how_to_get_one(space, source, settings, problem):
    folder(space, source, settings)
    for error in (space.failure(), space.cli("count", "in/a.jsonl", "--tokenizer", "tok", status=1).err):
        assert problem in error
        assert 'AutoTokenizer.from_pretrained("tok").save_pretrained' in error


def store_unchecked(space, located, files):
    """As versions that took any class stored it."""
    bare = Located("files", "tok", {name: model_file(GPT2, name) for name in files})

    class AsReleased(Stage):
        kind, key = "tokenizers", key_of(1, located.identity(), None, None)

        def make(self, pool, draft):
            return prepare(bare, None, None, draft.folder) or {}

    with (store := Store(space.store)).in_use(), Pool(1, Progress()) as pool:
        store.ensure(AsReleased(), pool)


@pytest.mark.slow
@pytest.mark.parametrize(("files", "status"), [(MERGES[1:], 1), (["tokenizer.json"], 0)])
def test_an_older_store_asks_the_hub_only_about_a_repo_without_tokenizer_json(space, files, status):
    space.write("in/a.jsonl", ["a"])
    with closing(Hub()) as hub:
        space.environment = {"HF_ENDPOINT": hub.url, "HF_HOME": "hf", "HF_HUB_CACHE": "hf/hub", "HF_TOKEN": ""}
        settings = {"tokenizer_config.json": json.dumps(QWEN).encode()}
        hub.commit("owner/model", {name: model_file(GPT2, name).read_bytes() for name in files} | settings)
        store_unchecked(space, Located("hub", "owner/model", commit=hub.main["owner/model"]), files)
        space.configure(tokenizer="owner/model")
        output = space.command("corpus-assets", "build", status=status)
        assert ("has no tokenizer.json" in output) == bool(hub.asked("/resolve/")) == bool(status)


@pytest.mark.slow
def test_an_older_store_does_not_hide_a_folders_class(space):
    folder(space, MERGES, {"tokenizer_config": QWEN})
    store_unchecked(space, locate("tok", space.folder, Pins({}, may_add=True)), MERGES[1:])
    assert "has no tokenizer.json" in space.failure()
    shutil.copy(model_file(GPT2), "tok")
    assert ids(space) == [15496, 995, 50256]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1, 2, 15496, 995, 3, 50256]),
        ({"eod": "none"}, [1, 2, 15496, 995, 3]),
        ({"eod": "before", "bos": True, "bos_token": 9}, [50256, 9, 1, 2, 15496, 995, 3]),
    ],
)
def test_the_template_goes_inside_the_other_markers_on_a_warm_store_too(space, options, expected):
    processor = {"type": "Sequence", "processors": [BYTE_LEVEL, template(1, 2, TEXT, 3)]}
    folder(space, [GPT2], gpt2_with(processor))
    assert ids(space) == [15496, 995, 50256]
    space.configure(tokenizer="tok", add_special_tokens=True, **options)
    assert ids(space) == ids(space) == expected
    space.cli("verify")


@pytest.mark.parametrize(
    ("processor", "settings", "options", "problem"),
    [
        (template(TEXT, 1, TEXT), {}, {}, "does not just put ids before and after"),
        (template(70_000, TEXT), {}, {}, "adds an id that its vocabulary lacks"),
        (template(50256, TEXT), {}, {"bos": True}, "adds its BOS token already"),
        (template(1, TEXT), {"add_bos_token": False}, {}, "add_bos_token in tokenizer_config.json contradicts"),
        (template(1, TEXT), {"tokenizer_class": "GPTNeoXTokenizer"}, {}, "transformers replaces for its class"),
        (None, {"add_eos_token": True}, {}, "add_eos_token in tokenizer_config.json contradicts"),
    ],
)
def test_a_template_in_doubt_is_refused(space, processor, settings, options, problem):
    folder(space, [GPT2], gpt2_with(processor) | {"tokenizer_config": settings}, add_special_tokens=True, **options)
    assert problem in space.failure()


def test_a_template_that_only_the_class_knows_is_not_guessed(space):
    folder(space, (T5, "spiece.model", "config.json"), {}, add_special_tokens=True)
    assert "no tokenizer.json to say which special tokens it adds" in space.failure()
