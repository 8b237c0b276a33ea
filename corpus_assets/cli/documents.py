"""Documents as text for people. A document's own characters never pass for the marks that are put among them."""

import itertools
from collections.abc import Mapping
from typing import Any

from corpus_assets.display import counted, printable
from corpus_assets.samples import Document
from corpus_assets.samples.inspection.token_bytes import token_texts

_TOKEN, _OPEN, _CLOSE = "│", "⟦", "⟧"


def place_line(place: Mapping[str, Any]) -> str:
    """Takes `Document.place`. The number is written as `show --document` takes it."""
    id = "" if place["id"] is None else f", id {place['id']}"
    return printable(f"{place['split']} document {place['document']}: {place['file']}, row {place['row']:,}{id}")


def render(document: Document, *, with_tokens: bool) -> str:
    origin, mask = document.origin, document.mask
    heading = f"--- {place_line(document.place)}"
    if origin.source is not None:
        heading += f", source {printable(origin.source)}"
    heading += f", {counted(origin.length, 'token')}"
    if mask is not None:
        heading += f", {int(mask.sum()):,} {_OPEN}trained{_CLOSE}"
    if origin.truncated:
        heading += " (cut by a cap)"
    runs = _token_runs(document) if with_tokens else document.runs
    if mask is None:
        text = "".join(text for text, _ in runs)
    else:
        escaped = ((_escaped(text, _OPEN + _CLOSE), is_trained) for text, is_trained in runs)
        text = "".join(f"{_OPEN}{text}{_CLOSE}" if is_trained else text for text, is_trained in escaped)
    # The margin keeps a document's own lines from passing for headings.
    return "\n".join([heading, *(f"  | {line}" for line in printable(text, keep_lines=True).split("\n"))])


def _token_runs(document: Document) -> list[tuple[str, bool]]:
    texts = token_texts(document.build.tokenizer, document.tokens.tolist())
    mask = [1] * len(texts) if document.mask is None else document.mask.tolist()
    runs = itertools.groupby(zip(texts, mask, strict=True), lambda token: bool(token[1]))
    return [("".join(_TOKEN + _escaped(text, _TOKEN) for text, _ in run), is_trained) for is_trained, run in runs]


def _escaped(text: str, marks: str) -> str:
    return text.translate({ord(mark): ascii(mark)[1:-1] for mark in marks})
