"""The documents whose decoded text holds a string. The sieve names candidates, and decoding decides."""

import bisect
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa

from corpus_assets.errors import CorpusError
from corpus_assets.formats.megatron import Index, read_index
from corpus_assets.samples.inspection.documents import Document, read_documents, reading
from corpus_assets.samples.inspection.sieve import Sieve, sieve_for
from corpus_assets.samples.pairs import Build, decode
from corpus_assets.tokenization.reference import load_reference
from corpus_assets.workers.progress import Progress

BLOCK_TOKENS = 1 << 20
# More would only wait for the GIL.
_MOST_THREADS = 8
# The splits and builds of one search mostly share a tokenizer.
_sieve_for = lru_cache(maxsize=4)(sieve_for)


def grep(build: Build, split: str, text: str, *, progress: Progress | None = None) -> Iterator[Document]:
    """In the split's order. Markers are no part of a document's text."""
    check_text(text)
    documents = read_documents(build, split, _candidates(build, split, text, progress or Progress()))
    return (document for document in documents if text in document.text)


def check_text(text: str) -> None:
    if not text:
        raise CorpusError("The text to look for is empty, and every document would match.")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise CorpusError("The text to look for is not valid UTF-8. Check the encoding of your terminal or script.")


def as_decoded(build: Build, text: str) -> str:
    """What the tokenizer leaves of a text. Some fold case or spaces, or have no token for a character."""
    with reading(build):
        return decode(build.tokenizer, load_reference(build.tokenizer).encode([text])[0])


def _candidates(build: Build, split: str, text: str, progress: Progress) -> Iterator[int]:
    sieve, first, last = _sieve_for(build.tokenizer, text), 0, -1
    pairs = build.pairs(split)
    progress.expect("search", sum(pair.tokens.nbytes for pair in pairs))
    for pair in pairs:
        pair.check()
        for stop, numbers in _blocks(read_index(pair.prefix), sieve):
            for number in numbers:
                # A document may lie in several blocks.
                if first + number > last:
                    yield (last := first + number)
            progress.reach("search", str(pair.prefix), pair.tokens[:stop].nbytes)
        first += len(pair)


def _blocks(index: Index, sieve: Sieve | None) -> Iterator[tuple[int, list[int]]]:
    """Where each block of tokens stops, and its candidates."""
    starts, threads = iter(range(0, index.tokens.count, BLOCK_TOKENS)), min(pa.cpu_count(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        # A few at a time, so that the threads do not run far ahead of a slow reader.
        while some := [*itertools.islice(starts, 16 * threads)]:
            for start, numbers in zip(some, pool.map(partial(_in_block, index, sieve), some), strict=True):
                yield start + BLOCK_TOKENS, numbers


def _in_block(index: Index, sieve: Sieve | None, start: int) -> list[int]:
    # Blocks overlap, so that each row of links is whole in one. In a build, a sequence is a document.
    stop = start + BLOCK_TOKENS + (sieve.links + 1 if sieve else 0)
    places = sieve.places(index.tokens.read(start, stop)) if sieve else None
    if places is not None and not len(places):
        return []
    offsets = index.offsets.mapped()
    first, after = (bisect.bisect_right(offsets, token * index.width) for token in (start, stop - 1))
    if places is None:
        return [*range(first - 1, after)]
    within = np.searchsorted(offsets[first:after], (start + places) * index.width, "right")
    return [*map(int, np.unique(first - 1 + within))]
