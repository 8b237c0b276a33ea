"""Megatron's pair: `PREFIX.bin` holds bare token ids, and `PREFIX.idx`, little-endian and unpadded, holds

magic, version, dtype code, S = sequences, D = documents + 1     (the header)
S int32    each sequence's size in tokens
S int64    each sequence's offset in the .bin, in bytes
D int64    the sequence that each document starts at, then S
S int8     each sequence's mode; multimodal files only

Beside a pair of conversations lies `PREFIX.mask`, which is ours: a byte per token, 1 where the loss counts.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpus_assets.errors import CorpusError

MAGIC = b"MMIDIDX\0\0"
VERSION = 1
HEADER = struct.Struct("<9sQBQQ")
DTYPES = {1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 8: "uint16"}
# Index entries handled at a time, so that memory does not grow with the index.
STEP = 1 << 18

Integers = NDArray[np.integer[Any]]


def bin_path(prefix: Path) -> Path:
    return Path(f"{prefix}.bin")


def idx_path(prefix: Path) -> Path:
    return Path(f"{prefix}.idx")


def mask_path(prefix: Path) -> Path:
    return Path(f"{prefix}.mask")


def write_index(
    path: Path,
    dtype: str,
    sequences: int,
    sizes: Iterable[Integers],
    boundaries: Iterable[Integers] | None = None,
    modes: Iterable[Integers] = (),
) -> None:
    """Takes each array in parts. Without `boundaries`, each sequence is a document."""
    if boundaries is None:
        boundaries = (np.arange(n, min(n + STEP, sequences + 1)) for n in range(0, sequences + 1, STEP))
    width = np.dtype(dtype).itemsize
    with path.open("wb") as file:
        written = offset = 0
        for part in sizes:
            ends = offset + np.cumsum(part, dtype="<i8") * width
            file.seek(HEADER.size + 4 * written)
            file.write(part.astype("<i4").data)
            file.seek(HEADER.size + 4 * sequences + 8 * written)
            file.write(np.append(offset, ends)[:-1].data)
            written, offset = written + len(part), int(ends[-1]) if len(part) else offset
        if written != sequences:
            raise RuntimeError(f"{path}: expected {sequences} sizes and got {written}")
        file.seek(HEADER.size + 12 * sequences)
        entries = sum(file.write(part.astype("<i8").data) for part in boundaries) // 8
        for part in modes:
            file.write(part.astype("i1").data)
        file.seek(0)
        file.write(HEADER.pack(MAGIC, VERSION, next(c for c, d in DTYPES.items() if d == dtype), sequences, entries))


@dataclass(frozen=True)
class Column:
    """One of the arrays in an index."""

    path: Path
    offset: int
    dtype: str
    count: int

    def mapped(self) -> Integers:
        if not self.count:
            return np.zeros(0, self.dtype)
        return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, (self.count,)))

    def parts(self) -> Iterator[Integers]:
        """For a pass over all of it, which through a map would leave every page in this process's memory."""
        return (self.read(start, start + STEP) for start in range(0, self.count, STEP))

    def read(self, start: int, stop: int) -> Integers:
        offset = self.offset + start * np.dtype(self.dtype).itemsize
        return np.fromfile(self.path, self.dtype, min(stop, self.count) - start, offset=offset)


@dataclass(frozen=True)
class Index:
    prefix: Path
    dtype: str
    sizes: Column
    offsets: Column
    boundaries: Column
    modes: Column | None
    tokens: Column

    @property
    def width(self) -> int:
        return np.dtype(self.dtype).itemsize


def read_index(prefix: Path) -> Index:
    """Checks what can be checked without a pass over the index. `check_index` does the rest."""
    idx, bin = idx_path(prefix), bin_path(prefix)
    for path in (idx, bin):
        if not path.is_file():
            hint = " Leave the ending off the prefix." if prefix.suffix in (".bin", ".idx") else " Check the prefix."
            hint = " That is a folder; add a split's name, such as /train." if prefix.is_dir() else hint
            hint = " A .npy has no documents to order; give --token-offset." if prefix.suffix == ".npy" else hint
            raise CorpusError(f"There is no file {path}.{hint}")
    with idx.open("rb") as file:
        header, size = file.read(HEADER.size), os.fstat(file.fileno()).st_size
    if len(header) < HEADER.size or not header.startswith(MAGIC):
        raise CorpusError(f"{idx} is not a Megatron index of the mmap kind.")
    _, version, code, sequences, entries = HEADER.unpack(header)
    if version != VERSION or code not in DTYPES:
        raise CorpusError(f"{idx} has version {version} and dtype code {code}; only version 1 with integers is read.")
    end = HEADER.size + 12 * sequences + 8 * entries
    if size not in (end, end + sequences):
        raise CorpusError(f"{idx} has {size:,} bytes, but its header calls for {end:,}. It is truncated or damaged.")
    dtype = DTYPES[code]
    sizes = Column(idx, HEADER.size, "<i4", sequences)
    offsets = Column(idx, HEADER.size + 4 * sequences, "<i8", sequences)
    width = np.dtype(dtype).itemsize
    expected = int(offsets.mapped()[-1]) + int(sizes.mapped()[-1]) * width if sequences else 0
    if (found := bin.stat().st_size) != expected:
        raise CorpusError(f"{bin} has {found:,} bytes, but {idx} describes {expected:,}. They do not belong together.")
    boundaries = Column(idx, HEADER.size + 12 * sequences, "<i8", entries)
    modes = Column(idx, end, "i1", sequences) if size > end else None
    return Index(prefix, dtype, sizes, offsets, boundaries, modes, Column(bin, 0, dtype, found // width))


def check_index(index: Index) -> None:
    idx, offset = idx_path(index.prefix), 0
    for number, (sizes, offsets) in enumerate(zip(index.sizes.parts(), index.offsets.parts(), strict=True)):
        ends = offset + np.cumsum(sizes, dtype=np.int64) * index.width
        if len(wrong := np.flatnonzero((offsets != np.append(offset, ends[:-1])) | (sizes < 0))):
            raise CorpusError(f"{idx}: sizes and offsets disagree at sequence {number * STEP + wrong[0]:,}.")
        offset = int(ends[-1])
    check_boundaries(index, index.boundaries.parts())


def check_boundaries(index: Index, parts: Iterable[Integers]) -> None:
    """Checks the first boundary and the parts given, which end with the last."""
    last, is_ordered = 0, index.boundaries.count > 0 and index.boundaries.mapped()[0] == 0
    for boundaries in parts:
        is_ordered &= bool((np.diff(boundaries, prepend=last) >= 0).all())
        last = int(boundaries[-1]) if len(boundaries) else last
    if not is_ordered or last != index.sizes.count:
        raise CorpusError(
            f"{idx_path(index.prefix)}: its document boundaries do not rise from 0 to {index.sizes.count:,}."
        )
