"""`selection.npz`: a row and a mask for each shard, and for a shuffle or a mixture the arrays `order` and `sizes`.

Those two may be larger than memory, so they are written in parts, and read where they lie in the archive.
"""

import struct
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from corpus_assets.arrays import Array
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.tables import Piece
from corpus_assets.splits.documents import Documents, InOrder, Reordered
from corpus_assets.splits.runs import Column, stored_runs

# What comes before each member of a zip file. It ends with the sizes of two fields that follow it.
_LOCAL_HEADER = struct.Struct("<26xHH")


def save(documents: Documents, path: Path) -> None:
    pieces = documents.pieces
    rows = [
        (p.documents, p.tokens, -1 if p.mask is None else len(p.mask), -1 if p.cut is None else p.cut) for p in pieces
    ]
    masks = [np.frombuffer(piece.mask or b"", np.uint8) for piece in pieces]
    arrays: list[tuple[str, str, tuple[int, ...], Iterable[Array]]] = [
        ("pieces", "<i8", (len(rows), 4), [np.array(rows, "<i8")]),
        ("masks", "|u1", (sum(map(len, masks)),), masks),
    ]
    if isinstance(documents, Reordered):
        arrays.append(("order", documents.order_dtype, (documents.documents,), documents.order_runs()))
        arrays.append(("sizes", "<i4", (documents.documents,), documents.size_runs()))
    with zipfile.ZipFile(path, "w") as archive:
        for name, dtype, shape, parts in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, {"descr": dtype, "fortran_order": False, "shape": shape})
                for part in parts:
                    member.write(part.tobytes())


def load(path: Path, shards: Sequence[TokenizedShard]) -> Documents:
    with np.load(path) as arrays:
        masks, used, pieces = arrays["masks"], 0, []
        for number, (shard, row) in enumerate(zip(shards, arrays["pieces"].tolist(), strict=True)):
            documents, tokens, mask_size, cut = row
            mask = None if mask_size < 0 else masks[used : used + mask_size].tobytes()
            used += len(mask or b"")
            pieces.append(Piece(number, shard, documents, tokens, mask, None if cut < 0 else cut))
        if "order" not in arrays.files:
            return InOrder(pieces)
        (order, count), (sizes, _) = (_column(path, arrays.zip.getinfo(f"{name}.npy")) for name in ("order", "sizes"))
    return Reordered([*stored_runs(order, sizes, count)], pieces)


def _column(path: Path, member: zipfile.ZipInfo) -> tuple[Column, int]:
    with path.open("rb") as file:
        file.seek(member.header_offset)
        file.read(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))))
        np.lib.format.read_magic(file)
        (count,), _, dtype = np.lib.format.read_array_header_1_0(file)
        return Column(path, file.tell(), dtype.str), count
