"""The layouts of llm.c, datatrove and OLMo, written from a split's Megatron pairs."""

import bisect
import gzip
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from corpus_assets.arrays import Array, from_numpy
from corpus_assets.bulk_io import BulkWriter, read_ahead, read_range
from corpus_assets.formats import llmc
from corpus_assets.formats.dtypes import export_dtype
from corpus_assets.formats.megatron import Index


@dataclass(frozen=True)
class Exported:
    """A split, as an export needs it."""

    corpus: str
    split: str
    pairs: Sequence[Index]
    pair_hashes: Sequence[str]
    documents: Path
    tokenizer_name: str
    vocab_size: int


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
    """`place_tokens` links what it can and leaves `copies` for the caller, to run beside `write_indexes`."""

    def __init__(self, source: Exported, folder: Path) -> None:
        self._source, self._folder = source, folder
        self._bare: list[Path] = []
        self.copies: list[Copy] = []
        self.linked: dict[Path, str] = {}

    def place_tokens(self, layout: str) -> None:
        if layout in llmc.VARIANTS:
            self.llmc(layout)
            return
        for number in range(len(self._source.pairs)):
            name = f"{number:03}_{self._source.split}.ds" if layout == "datatrove" else f"part-{number:03}-00000.npy"
            self._bare.append(self._bare_tokens(number, name, export_dtype(layout, self._source.vocab_size)))

    def write_indexes(self, layout: str) -> None:
        if layout == "datatrove":
            self._datatrove()
        elif layout == "olmo":
            self._olmo()

    def llmc(self, variant: str, shard_tokens: int = llmc.SHARD_TOKENS) -> None:
        source = self._source
        starts = np.cumsum([0] + [pair.tokens.count for pair in source.pairs]).tolist()
        # In llm.c's own datasets shard 0 is the validation shard.
        for number, start in enumerate(range(0, starts[-1], shard_tokens), source.split == "train"):
            stop = min(start + shard_tokens, starts[-1])
            ranges = [
                (pair, max(start - first, 0), min(stop - first, pair.tokens.count))
                for pair, first in zip(source.pairs, starts, strict=False)
                if first < stop and first + pair.tokens.count > start
            ]
            target = self._folder / f"{source.corpus}_{source.split}_{number:06}.bin"
            header, dtype = llmc.header(variant, stop - start), export_dtype(variant, source.vocab_size)
            self.copies.append(Copy(target, header, bisect.bisect_right(starts, start) - 1, ranges, dtype))

    def _datatrove(self) -> None:
        """`.ds` is bare tokens, `.ds.index` each document's end in tokens as uint64, `.ds.metadata` three lines."""
        source = self._source
        for target, pair in zip(self._bare, source.pairs, strict=True):
            with open(f"{target}.index", "wb") as index:
                index.writelines(ends.astype("<u8").data for _, ends in _token_ranges(pair))
            width, tokens = np.dtype(export_dtype("datatrove", source.vocab_size)).itemsize, pair.tokens.count
            Path(f"{target}.metadata").write_text(f"{source.tokenizer_name}|{width}\n{tokens}\n{_metric(tokens)}T")

    def _olmo(self) -> None:
        """`.npy` is bare tokens, with no NumPy header. `.csv.gz` has start, end, id, file, and line from 1."""
        with pq.ParquetFile(self._source.documents) as parquet:
            origins = parquet.iter_batches(columns=["id", "file", "row"], use_threads=False)
            waiting = next(origins)
            for target, pair in zip(self._bare, self._source.pairs, strict=True):
                with gzip.GzipFile(target.with_suffix(".csv.gz"), "wb", compresslevel=1, mtime=0) as file:
                    for starts, ends in _token_ranges(pair):
                        while len(waiting) < len(starts):
                            waiting = pa.concat_batches([waiting, next(origins)])
                        rows, waiting = waiting.slice(0, len(starts)), waiting.slice(len(starts))
                        # OLMo-core splits each line at commas and reads only the first two fields.
                        ids = pc.replace_substring_regex(rows["id"], r"[\r\n]", " ")
                        files = pc.replace_substring_regex(rows["file"], r"[\r\n]", " ")
                        lines = pc.add(rows["row"], from_numpy(np.ones(1, np.int64))[0])
                        table = pa.record_batch([from_numpy(starts), from_numpy(ends), ids, files, lines], [*"abcde"])
                        pa.csv.write_csv(table, file, pa.csv.WriteOptions(include_header=False, batch_size=1 << 16))

    def _bare_tokens(self, number: int, name: str, dtype: str) -> Path:
        source, pair = self._source, self._source.pairs[number]
        # These trainers read every file in a folder, so each split has its own.
        target = self._folder / source.split / name
        target.parent.mkdir(exist_ok=True)
        if pair.width == np.dtype(dtype).itemsize:
            os.link(pair.tokens.path, target)
            self.linked[target] = source.pair_hashes[number]
        else:
            self.copies.append(Copy(target, b"", number, [(pair, 0, pair.tokens.count)], dtype))
        return target


def _token_ranges(pair: Index) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for sizes, offsets in zip(pair.sizes.parts(), pair.offsets.parts(), strict=True):
        yield offsets // pair.width, offsets // pair.width + sizes


def _metric(count: float) -> str:
    power = min((len(str(int(count))) - 1) // 3, 4)
    return f"{count / 1000**power:.3g} {['', 'k', 'M', 'G', 'T'][power]}"
