"""Writes a split's pairs and its table of origins."""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import bytes_and_offsets, strings, to_numpy
from corpus_assets.bulk_io import BulkWriter
from corpus_assets.checks.inspection import Scan
from corpus_assets.formats.dtypes import ITEM_SIZES
from corpus_assets.formats.manifest import ORIGINS, PAIR
from corpus_assets.formats.megatron import bin_path, idx_path, read_index, write_index
from corpus_assets.formats.origins import write_provenance
from corpus_assets.outputs.sections import write_sections
from corpus_assets.outputs.streamed import StreamedBin, link_shard
from corpus_assets.pipeline.head_start import HeadStart
from corpus_assets.shards.encoding import Recipe
from corpus_assets.splits.documents import Documents, InOrder, Reordered, Section
from corpus_assets.splits.selection import Selection
from corpus_assets.store.store import Draft, Facts, Result
from corpus_assets.workers.pool import Pool

# Enough to keep one writer busy. Each is a memory-load of tokens.
_BUCKETS_AHEAD = 3


def merge_pairs(pool: Pool, selection: Selection, recipe: Recipe, start: HeadStart | None) -> list[Result]:
    store, documents, keys = selection.store, selection.load(), [*selection.pair_keys.values()]
    pairs: Sequence[Documents] = documents.pairs(selection.rules.max_file_tokens)
    missing = [pair for pair, key in zip(pairs, keys, strict=True) if not store.get("pairs", key)]
    pool.progress.expect("merge", sum(pair.tokens for pair in missing) * ITEM_SIZES[recipe.dtype])

    def ensure(key: str, pair: Documents, buckets: Sequence[Section]) -> Result:
        return store.ensure(
            "pairs", key, lambda draft: _write_pair(pool, pair, buckets, recipe, start, draft), pool.check
        )

    with ExitStack() as stack:
        buckets: Sequence[Sequence[Section]] = [()] * len(pairs)
        if isinstance(documents, Reordered):
            buckets = stack.enter_context(documents.spilled(["tokens"], [pair.documents for pair in pairs], pool))
        return pool.side_by_side([partial(ensure, *each) for each in zip(keys, pairs, buckets, strict=True)])


def _write_pair(
    pool: Pool, pair: Documents, buckets: Sequence[Section], recipe: Recipe, start: HeadStart | None, draft: Draft
) -> Facts:
    prefix = draft.folder / PAIR
    if isinstance(pair, Reordered):
        write_index(idx_path(prefix), recipe.dtype, pair.documents, np.array_split(pair.final_sizes, len(buckets)))
        write = _stream_buckets if pool.is_local else _write_by_sections
        scan, truncated = write(pool, buckets, recipe, prefix)
    else:
        pool.run(_write_index, [(pair, recipe.dtype, idx_path(prefix))])
        scan, truncated = _write_in_order(pool, pair, recipe, start, prefix)
    # Raises unless the index and the tokens, which were written apart, end at the same place.
    read_index(prefix)
    draft.hashes[bin_path(prefix).name] = scan.hash
    return {"documents": pair.documents, "tokens": pair.tokens, "truncated": truncated, "scan": asdict(scan)}


def _write_in_order(
    pool: Pool, pair: InOrder, recipe: Recipe, start: HeadStart | None, prefix: Path
) -> tuple[Scan, list[int]]:
    path, first = bin_path(prefix), pair.pieces[0]
    if len(pair.pieces) == 1 and first.mask is None and first.cut is None:
        [scan] = pool.run(link_shard, [(first, recipe, path)])
        pool.progress.reach("merge", str(path), pair.tokens * ITEM_SIZES[recipe.dtype])
        return scan, []
    if not pool.is_local:
        return _write_by_sections(pool, pair.sections(), recipe, prefix)
    with pool.write_turns:
        stream = (start and start.hand_over()) or StreamedBin(pool, recipe, path)
        with stream.writer:
            stream.append(pair.pieces[stream.pieces :])
    stream.path.rename(path)
    return stream.outcome


def _stream_buckets(pool: Pool, buckets: Sequence[Section], recipe: Recipe, prefix: Path) -> tuple[Scan, list[int]]:
    with pool.write_turns:
        stream = StreamedBin(pool, recipe, bin_path(prefix))
        with stream.writer:
            stream.write(pool.map(lambda bucket: next(bucket.batches(["tokens"])), buckets, _BUCKETS_AHEAD))
    return stream.outcome


def _write_by_sections(pool: Pool, sections: Sequence[Section], recipe: Recipe, prefix: Path) -> tuple[Scan, list[int]]:
    """For a cluster."""
    sizes = [section.tokens * ITEM_SIZES[recipe.dtype] for section in sections]
    written = write_sections(pool, bin_path(prefix), _write_tokens, sections, sizes)
    firsts = itertools.accumulate((section.documents for section in sections), initial=0)
    truncated = [first + number for first, cut in zip(firsts, written.results, strict=False) for number in cut]
    return written.read_back(pool, prefix, recipe.markers, recipe.tokenizer.eod_id, truncated), truncated


def _write_tokens(pool: Pool, section: Section, writer: BulkWriter) -> list[int]:
    """Returns which of the section's documents are cut."""
    truncated, first = [], 0
    for batch in section.batches(["tokens"]):
        pool.check()
        writer.write(bytes_and_offsets(batch["tokens"])[0])
        truncated += (first + np.flatnonzero(to_numpy(batch["truncated"]))).tolist()
        first += len(batch)
    return truncated


def _write_index(pool: Pool, pair: InOrder, dtype: str, path: Path) -> None:
    write_index(path, dtype, pair.documents, (to_numpy(batch["size"]) for batch in pair.batches(())))


def write_origins(pool: Pool, selection: Selection, draft: Draft) -> Facts:
    corpora = strings([shard.corpus for shard in selection.shards])
    files = strings([shard.file.name for shard in selection.shards])

    def named(batch: pa.RecordBatch) -> pa.RecordBatch:
        pool.check()
        batch = batch.append_column("corpus", corpora.take(batch["shard"]))
        return batch.append_column("file", files.take(batch["shard"]))

    write_provenance(draft.folder / ORIGINS, map(named, selection.load().batches(["shard", "row", "id", "source"])))
    return {}
