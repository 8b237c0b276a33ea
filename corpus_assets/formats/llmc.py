"""An llm.c shard: a header of 256 int32 (magic, version, token count, zeros), and then the tokens."""

import struct
from pathlib import Path

VARIANTS = {"llmc": (20240520, 1, "uint16"), "llmc_llama3": (20240801, 7, "uint32")}
HEADER_BYTES = 1024
SHARD_TOKENS = 100_000_000
# NeMo Automodel's shards have the same header, with the bytes per token in the fourth place.
_NEMO_MAGIC = 278895051


def header(variant: str, tokens: int) -> bytes:
    return struct.pack("<3i", *VARIANTS[variant][:2], tokens).ljust(HEADER_BYTES, b"\0")


def dtype_of(path: Path) -> str | None:
    """None if the file has no such header."""
    with path.open("rb") as file:
        start = file.read(HEADER_BYTES)
    if len(start) < HEADER_BYTES:
        return None
    magic, version, _, width = struct.unpack_from("<4i", start)
    if (magic, version) == (_NEMO_MAGIC, 1):
        return "uint32" if width == 4 else "uint16"
    return next((dtype for *marks, dtype in VARIANTS.values() if marks == [magic, version]), None)
