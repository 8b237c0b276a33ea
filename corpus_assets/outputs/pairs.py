"""Writes a pair, looking at every token on the way."""

import itertools
from collections.abc import Sequence

from corpus_assets.arrays import bytes_and_offsets, to_numpy
from corpus_assets.bulk_io import BulkWriter, read_ahead
from corpus_assets.checks.checks import PairFacts
from corpus_assets.checks.inspection import Inspection
from corpus_assets.disk import link
from corpus_assets.formats.manifest import PAIR
from corpus_assets.formats.megatron import bin_path, idx_path, read_index, write_index
from corpus_assets.outputs.sections import hash_read_back, write_sections
from corpus_assets.shards.encoding import Encoding
from corpus_assets.shards.shard import TOKENS
from corpus_assets.splits.documents import Documents, InOrder, Section
from corpus_assets.store.stage import Draft
from corpus_assets.workers.pool import Pool


def write_pair(pool: Pool, pair: Documents, sections: Sequence[Section], encoding: Encoding, draft: Draft) -> PairFacts:
    prefix = draft.folder / PAIR
    path = bin_path(prefix)
    write_index(idx_path(prefix), encoding.dtype, pair.documents, pair.size_runs())
    first = pair.pieces[0]
    if isinstance(pair, InOrder) and len(pair.pieces) == 1 and first.mask is None and first.cut is None:
        # One whole shard's tokens are a .bin as they stand, so they are looked at but not copied.
        inspections = pool.run(_pass_through, [(None, pair, encoding, 0)])
        link(first.shard.result.folder / TOKENS, path)
        draft.hashes[path.name] = first.shard.result.files[TOKENS][1]
        pool.progress.reach("merge", str(path), pair.tokens * encoding.width)
    else:
        firsts = itertools.accumulate((section.documents for section in sections), initial=0)
        calls = [(section, encoding, number) for section, number in zip(sections, firsts, strict=False)]
        sizes = [section.tokens * encoding.width for section in sections]
        hashes, inspections = write_sections(pool, path, _pass_through, calls, sizes)
        draft.hashes[path.name] = hash_read_back(pool, path, sizes, hashes)
    # Raises unless the index and the tokens, which were written apart, end at the same place.
    read_index(prefix)
    whole = inspections[0]
    for later in inspections[1:]:
        whole.add(later)
    scan = whole.findings(draft.hashes[path.name])
    return {"documents": pair.documents, "tokens": pair.tokens, "truncated": whole.truncated, "scan": scan}


def _pass_through(
    pool: Pool, writer: BulkWriter | None, section: Section, encoding: Encoding, first: int
) -> Inspection:
    inspection = Inspection(encoding.markers, encoding.tokenizer.eod_id)
    for batch in read_ahead(section.batches(["tokens"])):
        pool.check()
        data, offsets = bytes_and_offsets(batch["tokens"])
        inspection.look_at(first, offsets // encoding.width, data.view(encoding.dtype), to_numpy(batch["truncated"]))
        first += len(batch)
        if writer:
            writer.write(data)
    return inspection
