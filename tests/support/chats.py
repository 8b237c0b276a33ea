"""Conversations for the `bytes` tokenizer, whose special tokens are <|bos|> and <|eod|>."""

import itertools
from pathlib import Path

from support.workspace import read_pair

TEMPLATE = (
    "{% for m in messages %}{{ bos_token }}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}{{ bos_token }}assistant: {% endif %}"
)


def chat(*contents):
    """The user and the assistant take turns."""
    roles = itertools.cycle(["user", "assistant"])
    return [{"role": role, "content": content} for role, content in zip(roles, contents, strict=False)]


def masks_in(prefix):
    data = iter(Path(f"{prefix}.mask").read_bytes())
    masks = [[*itertools.islice(data, len(ids))] for ids in read_pair(prefix)]
    assert next(data, None) is None
    return masks


def shown(prefix):
    """Each document, with ^ for a BOS, $ for an EOD, and «» around what is trained on."""
    documents = []
    for ids, mask in zip(read_pair(prefix), masks_in(prefix), strict=True):
        documents.append("")
        for is_trained, run in itertools.groupby(zip(ids, mask, strict=True), lambda token: token[1]):
            text = bytes({256: ord("$"), 257: ord("^")}.get(id, id) for id, _ in run).decode()
            documents[-1] += f"«{text}»" if is_trained else text
    return documents
