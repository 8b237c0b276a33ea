"""Puts the tokens of a split's Megatron pairs into an export's files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from corpus_assets.arrays import Array
from corpus_assets.bulk_io import BulkWriter, read_ahead, read_range
from corpus_assets.disk import link
from corpus_assets.formats.exports.exported import Exported
from corpus_assets.formats.exports.parquet_files import ParquetFile, parquet_files
from corpus_assets.formats.megatron import Index, mask_path


@dataclass(frozen=True)
class Copy:
    """Tokens to put in a file, after a header. Copies are the bulk of an export."""

    target: Path
    header: bytes
    first_pair: int
    """The place in the split of the pair that it starts in. One stored pair may stand in several places."""
    ranges: list[tuple[Index, int, int]]
    dtype: str

    def run(self, read_first: Callable[[Path, int, int], Iterator[Array]] = read_range) -> str:
        """Returns the file's hash."""
        with BulkWriter(self.target) as writer:
            writer.write(self.header)
            for number, (pair, start, stop) in enumerate(self.ranges):
                read = read_range if number else read_first
                is_as_wide = pair.width == np.dtype(self.dtype).itemsize
                for data in read_ahead(read(pair.tokens.path, start * pair.width, stop * pair.width)):
                    writer.write(data if is_as_wide else data.view(pair.dtype).astype(self.dtype))
        return writer.hash


class ExportWriter:
    """Links what it can, and leaves `copies` and `tables` for the caller to run."""

    def __init__(self, source: Exported, folder: Path, dtype: str) -> None:
        self.source, self._folder, self._dtype = source, folder, dtype
        self.width = np.dtype(dtype).itemsize
        self.bare: dict[Path, Index] = {}
        self.copies: list[Copy] = []
        self.tables: list[ParquetFile] = []
        self.linked: dict[Path, str] = {}

    def copy(self, name: str, header: bytes, first_pair: int, ranges: list[tuple[Index, int, int]]) -> None:
        self.copies.append(Copy(self._folder / name, header, first_pair, ranges, self._dtype))

    def place_bare(self, number: int, name: str) -> None:
        """One pair's tokens with no header. Loaders of such files read a whole folder, so each split has its own."""
        pair, target = self.source.pairs[number], self._folder / self.source.split / name
        target.parent.mkdir(exist_ok=True)
        self.bare[target] = pair
        if pair.width == self.width:
            self._link(number, pair.tokens.path, target)
        else:
            self.copies.append(Copy(target, b"", number, [(pair, 0, pair.tokens.count)], self._dtype))

    def place_mask(self, number: int, name: str) -> None:
        """One pair's mask, if the split has any. A byte per token is what the other formats have too."""
        if self.source.chat_corpora:
            target = self._folder / self.source.split / name
            target.parent.mkdir(exist_ok=True)
            self._link(number, mask_path(self.source.pairs[number].prefix), target)

    def place_tables(self) -> None:
        self.tables = parquet_files(self.source, self._folder / self.source.split)

    def _link(self, number: int, path: Path, target: Path) -> None:
        link(path, target)
        self.linked[target] = self.source.pair_hashes[number][path.name]

    @staticmethod
    def document_ranges(pair: Index) -> Iterator[tuple[Array, Array]]:
        """Where the documents start and end, in tokens, a batch at a time."""
        for sizes, offsets in zip(pair.sizes.parts(), pair.offsets.parts(), strict=True):
            yield offsets // pair.width, offsets // pair.width + sizes
