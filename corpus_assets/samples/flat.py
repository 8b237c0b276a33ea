"""Files of ids without an index: nanoGPT's and llm.c's `.bin`, and `.npy` shards with or without NumPy's header."""

import re
from pathlib import Path

import numpy as np

from corpus_assets.errors import CorpusError
from corpus_assets.formats import llmc
from corpus_assets.formats.manifest import is_within_build
from corpus_assets.formats.megatron import STEP, Column, Integers, bin_path, idx_path
from corpus_assets.samples.pairs import Pair, open_build, open_pair

# No vocabulary reaches a million, so the upper 16 bits of a 32-bit id stay below this.
_UPPER_HALF_LIMIT = 16


class FlatFile(Pair):
    """It reads as one document."""

    has_documents = False

    def __init__(self, path: Path, dtype: str | None = None) -> None:
        with path.open("rb") as file:
            has_numpy_header = file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
        if has_numpy_header:
            self.tokens, layout = _loaded(path), "after NumPy's header"
        elif header_dtype := llmc.dtype_of(path):
            self.tokens, layout = _mapped(path, llmc.HEADER_BYTES, header_dtype), "after llm.c's header"
        else:
            self.tokens, layout = _mapped(path, 0, dtype or _evident_dtype(path)), "without an index or a header"
        self.prefix = path.with_suffix("") if path.suffix == ".bin" else path
        self.build, self.dtype = None, self.tokens.dtype.name
        self._arguments = path.resolve(), self.dtype
        self.description = f"{path} ({self.dtype}, {layout})"
        self.sizes, self._offsets, self._boundaries = np.array([len(self.tokens)]), np.zeros(1, np.int64), np.arange(2)


def open_tokens(name: str, dtype: str | None = None) -> Pair:
    """A pair or a flat file, for looking up by offset. `dtype` is for a file that does not say."""
    if exported := _exported_from(Path(name)):
        return exported
    prefix = Path(name.removesuffix(".bin"))
    if prefix.suffix == ".npy" and not prefix.is_file():
        raise CorpusError(f"There is no file {prefix}. Check the path.")
    path = prefix if prefix.suffix == ".npy" else bin_path(prefix)
    pair = FlatFile(path, dtype) if path.exists() and not idx_path(prefix).exists() else open_pair(prefix)
    if dtype not in (None, pair.dtype):
        raise CorpusError(f"{path} has an index or a header that says {pair.dtype}. Leave out --dtype.")
    return pair


def _exported_from(path: Path) -> Pair | None:
    """A build's `olmo/SPLIT/part-N-00000.npy` holds the ids of a pair, which also knows its documents."""
    split = path.resolve().parent
    found = re.fullmatch(r"part-(\d+)-00000\.npy", path.name)
    if found and path.is_file() and split.parent.name == "olmo" and is_within_build(path):
        return next(iter(open_build(split.parent.parent).pairs(split.name)[int(found[1]) :]), None)
    return None


def _loaded(path: Path) -> Integers:
    try:
        array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise CorpusError(f"{path} is not a whole array of ids ({error}). Check that it is not truncated.") from None
    if array.dtype.kind not in "iu" or not array.flags.c_contiguous:
        raise CorpusError(f"{path} holds {array.dtype} of the shape {array.shape}. Name a file of ids, row by row.")
    return np.asarray(array).reshape(-1)


def _mapped(path: Path, start: int, dtype: str) -> Integers:
    count, rest = divmod(path.stat().st_size - start, np.dtype(dtype).itemsize)
    if rest:
        raise CorpusError(f"{path} is not a whole number of {dtype} ids. Check --dtype, and that it is whole.")
    return Column(path, start, dtype, count).mapped()


def _evident_dtype(path: Path) -> str:
    if not (np.fromfile(path, "<u2", STEP)[1::2] >= _UPPER_HALF_LIMIT).any():
        raise CorpusError(
            f"{path} does not say how wide its ids are, and they look wider than 16 bits. "
            "Give --dtype uint32, or whichever type it was written with."
        )
    return "uint16"
