"""`show`, `grep` and `diff` on conversations, alone and mixed with plain text."""

import hashlib
import json

import pytest

from corpus_assets.samples import diff, grep, open_build

TEMPLATE = (
    "{% for m in messages %}{{ m.role[0] }}: {{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}a: {% endif %}"
)


@pytest.fixture
def built(space):
    def turns(*contents):
        return {"messages": [{"role": ("user", "assistant")[n % 2], "content": c} for n, c in enumerate(contents)]}

    space.write("chat.jinja", TEMPLATE)
    space.write("chats.jsonl", [turns("⟦x⟧", "é", "and", "so"), turns("one", "turn")])
    space.write("plain.jsonl", ["first to last"])

    def build(corpus, train_on="assistant", **markers):
        chat = {"template": "chat.jinja", "train_on": train_on}
        corpora = {
            "c": {"tokenizer": "bytes", "chat": chat, "splits": {"train": {"files": "chats.jsonl"}}},
            "plain": {"tokenizer": "bytes", "splits": {"train": {"files": "plain.jsonl"}}} | markers,
            "mixed": {"splits": {"train": {"mix": [{"from": "c/train"}, {"from": "plain/train"}]}}},
        }
        space.configure_all(corpora)
        return open_build(space.build(corpus).plan.folder)

    return build


def test_show_marks_the_trained_part_and_diff_sees_a_change_of_the_mask_alone(space, built):
    old = built("c")
    assert space.cli("show", "c", "--document", 0).out.splitlines()[1:] == [
        "  | u: \\u27e6x\\u27e7<|eod|>a: ⟦é<|eod|>⟧u: and<|eod|>a: ⟦so<|eod|>⟧"
    ]
    assert space.cli("show", "c", "--document", 1, "--tokens").out.endswith("│a│:│ ⟦│t│u│r│n│<|eod|>⟧\n")
    line = json.loads(space.cli("show", "c", "--document", 1, "--tokens", "--json").out)
    assert (line["runs"][1], line["mask"]) == ({"text": "turn<|eod|>", "is_trained": True}, [0] * 10 + [1] * 5)
    train = diff(old, built("c", "last"))["splits"]["train"]
    assert (train["kept"], train["mask_changed"], train["trained_tokens"]) == (2, 1, {"old": 11, "new": 8})
    assert "1 of those have another mask" in space.cli("diff", old.folder, "c").out


def test_each_document_of_a_mixture_is_read_without_its_own_markers(built):
    mixed = built("mixed", bos=True)
    assert [document.text for document in grep(mixed, "train", "last")] == ["first to last"]
    for other, kept in ((built("plain"), 1), (built("c"), 2)):
        train = diff(other, mixed)["splits"]["train"]
        assert (train["kept"], train["removed"], train["mask_changed"]) == (kept, 0, 0)


def test_diff_names_an_edited_template(space, built):
    old, edited = built("c"), TEMPLATE.replace(": ", "> ")
    space.write("chat.jinja", edited)
    before, after = (f"sha256:{hashlib.sha256(text.encode()).hexdigest()}" for text in (TEMPLATE, edited))
    assert diff(old, built("c"))["recipe"] == {"resolved.chat_template.c.default": {"old": before, "new": after}}
