"""Tokenizes one file into a store result."""

import itertools
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from corpus_assets.arrays import Array, bytes_and_offsets, from_numpy
from corpus_assets.bulk_io import BulkWriter
from corpus_assets.disk import sync
from corpus_assets.errors import CorpusError, Key
from corpus_assets.hashing import hash_bytes, hash_file
from corpus_assets.readers.batches import Batch, Tally
from corpus_assets.shards.batching import Reading, encode_batch, map_batches, naming_row, read_in_parts
from corpus_assets.shards.encoding import Encoding
from corpus_assets.shards.masks import encode_parsing
from corpus_assets.shards.shard import TABLE, TOKENS, ShardFacts, part_name
from corpus_assets.shards.spans import SPANS, trained_counts
from corpus_assets.shards.specials import specials_of
from corpus_assets.shards.tables import SCHEMA, TOKENS_HASH
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.stage import Draft
from corpus_assets.tokenization.encoder import Encoded, Encoder, shared_encoders
from corpus_assets.workers.pool import Pool

# Enough for a message.
MOST_FIELDS = 50


class _Block(NamedTuple):
    table: pa.RecordBatch
    tokens: Array
    tokens_hash: str
    counts: dict[str, int]


class _Written(NamedTuple):
    counts: Counter[str]
    hashes: dict[str, str]
    engine: str
    why_not_fast: str | None


def tokenize_file(pool: Pool, encoding: Encoding, file: SourceFile, path: Path, draft: Draft) -> ShardFacts:
    with pool.file_turn():
        draft.restart_clock()
        tally, parts = read_in_parts(
            pool, Reading(path, file, encoding.reading), _tokenize_part, encoding, draft.folder
        )
    draft.hashes |= {name: hash for part in parts for name, hash in part.hashes.items()}
    counts = sum((part.counts for part in parts), Counter[str]())
    facts: ShardFacts = {
        "rows": tally.rows,
        "documents": counts["documents"],
        "tokens": counts["tokens"],
        "text_bytes": counts["text_bytes"],
        "dropped": dict(sorted(tally.dropped.items())),
        "surrogates_replaced": tally.surrogates_replaced,
        "bad_records": tally.bad_records,
        "largest_bytes": tally.largest_bytes,
        "ids": tally.ids,
        "labels": tally.labels,
        "fields": tally.fields[:MOST_FIELDS],
        "from_map": tally.from_map,
        "engine": parts[0].engine,
        "why_not_fast": parts[0].why_not_fast,
        "diverted": counts["diverted"],
        "spelling_specials": counts["spelling_specials"],
    }
    if encoding.reading.chat:
        facts["trained_tokens"] = counts["trained_tokens"]
        facts["unended"] = 0 if encoding.markers.after else counts["unended"]
    if encoding.reading.is_shaped:
        facts["lacking"] = tally.lacking(encoding.reading)
    return facts


def _tokenize_part(pool: Pool, reading: Reading, encoding: Encoding, folder: Path) -> tuple[Tally, _Written]:
    [encoder] = shared_encoders([encoding.tokenizer], uses_own_threads=pool.uses_engine_threads)
    tally, counts = Tally(), Counter[str]()
    tokens_path, table_path = (folder / part_name(name, reading.number) for name in (TOKENS, TABLE))
    with (
        BulkWriter(tokens_path) as tokens,
        pa.ipc.new_file(str(table_path), SCHEMA.append(SPANS) if encoding.reading.chat else SCHEMA) as table,
    ):
        for block in map_batches(pool, reading, partial(encode_block, encoder, encoding, reading.file), tally):
            tokens.write(block.tokens)
            # Each block has its own hash, so a merge that takes part of a shard need not read the rest.
            table.write_batch(block.table, custom_metadata={TOKENS_HASH: block.tokens_hash})
            counts.update(block.counts)
    sync(table_path)
    hashes = {tokens_path.name: tokens.hash, table_path.name: hash_file(table_path)}
    return tally, _Written(counts, hashes, encoder.engine, encoder.why_not_fast)


def encode_block(encoder: Encoder, encoding: Encoding, file: SourceFile, batch: Batch) -> _Block:
    specials, spans = specials_of(encoding.tokenizer), None
    if batch.markup or encoding.parses_specials:
        with naming_row(batch, file):
            encoded, spans = encode_parsing(encoder, specials, batch, encoding.markers)
            _refuse_doubled_start(encoded, encoding)
    else:
        encoded = encode_batch(encoder, batch, file)
    data, offsets = bytes_and_offsets(batch.texts)
    lengths, text_bytes = encoded.lengths.astype(np.int32), np.diff(offsets).astype(np.int32)
    columns = [from_numpy(numbers) for numbers in (lengths, text_bytes, batch.rows)]
    table = pa.RecordBatch.from_arrays([*columns, batch.ids, batch.labels, _hashes(data, offsets)], schema=SCHEMA)
    documents, counts = encoded.with_markers(encoding.markers, encoding.dtype), {"diverted": encoded.diverted}
    if batch.markup:
        trained = trained_counts(spans, lengths + encoding.markers.count)
        table, dropped = table.append_column(SPANS, spans), {"nothing_to_train": trained == 0}
        counts |= batch.markup.counts | {"trained_tokens": int(trained.sum())}
    else:
        is_empty = (lengths == 0) & (not encoding.keep_empty)
        dropped = {"empty": is_empty & (text_bytes == 0), "no_tokens": is_empty & (text_bytes > 0)}
        counts["spelling_specials"] = int(specials.spelled_in(batch.texts).sum())
    if not (kept := ~np.logical_or.reduce([*dropped.values()])).all():
        batch.tally.dropped.update({reason: int(found.sum()) for reason, found in dropped.items()})
        table, documents, text_bytes = (
            table.filter(from_numpy(kept)),
            documents.filter(from_numpy(kept)),
            text_bytes[kept],
        )
    tokens = bytes_and_offsets(documents)[0]
    counts |= {"documents": len(table), "tokens": len(tokens) // encoding.width, "text_bytes": int(text_bytes.sum())}
    return _Block(table, tokens, hash_bytes(tokens.data), counts)


def _refuse_doubled_start(encoded: Encoded, encoding: Encoding) -> None:
    bos_id = encoding.tokenizer.bos_id
    if bos_id in encoding.markers.before and (encoded.ids[encoded.offsets[:-1][encoded.lengths > 0]] == bos_id).any():
        writer = "chat template writes" if encoding.reading.chat else "text spells"
        raise CorpusError(
            f"the {writer} the BOS token, and the config adds it again. Remove ",
            *(Key("bos"), ", ", Key("add_special_tokens"), " or ", Key("eod", "before"), "."),
        )


def _hashes(data: Array, offsets: Array) -> pa.FixedSizeBinaryArray:
    view, digest = data.data, xxhash.xxh3_128_digest
    joined = b"".join([digest(view[start:stop]) for start, stop in itertools.pairwise(offsets.tolist())])
    return pa.Array.from_buffers(pa.binary(16), len(offsets) - 1, [None, pa.py_buffer(joined)])
