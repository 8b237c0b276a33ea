"""Real templates, read from TRL's wheel, against transformers."""

import json
import os
import random
import subprocess
from itertools import compress
from pathlib import Path

import pytest

from support.chats import masks_in
from support.workspace import read_pair

pytestmark = pytest.mark.peers

CHATML = None, "<|im_end|>", ["<|im_start|>"]
LLAMA = "<|begin_of_text|>", "<|eot_id|>", ["<|start_header_id|>", "<|end_header_id|>", "<|eom_id|>"]
# Each template's vocabulary, BOS, EOS and other special tokens. Gemma and Phi borrow a vocabulary of their kind.
FAMILIES = {
    "smollm2": ("smollm2", *CHATML),
    "qwen2_5": ("qwen", *CHATML),
    "qwen3": ("qwen", *CHATML),
    "llama3": ("llama", *LLAMA),
    "llama3_2": ("llama", *LLAMA),
    "mistral": ("mistral", "<s>", "</s>", []),
    "gemma3": ("mistral", "<bos>", "<eos>", ["<start_of_turn>", "<end_of_turn>"]),
    "phi3": ("mistral", "<s>", "<|endoftext|>", ["<|system|>", "<|user|>", "<|assistant|>", "<|end|>"]),
}
WITH_TOOLS = ("qwen2_5", "llama3_2")
WORDS = "the", "Token", "isn't", "café", "cafe\u0301", "数据", "42", "😀", "\n", "\n\n", " ", "f(x)", "{0}", "<b>", '"'
TOOL = {"name": "look_up", "description": "Finds <é>.", "parameters": {"type": "object", "properties": {}}}


def conversations(template):
    dice = random.Random(template)

    def said(role):
        words = dice.choices(WORDS, k=dice.randint(0, 12))
        words.insert(dice.randint(0, len(words)), "word")
        content = dice.choice([" ", ""]).join(words)
        # Phi-3's header takes an answer's leading space, and transformers then trains on the header. We do not.
        return {"role": role, "content": content.lstrip() if template == "phi3" else content}

    for _ in range(150):
        row = {"messages": [said("system")] if dice.random() < 0.3 else []}
        for _ in range(1 if template == "qwen3" else dice.randint(1, 4)):
            row["messages"].append(said("user"))
            if template in WITH_TOOLS and dice.random() < 0.2:
                row["tools"] = [{"type": "function", "function": TOOL}]
                call = {"name": "look_up", "arguments": {"z": said("")["content"], "a": None}}
                calling = {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": call}]}
                row["messages"] += [calling, said("tool")]
            row["messages"].append(said("assistant") | ({"reasoning": "Hm."} if dice.random() < 0.2 else {}))
        yield row


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder, keys = tmp_path_factory.mktemp("families"), ("vocabulary", "bos", "eos", "specials")
    asked = [
        dict(zip(keys, family, strict=True), template=name, folder=str(folder / name), rows=[*conversations(name)])
        for name, family in FAMILIES.items()
    ]
    words = os.environ["PEERS_PYTHON"], Path(__file__).with_name("with_transformers.py")
    printed = subprocess.run(words, input=json.dumps(asked).encode(), check=True, stdout=subprocess.PIPE).stdout
    found = json.loads(printed.splitlines()[-1])
    return {given["template"]: given | answer for given, answer in zip(asked, found, strict=True)}


@pytest.mark.parametrize("has_generation", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_ids_and_masks_equal_those_of_transformers(space, answers, family, has_generation):
    theirs = answers[family]
    space.write("in/a.jsonl", theirs["rows"])
    space.configure(tokenizer=theirs["folder"], chat={"template": theirs["variant"]} if has_generation else "messages")
    space.build()
    assert read_pair(space.latest / "train") == theirs["ids"] == theirs["own_ids"]
    assert masks_in(space.latest / "train") == theirs["masks"]


@pytest.mark.parametrize("family", ["llama3", "mistral"])
def test_the_makers_own_files_serve_too(space, answers, family):
    """SentencePiece puts a space after each special token, so only the trained tokens are compared."""
    theirs = answers[family]
    # It also differs from transformers' conversion of it on runs of spaces.
    doubled = [any("  " in f" {message['content']}" for message in row["messages"]) for row in theirs["rows"]]
    space.write("in/a.jsonl", theirs["rows"])
    space.configure(tokenizer=theirs["file"], chat={"template": theirs["variant"]})
    space.build()
    ours = map(compress, read_pair(space.latest / "train"), masks_in(space.latest / "train"))
    both = zip(ours, map(compress, theirs["ids"], theirs["masks"]), strict=True)
    assert doubled.count(False) > 10
    for trained, expected in compress(both, (not found for found in doubled)):
        # The folder's special tokens were added in another order than Meta's.
        assert [min(id, 128_000) for id in trained] == [min(id, 128_000) for id in expected]


def test_qwen3_is_refused_where_it_rewrites_earlier_turns(space, answers):
    first, second = (row["messages"][-2:] for row in answers["qwen3"]["rows"][:2])
    space.write("in/a.jsonl", [{"messages": first + second}])
    space.configure(tokenizer=answers["qwen3"]["folder"], chat="messages")
    assert "rewrites earlier turns" in space.failure()
    space.configure(tokenizer=answers["qwen3"]["folder"], chat={"train_on": "last"})
    space.build()
    [mask], alone = masks_in(space.latest / "train"), answers["qwen3"]["masks"][1]
    assert mask[mask.index(1) :] == alone[alone.index(1) :]
