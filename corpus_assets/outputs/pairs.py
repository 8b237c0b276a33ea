"""Writes a pair, looking at every token on the way."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xxhash

from corpus_assets.arrays import Array, bytes_and_offsets, to_numpy
from corpus_assets.bulk_io import BulkWriter
from corpus_assets.checks.checks import PairFacts
from corpus_assets.checks.inspection import Inspection
from corpus_assets.disk import link
from corpus_assets.formats.manifest import PAIR
from corpus_assets.formats.megatron import bin_path, idx_path, mask_path, read_index, write_index
from corpus_assets.hashing import labelled
from corpus_assets.outputs.sections import read_back, write_sections
from corpus_assets.shards.encoding import Encoding
from corpus_assets.shards.shard import TOKENS
from corpus_assets.shards.spans import mask_of
from corpus_assets.splits.documents import Documents, InOrder
from corpus_assets.splits.sections import Section, with_firsts
from corpus_assets.store.stage import Draft
from corpus_assets.workers.pool import Pool


def write_pair(pool: Pool, pair: Documents, sections: Sequence[Section], encoding: Encoding, draft: Draft) -> PairFacts:
    prefix = draft.folder / PAIR
    path = bin_path(prefix)
    pool.apart(_write_index, pair, encoding.dtype, idx_path(prefix))
    calls = [(section, encoding, first) for section, first in with_firsts(sections)]
    whole, piece = Inspection(encoding.markers, encoding.tokenizer.eod_id), pair.pieces[0]
    is_whole = piece.mask is None and piece.cut is None and piece.shard.parts == 1
    if isinstance(pair, InOrder) and len(pair.pieces) == 1 and is_whole:
        # One whole shard's tokens are a .bin as they stand, so they are looked at but not copied.
        for inspection, _ in pool.in_order(_pass_through, ((None, *call, False) for call in calls)):
            whole.add(inspection)
        link(piece.shard.result.folder / TOKENS, path)
        hash = piece.shard.result.files[TOKENS][1]
        pool.progress.reach("merge", str(path), pair.tokens * encoding.width)
    else:
        hash = _write(pool, path, calls, [section.tokens * encoding.width for section in sections], whole)
    # Raises unless the index and the tokens, which were written apart, end at the same place.
    read_index(prefix)
    draft.hashes[path.name] = hash
    return {
        "documents": pair.documents,
        "tokens": pair.tokens,
        "truncated": whole.truncated,
        "scan": whole.findings(hash),
    }


def _write_index(pool: Pool, pair: Documents, dtype: str, path: Path) -> None:
    write_index(path, dtype, pair.documents, pair.size_runs())


def write_mask(pool: Pool, sections: Sequence[Section], folder: Path) -> int:
    """Returns how many tokens are trained on."""
    calls, sizes = [(section,) for section in sections], [section.tokens for section in sections]
    return sum(trained for _, trained in write_sections(pool, mask_path(folder / PAIR), _write_mask, calls, sizes))


def _write_mask(pool: Pool, writer: BulkWriter, section: Section) -> int:
    trained = 0
    for batch in section.batches(["spans"]):
        pool.check()
        writer.write(mask := mask_of(batch["spans"], to_numpy(batch["size"])))
        trained += int(np.count_nonzero(mask))
    return trained


def _write(
    pool: Pool, path: Path, calls: list[tuple[Section, Encoding, int]], sizes: list[int], whole: Inspection
) -> str:
    """The file's hash takes all its bytes in order. Jobs on this machine hand them over, which spares reading them."""
    hasher, hashes = xxhash.xxh3_128(), []
    jobs = [(*call, pool.is_local) for call in calls]
    for hash, (inspection, blocks) in write_sections(pool, path, _pass_through, jobs, sizes):
        whole.add(inspection)
        hashes.append(hash)
        while blocks:
            hasher.update(blocks.pop(0).data)
    return labelled(hasher) if pool.is_local else pool.run(read_back, [(path, sizes, hashes)])[0]


def _pass_through(
    pool: Pool, writer: BulkWriter | None, section: Section, encoding: Encoding, first: int, hands_over: bool
) -> tuple[Inspection, list[Array]]:
    inspection, blocks = Inspection(encoding.markers, encoding.tokenizer.eod_id), []
    for batch in section.batches(["tokens"]):
        pool.check()
        data, offsets = bytes_and_offsets(batch["tokens"])
        inspection.look_at(first, offsets // encoding.width, data.view(encoding.dtype), to_numpy(batch["truncated"]))
        first += len(batch)
        if writer:
            writer.write(data)
        if hands_over:
            blocks.append(data)
    return inspection, blocks
