"""Tokenizes one file into a store result."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from corpus_assets.arrays import Array, bytes_and_offsets, from_numpy
from corpus_assets.bulk_io import BulkWriter
from corpus_assets.disk import sync
from corpus_assets.hashing import hash_bytes, hash_file
from corpus_assets.readers.batches import Batch, Tally
from corpus_assets.shards.batching import Reading, encode_batch, map_batches, read_in_parts
from corpus_assets.shards.encoding import Encoding
from corpus_assets.shards.shard import TABLE, TOKENS, ShardFacts, part_name
from corpus_assets.shards.tables import SCHEMA, TOKENS_HASH
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.stage import Draft
from corpus_assets.tokenization.encoder import shared_encoders
from corpus_assets.workers.pool import Pool

# Enough for a message.
MOST_FIELDS = 50


class _Block(NamedTuple):
    table: pa.RecordBatch
    tokens: Array
    tokens_hash: str
    text_bytes: int
    diverted: int


class _Written(NamedTuple):
    documents: int
    tokens: int
    text_bytes: int
    diverted: int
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
    facts: ShardFacts = {
        "rows": tally.rows,
        "documents": sum(part.documents for part in parts),
        "tokens": sum(part.tokens for part in parts),
        "text_bytes": sum(part.text_bytes for part in parts),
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
        "diverted": sum(part.diverted for part in parts),
    }
    if encoding.reading.is_shaped:
        facts["lacking"] = tally.lacking(encoding.reading)
    return facts


def _tokenize_part(pool: Pool, reading: Reading, encoding: Encoding, folder: Path) -> tuple[Tally, _Written]:
    [encoder] = shared_encoders([encoding.tokenizer], uses_own_threads=pool.uses_engine_threads)

    def encode(batch: Batch) -> _Block:
        encoded = encode_batch(encoder, batch, reading.file)
        data, offsets = bytes_and_offsets(batch.texts)
        lengths, text_bytes = encoded.lengths.astype(np.int32), np.diff(offsets).astype(np.int32)
        columns = [from_numpy(numbers) for numbers in (lengths, text_bytes, batch.rows)]
        columns += [batch.ids, batch.labels, _hashes(data, offsets)]
        table = pa.RecordBatch.from_arrays(columns, schema=SCHEMA)
        documents = encoded.with_markers(encoding.markers, encoding.dtype)
        if not encoding.keep_empty and not lengths.all():
            batch.tally.dropped["empty"] += int(np.sum(text_bytes == 0))
            batch.tally.dropped["no_tokens"] += int(np.sum((lengths == 0) & (text_bytes > 0)))
            kept = from_numpy(lengths > 0)
            table, documents, text_bytes = table.filter(kept), documents.filter(kept), text_bytes[lengths > 0]
        tokens = bytes_and_offsets(documents)[0]
        return _Block(table, tokens, hash_bytes(tokens.data), int(text_bytes.sum(dtype=np.int64)), encoded.diverted)

    tally = Tally()
    tokens_path, table_path = (folder / part_name(name, reading.number) for name in (TOKENS, TABLE))
    documents = text_bytes = diverted = 0
    with (
        BulkWriter(tokens_path) as tokens,
        pa.ipc.new_file(str(table_path), SCHEMA) as table,
    ):
        for block in map_batches(pool, reading, encode, tally):
            tokens.write(block.tokens)
            # Each block has its own hash, so a merge that takes part of a shard need not read the rest.
            table.write_batch(block.table, custom_metadata={TOKENS_HASH: block.tokens_hash})
            documents += len(block.table)
            text_bytes += block.text_bytes
            diverted += block.diverted
    sync(table_path)
    hashes = {tokens_path.name: tokens.hash, table_path.name: hash_file(table_path)}
    count = tokens.position // encoding.width
    return tally, _Written(documents, count, text_bytes, diverted, hashes, encoder.engine, encoder.why_not_fast)


def _hashes(data: Array, offsets: Array) -> pa.FixedSizeBinaryArray:
    view, digest = data.data, xxhash.xxh3_128_digest
    joined = b"".join([digest(view[start:stop]) for start, stop in itertools.pairwise(offsets.tolist())])
    return pa.Array.from_buffers(pa.binary(16), len(offsets) - 1, [None, pa.py_buffer(joined)])
