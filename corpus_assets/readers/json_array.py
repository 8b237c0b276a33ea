"""Turns a JSON array into JSON Lines as it is read, so that an item means just what a line would.

Python's `json` finds where each item ends. The bytes pass through Latin-1, which leaves them as they are.
"""

import codecs
import json
import re
from collections.abc import Iterator
from io import BufferedReader

from corpus_assets.errors import CorpusError
from corpus_assets.readers.options import ReadOptions, too_large
from corpus_assets.readers.text_checks import refuse_hole
from corpus_assets.sources.compressions import damaged_file, joined
from corpus_assets.sources.files import SourceFile

BLOCK_BYTES = 1 << 20
_SPACE = re.compile(r"[ \t\r\n]*")
# A value that a block cuts fails within this much of the cut, unless it is a string.
_LONGEST_WORD = len("-Infinity") + len(r"\ud83d")
_DECODER = json.JSONDecoder()


def is_array(stream: BufferedReader) -> bool:
    return bool(re.match(rb'\s*\[\s*([{"\]]|$)', stream.peek(4096).removeprefix(codecs.BOM_UTF8)))


def as_lines(stream: BufferedReader, file: SourceFile, options: ReadOptions) -> BufferedReader:
    return joined(_Items(stream, file, options).lines())


class _Items:
    def __init__(self, stream: BufferedReader, file: SourceFile, options: ReadOptions) -> None:
        self._stream, self._file, self._options = stream, file, options
        self._text = stream.read(3).removeprefix(codecs.BOM_UTF8).decode("latin-1")
        self._at = self._row = 0

    def lines(self) -> Iterator[bytes]:
        mark = self._next_mark()
        while mark != "]":
            self._at += 1
            if self._next_mark() == "]" and mark == "[":
                break
            # JSON allows line breaks only between values.
            yield self._item().replace("\n", "").encode("latin-1") + b"\n"
            if (mark := self._next_mark()) not in (",", "]"):
                raise self._invalid("no comma follows this item") if mark else self._truncated()
            self._row += 1
        self._at += 1
        if self._next_mark():
            raise CorpusError(f"{self._file.name}: more follows the end of its JSON array. Save one array to a file.")

    def _item(self) -> str:
        while True:
            try:
                stop = _DECODER.raw_decode(self._text, self._at)[1]
            except json.JSONDecodeError as error:
                if error.pos + _LONGEST_WORD < len(self._text) and not error.msg.startswith("Unterminated"):
                    raise self._invalid(error.msg.removesuffix(" at")) from None
                if not self._read_more():
                    is_closed = self._text.rstrip().endswith("]") and not error.msg.startswith("Unterminated")
                    raise (self._invalid(error.msg.removesuffix(" at")) if is_closed else self._truncated()) from None
            except (ValueError, RecursionError):
                raise self._invalid("it is nested too deeply or holds too long a number") from None
            else:
                # A number may go on in the next block.
                if stop + _LONGEST_WORD < len(self._text) or not self._read_more():
                    start, self._at = self._at, stop
                    return self._text[start:stop]

    def _next_mark(self) -> str:
        """Moves on to the next character that is not white space. At the end of the file there is none."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space
            self._at = space.end()
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        if held > self._options.max_document_bytes + _LONGEST_WORD:
            raise too_large(self._file.where(self._row), self._options)
        # The blocks double within a long item, so that it is not parsed again and again.
        if block := self._stream.read(max(BLOCK_BYTES, held)):
            refuse_hole(self._file.name, block)
            self._text, self._at = self._text[self._at :] + block.decode("latin-1"), 0
        return bool(block)

    def _truncated(self) -> CorpusError:
        return damaged_file(self._file.where(self._row), "this file is truncated before the end of its array")

    def _invalid(self, detail: str) -> CorpusError:
        # Where the next item starts is unknown, so this cannot be skipped as a bad line can.
        return CorpusError(f"{self._file.where(self._row)}: this is not valid JSON ({detail}). Mend the file.")
