"""The order that Megatron-LM's `--partitions N` gives: it deals the rows out to N files, and joins their pairs."""

import os
from pathlib import Path

import numpy as np

from corpus_assets.arrays import to_numpy
from corpus_assets.disk import sync
from corpus_assets.formats.megatron import STEP, bin_path, idx_path, read_index, write_index
from corpus_assets.splits.scratch import open_scratch
from corpus_assets.splits.selection import Selection
from corpus_assets.workers.pool import Pool


def in_partition_order(pool: Pool, source: Path, selection: Selection, partitions: int, target: Path) -> None:
    """`source` is the selection's pair. Rows that were dropped are dealt out too."""
    rows_before = np.cumsum([0, *(shard.result.facts["rows"] for shard in selection.shards)])
    columns = ["shard", "row"]
    with open_scratch(pool, selection.store) as scratch:
        dealt = [
            (rows_before[to_numpy(batch["shard"])] + to_numpy(batch["row"])) % partitions
            for section in selection.load().sections(scratch, columns)
            for batch in section.batches(columns)
        ]
    order = np.argsort(np.concatenate(dealt or [[]]), kind="stable")
    parts = np.split(order, range(STEP, len(order), STEP))
    index = read_index(source)
    sizes, offsets = index.sizes.mapped(), index.offsets.mapped()
    with bin_path(source).open("rb") as tokens, bin_path(target).open("wb") as file:
        for part in parts:
            for size, offset in zip(sizes[part].tolist(), offsets[part].tolist(), strict=True):
                file.write(os.pread(tokens.fileno(), size * index.width, offset))
    write_index(idx_path(target), index.dtype, len(order), (sizes[part] for part in parts))
    # This would notice a short read.
    read_index(target)
    sync(bin_path(target))
    sync(idx_path(target))
