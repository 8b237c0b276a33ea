"""A 64-bit key for each document of a split, equal for documents that count as the same."""

import itertools
from collections.abc import Iterator

import numpy as np
import xxhash

from corpus_assets.arrays import Array, offsets_of, spans, to_numpy
from corpus_assets.formats.megatron import Column, mask_path, read_index
from corpus_assets.samples.inspection.documents import marker_counts, origin_batches
from corpus_assets.samples.pairs import Build, decode

BLOCK_TOKENS = 1 << 22


def token_keys(build: Build, split: str, *, with_mask: bool) -> Iterator[Array]:
    for tokens, mask, starts, stops in _blocks(build, split, with_mask):
        keys = _hashes(tokens, starts, stops)
        yield keys if mask is None else keys + _hashes(mask, starts, stops)


def text_keys(build: Build, split: str) -> Iterator[Array]:
    for tokens, _, starts, stops in _blocks(build, split, with_mask=False):
        texts = (decode(build.tokenizer, tokens[start:stop]) for start, stop in zip(starts, stops, strict=True))
        yield np.fromiter((xxhash.xxh3_64_intdigest(text.encode()) for text in texts), np.uint64)


def origin_keys(build: Build, split: str) -> Iterator[Array]:
    """Of the file's content and the row, so that a file may be renamed."""
    files = {(s["corpus"], s["file"]): xxhash.xxh3_64_intdigest(s["hash"].encode()) for s in build.manifest["sources"]}
    for batch in origin_batches(build, split, ["corpus", "file", "row"]):
        corpora, names = (batch[column].dictionary.to_pylist() for column in ("corpus", "file"))
        table = np.array([[files.get((corpus, file), 0) for file in names] for corpus in corpora], np.uint64)
        of_file = table[to_numpy(batch["corpus"].indices), to_numpy(batch["file"].indices)]
        yield of_file + to_numpy(batch["row"]).view(np.uint64)


def _blocks(build: Build, split: str, with_mask: bool) -> Iterator[tuple[Array, Array | None, Array, Array]]:
    """Some documents' tokens, their mask, and where each starts and stops without its markers."""
    kinds, each = {*marker_counts(build).values()}, _markers_of_each(build, split)
    for pair, entry in zip(build.pairs(split), build.manifest["splits"][split]["pairs"], strict=True):
        pair.check()
        index, document, token = read_index(pair.prefix), 0, 0
        masks = Column(mask_path(pair.prefix), 0, "uint8", index.tokens.count)
        for sizes in (part[start:stop] for part in index.sizes.parts() for start, stop in spans(part, BLOCK_TOKENS)):
            offsets = offsets_of(sizes)
            is_cut = np.isin(document + np.arange(len(sizes)), entry["truncated"])
            before, after = np.array([*kinds] if len(kinds) == 1 else [*itertools.islice(each, len(sizes))]).T
            starts, stops = offsets[:-1] + before, offsets[1:] - np.where(is_cut, 0, after)
            tokens, mask = index.tokens.read(token, token + int(offsets[-1])), None
            if with_mask:
                mask = np.ones(len(tokens), np.uint8) if pair.mask is None else masks.read(token, token + len(tokens))
            yield tokens, mask, starts, np.maximum(starts, stops)
            document, token = document + len(sizes), token + len(tokens)


def _markers_of_each(build: Build, split: str) -> Iterator[tuple[int, int]]:
    markers = marker_counts(build)
    for batch in origin_batches(build, split, ["corpus"]):
        counts = [markers[corpus] for corpus in batch["corpus"].dictionary.to_pylist()]
        yield from (counts[code] for code in to_numpy(batch["corpus"].indices).tolist())


def _hashes(block: Array, starts: Array, stops: Array) -> Array:
    data, hash_of = block.data, xxhash.xxh3_64_intdigest
    hashes = (hash_of(data[start:stop]) for start, stop in zip(starts.data, stops.data, strict=True))
    return np.fromiter(hashes, np.uint64, len(starts))
