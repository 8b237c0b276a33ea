"""A `.txt` or `.md` file: one document, or many between separators."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from io import BufferedReader
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, as_binary, from_numpy, repeated, to_numpy
from corpus_assets.errors import CorpusError, Key
from corpus_assets.readers.batches import BATCH_BYTES, Batch, Chunk, checked_batch
from corpus_assets.readers.columnar import batches_of
from corpus_assets.readers.options import ReadOptions, too_large
from corpus_assets.readers.text_checks import refuse_hole, refuse_other_than_text
from corpus_assets.sources.compressions import Stored, decompressed
from corpus_assets.sources.files import SourceFile

# Each starts with a literal, which keeps the search quick.
_USUAL_SEPARATORS = [
    re.compile(rb"(<\|end_?of_?text\|>)[ \t\r]*(?:\n|\Z)"),
    re.compile(rb"\n(</s>|<eos>|<\|eot_id\|>)[ \t\r]*(?:\n|\Z)"),
]
_LINE_BREAK = r"\r?\n"
# A read allocates all that it asks for, and most whole files are short.
_SMALL_READ_BYTES = 1 << 16


@dataclass(frozen=True)
class _Separator:
    regex: str
    """It takes the line breaks around the separator too. Arrow reads binary data as Latin-1."""
    example: bytes

    @classmethod
    def named(cls, name: str) -> "_Separator":
        if name == "line":
            return cls(_LINE_BREAK, b"\n")
        text = b"" if name == "blank_line" else name.encode()
        literal = "".join(f"\\x{byte:02x}" for byte in text)
        if name.startswith("<") and name.endswith(">"):
            return cls(rf"(?:{_LINE_BREAK})?{literal}(?:[ \t]*{_LINE_BREAK})?", text)
        return cls(rf"(?:\A|{_LINE_BREAK}){literal}[ \t]*{_LINE_BREAK}", b"\n%s\n" % text)

    def split(self, data: bytes) -> pa.LargeBinaryArray:
        return pc.split_pattern_regex(_one(data), self.regex).values


def chunks(path: Stored, file: SourceFile, options: ReadOptions) -> Iterator[Chunk]:
    with decompressed(path, file.name, file.format.compression) as (stream, under):
        if options.separator is None or options.separator == "none":
            text = _one(whole_text(stream, file, options))
            yield Chunk(partial(parse_texts, text, np.zeros(1, np.int64), None, file, options), file.size)
            return
        row = 0
        for pieces in _pieces(stream, _Separator.named(options.separator), file, options):
            kept = np.flatnonzero(~to_numpy(pc.match_substring_regex(pieces, r"\A\s*\z")))
            # With a document to a line, a row is a line, as in JSONL.
            is_by_line = options.separator == "line"
            rows = row + (kept if is_by_line else np.arange(len(kept)))
            texts = pieces if len(kept) == len(pieces) else pieces.take(from_numpy(kept))
            yield Chunk(partial(parse_texts, texts, rows, None, file, options), under.tell())
            row += len(pieces) if is_by_line else len(kept)


def whole_text(stream: IO[bytes], file: SourceFile, options: ReadOptions) -> bytearray:
    data = bytearray()
    while len(data) <= options.max_document_bytes and (block := stream.read(_SMALL_READ_BYTES)):
        data += block
    refuse_other_than_text(file.name, bytes(data[:8]))
    for regex in _USUAL_SEPARATORS if options.separator is None else ():
        if found := regex.search(data):
            line, marker = data.count(b"\n", 0, found.start(1)) + 1, found[1].decode()
            raise CorpusError(
                f"{file.name}, line {line:,}: {marker} suggests that this file holds many documents. Set ",
                Key("separator", f'"{marker}"'),
                " to split it there, or ",
                Key("separator", "none"),
                " to keep it whole.",
            )
    if len(data) > options.max_document_bytes:
        raise too_large(file.name, options)
    refuse_hole(file.name, data)
    return data.removeprefix(codecs.BOM_UTF8)


def _pieces(
    stream: BufferedReader, separator: _Separator, file: SourceFile, options: ReadOptions
) -> Iterator[pa.LargeBinaryArray]:
    """The text between the separators, some megabytes at a time."""
    start = stream.read(8)
    refuse_other_than_text(file.name, start)
    rest = start.removeprefix(codecs.BOM_UTF8)
    if separator.example.endswith(b"\n") and b"\n" not in rest:
        rest += stream.readline(options.max_document_bytes)
        _refuse_bare_returns(rest, stream, file)
    refuse_hole(file.name, rest)
    # The blocks double within a long document, so that it is not searched again and again.
    while block := stream.read(max(BATCH_BYTES, len(rest))):
        data = rest + block
        # Where the data ends in the midst of a separator, the line break after that is still to come.
        while data[-4096:].rstrip(b" \t\r").endswith(separator.example) and (byte := stream.read(1)):
            data += byte
            if byte == b"\n":
                break
        refuse_hole(file.name, data)
        pieces = separator.split(data)
        yield pieces[:-1]
        rest = pieces[-1].as_py()
        if len(rest) > options.max_document_bytes + len(separator.example) + 2:
            raise too_large(file.name, options)
    yield separator.split(re.sub(rb"\r?\n\Z", b"", rest) + separator.example)


def _refuse_bare_returns(first_line: bytes, stream: BufferedReader, file: SourceFile) -> None:
    """Among lines that end in LF, a CR is part of the text."""
    is_only_line = not (first_line.endswith(b"\n") and stream.peek(1))
    if is_only_line and b"\r" in first_line.rstrip():
        raise CorpusError(f"{file.name}: its lines end in CR alone. Save it with LF or CRLF line ends.")


def _one(data: bytes | bytearray) -> pa.LargeBinaryArray:
    return as_binary(np.frombuffer(data, np.uint8), np.array([0, len(data)]))


def parse_texts(
    texts: pa.LargeBinaryArray, rows: Array, ids: pa.StringArray | None, file: SourceFile, options: ReadOptions
) -> list[Batch]:
    nothing = pa.nulls(len(texts), pa.string())
    if options.member:
        ids = repeated(options.member, len(texts))
    if not options.is_shaped:
        return [checked_batch(texts, rows, nothing if ids is None else ids, nothing, file, options)]
    columns = ({} if ids is None else {options.id_field: ids}) | {options.text_field: texts.view(pa.large_string())}
    batches = [*batches_of(pa.record_batch(columns), rows, file, options)]
    for batch in batches:
        batch.tally.fields = [*columns]
    return batches
