"""Pairs outside any build: joins other people's, and puts one under a prefix that the user chose."""

import itertools
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from corpus_assets.bulk_io import BLOCK_BYTES, BulkWriter
from corpus_assets.disk import sync
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import is_within_build
from corpus_assets.formats.megatron import (
    STEP,
    Column,
    Index,
    Integers,
    bin_path,
    check_index,
    idx_path,
    mask_path,
    read_index,
    write_index,
)
from corpus_assets.outputs.sections import read_back, write_sections
from corpus_assets.store.fingerprints import changed
from corpus_assets.workers.pool import Pool

RANGE_BYTES = 128 << 20


@contextmanager
def work_folder(prefix: Path) -> Iterator[Path]:
    """Beside the output, so that finished files move there without a copy, and a cluster's workers see it."""
    if is_within_build(prefix):
        raise CorpusError(f"{prefix} lies in a published build, which must not change. Choose another --output-prefix.")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    folder = prefix.absolute().with_name(f".{prefix.name}.{secrets.token_hex(4)}.tmp")
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def move_pair(source: Path, target: Path) -> None:
    """The old index goes first, so that at no moment does an index stand beside a `.bin` that is not its own."""
    idx_path(target).unlink(missing_ok=True)
    mask_path(target).unlink(missing_ok=True)
    for path_of in (mask_path, bin_path, idx_path) if mask_path(source).exists() else (bin_path, idx_path):
        sync(target.parent)
        # The store made it read-only. The user's own files get the mode that any new one would.
        path_of(source).chmod(source.parent.stat().st_mode & 0o666)
        os.replace(path_of(source), path_of(target))
    sync(target.parent)


def pairs_in(folder: Path) -> list[Path]:
    """In the order of Megatron-LM's merge_datasets.py. Half a pair is listed too, so that reading it fails."""
    files = folder.iterdir() if folder.is_dir() else ()
    if not (names := sorted({path.stem for path in files if path.suffix in (".bin", ".idx") and not path.is_dir()})):
        raise CorpusError(f"{folder} is not a folder with .bin and .idx files. To name prefixes, give --datasets.")
    return [folder / name for name in names]


def read_inputs(prefixes: Sequence[Path], output: Path) -> list[Index]:
    inputs = [read_index(prefix.absolute()) for prefix in prefixes]
    for index in inputs:
        check_index(index)
        if index.dtype != inputs[0].dtype:
            raise CorpusError(
                f"{inputs[0].prefix} holds {inputs[0].dtype} and {index.prefix} holds {index.dtype}. "
                "Only pairs of one dtype can be merged; they were probably made with different tokenizers."
            )
        if (index.modes is None) != (inputs[0].modes is None) and index.sizes.count and inputs[0].sizes.count:
            raise CorpusError(f"Only one of {inputs[0].prefix} and {index.prefix} is multimodal. Merge like with like.")
        if (mask := mask_path(index.prefix)).exists() and mask.stat().st_size != index.tokens.count:
            raise CorpusError(f"{mask} does not have a byte for each token. Copy it again, or remove it.")
        if bin_path(output).exists() and bin_path(output).samefile(index.tokens.path):
            raise CorpusError(f"{output} is also an input. Choose another --output-prefix.")
    return inputs


def join_pairs(pool: Pool, inputs: Sequence[Index], prefix: Path) -> None:
    ranges = [
        (index.tokens.path, start, min(RANGE_BYTES, size - start))
        for index in inputs
        for size in [index.tokens.count * index.width]
        for start in range(0, size, RANGE_BYTES)
    ]
    sizes = [size for _, _, size in ranges]
    pool.progress.expect("merge", sum(sizes))
    hashes = [hash for hash, _ in write_sections(pool, bin_path(prefix), _copy, ranges, sizes)]
    write_index(
        idx_path(prefix),
        inputs[0].dtype,
        sum(index.sizes.count for index in inputs),
        itertools.chain.from_iterable(index.sizes.parts() for index in inputs),
        _boundaries(inputs),
        itertools.chain.from_iterable(index.modes.parts() for index in inputs if index.modes),
    )
    sync(idx_path(prefix))
    if not pool.is_local:
        pool.run(read_back, [(bin_path(prefix), sizes, hashes)])


def join_masks(inputs: Sequence[Index], prefix: Path) -> None:
    """As in a mixture, a pair without a mask counts in full."""
    with mask_path(prefix).open("wb") as file:
        for index in inputs:
            path, count = mask_path(index.prefix), index.tokens.count
            ones = (np.ones(min(STEP, count - start), np.uint8) for start in range(0, count, STEP))
            for part in Column(path, 0, "uint8", count).parts() if path.exists() else ones:
                file.write(part.data)
    sync(mask_path(prefix))


def _boundaries(inputs: Sequence[Index]) -> Iterator[Integers]:
    yield np.zeros(1, np.int64)
    earlier = 0
    for index in inputs:
        for number, part in enumerate(index.boundaries.parts()):
            yield part[number == 0 :] + earlier
        earlier += index.sizes.count


def _copy(pool: Pool, writer: BulkWriter, path: Path, start: int, size: int) -> None:
    # Through the page cache: the inputs have often just been written.
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        while size:
            pool.check()
            if not (count := writer.write_from(file, min(size, BLOCK_BYTES))):
                raise changed(str(path))
            size -= count
