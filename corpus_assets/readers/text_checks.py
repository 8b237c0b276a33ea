"""Tells a text file from one that is damaged, or is no text."""

from corpus_assets.errors import CorpusError, Key
from corpus_assets.sources.compressions import COMPRESSIONS, damaged_file

_NOT_TEXT = {
    compression.magic: f"this file is {name}-compressed. End its name with {compression.endings[0]}"
    for name, compression in COMPRESSIONS.items()
} | {
    b"PAR1\x15": "this is a Parquet file. End its name with .parquet",
    b"PK\x03\x04": "this is a zip archive or a workbook. Unpack it, or save it as CSV",
    b"\xff\xfe": "this file is UTF-16 or UTF-32. Save it as UTF-8",
    b"\xfe\xff": "this file is UTF-16. Save it as UTF-8",
}


def refuse_hole(where: str, data: bytes | bytearray) -> None:
    """A crash or an unfinished download leaves zeros where the data should be."""
    if bytes(8) in data:
        raise damaged_file(where, "this file is damaged; it has a run of zero bytes")


def indented_json(name: str) -> CorpusError:
    return CorpusError(
        f"{name}, line 1: this JSON is indented, and is no array. If it describes the data, leave it out with ",
        Key("ignore"),
        ". If it is data, save it as an array of objects, or as one object per line.",
    )


def refuse_other_than_text(name: str, start: bytes) -> None:
    for magic, problem in _NOT_TEXT.items():
        if start.startswith(magic):
            raise CorpusError(f"{name}: {problem}.")
    # ASCII in UTF-16 is valid UTF-8, with every other byte zero.
    if len(start) >= 4 and (start[0] == start[2] == 0 != start[1] or start[1] == start[3] == 0 != start[0]):
        raise CorpusError(f"{name}: this file is UTF-16. Save it as UTF-8.")
