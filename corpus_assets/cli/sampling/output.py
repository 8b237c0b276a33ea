"""Samples as text for people, or as JSON."""

import json
from argparse import Namespace
from dataclasses import asdict
from itertools import zip_longest

from corpus_assets.display import printable
from corpus_assets.errors import CorpusError
from corpus_assets.samples import Origin, Pair, Sample, Span
from corpus_assets.samples.pairs import decode
from corpus_assets.tokenization.tokenizer import Tokenizer

SHOWN_TOKENS = 16


class SamplePrinter:
    def __init__(self, arguments: Namespace, pairs: list[Pair], tokenizer: Tokenizer | None) -> None:
        self._as_json, self._all_tokens, self._names_pair = arguments.json, arguments.all_tokens, len(pairs) > 1
        self._tokens = arguments.print_tokens or arguments.all_tokens
        self._text = arguments.print_text or not (self._tokens or self._as_json)
        self._tokenizer = tokenizer
        bare = next((pair.prefix for pair in pairs if pair.build is None), None)
        if self._text and tokenizer is None and bare:
            raise CorpusError(
                f"{bare} does not say which tokenizer made it. Give --vocab-file and --merge-file, or "
                "--tokenizer; or ask only for --print-tokens."
            )

    def statement(self, line: str) -> str:
        return f"# {printable(line)}"

    def render(self, id: int, sample: Sample, noun: str) -> str:
        # A build's own tokenizer is right by construction.
        tokenizer = sample.pair.build.tokenizer if sample.pair.build else self._tokenizer
        pieces: list[tuple[Span, Origin | None]] = [*zip_longest(sample.spans, sample.origins or ())]
        if self._as_json:
            documents = [{"prefix": str(sample.pair.prefix)} | asdict(s) | (asdict(o) if o else {}) for s, o in pieces]
            text = tokenizer and decode(tokenizer, sample.tokens)
            return json.dumps({"id": id, "tokens": sample.tokens.tolist(), "text": text, "documents": documents})
        lines = [f"\n=== {noun} {id}"]
        if self._names_pair:
            lines[0] += f" from {printable(str(sample.pair.prefix))}"
        if self._tokens:
            ids = [*map(str, sample.tokens.tolist())]
            if not self._all_tokens and len(ids) > 2 * SHOWN_TOKENS:
                ids[SHOWN_TOKENS:-SHOWN_TOKENS] = ["..."]
            lines.append(f"tokens: [{', '.join(ids)}]")
        for span, origin in pieces:
            lines.append(_heading(span, origin, sample.pair))
            if self._text and tokenizer:
                # The margin keeps a document's own lines from passing for boundaries.
                text = printable(decode(tokenizer, sample.tokens[span.start : span.stop]), keep_lines=True)
                lines += [f"  | {line}".rstrip(" ") for line in text.split("\n")]
        return "\n".join(lines)


def _heading(span: Span, origin: Origin | None, pair: Pair) -> str:
    tokens = f"tokens {span.offset:,} to {span.offset + span.stop - span.start - 1:,}"
    heading = f"--- document {span.document:,}, {tokens}" if pair.has_documents else f"--- {tokens}"
    if origin:
        facts = {"id": origin.id, "source": origin.source}
        heading += f": {origin.file}, row {origin.row:,}" + "".join(
            f", {k} {v}" for k, v in facts.items() if v is not None
        )
        if origin.truncated:
            heading += " (cut by a cap)"
    return printable(heading)
