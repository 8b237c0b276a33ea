"""A few documents of each large source, read from the build itself. The same build always gives the same."""

import bisect
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpus_assets.arrays import strings, to_numpy
from corpus_assets.display import counted, shortened
from corpus_assets.formats.manifest import TOKENIZER_FOLDER, Manifest, Split, origins_name, shows_text
from corpus_assets.formats.megatron import mask_path, read_index
from corpus_assets.formats.origins import Origins
from corpus_assets.hashing import key_of
from corpus_assets.reports.labels import LATER_LABELS, UNLABELLED
from corpus_assets.reports.masked_text import Decode, Run, decode_runs
from corpus_assets.reports.tables import cell
from corpus_assets.tokenization.reference import load_reference
from corpus_assets.tokenization.tokenizer import Tokenizer

PER_SOURCE = 3
# Besides the largest, a source is large with this share of its split's tokens.
LARGE_SHARE = 0.02
MOST_SOURCES = 8
# Of a document; and of each run of a conversation, which keeps both its ends.
CHARACTERS = 400
MOST_RUNS = 6
MOST_CHAT_TOKENS = 32_768


class Example(NamedTuple):
    origin: list[str]
    runs: list[Run]
    is_cut: bool


class _Source(NamedTuple):
    column: str
    """Of the origins."""
    name: str
    documents: int


def examples_of(manifest: Manifest, split: str, folder: Path) -> dict[str, list[Example]]:
    """By source, or none if the config says so."""
    if not shows_text(manifest):
        return {}
    facts, path = manifest["splits"][split], folder / origins_name(split)
    decode, origins = load_reference(Tokenizer.open(folder / TOKENIZER_FOLDER)).decode, Origins(path)
    found: dict[str, list[Example]] = {}
    shown: set[int] = set()
    for source in _large_sources(manifest, facts):
        title = f"{source.column.title()}: {cell(source.name)}"
        documents = sorted({*itertools.islice(_drawn(path, origins.starts, source), PER_SOURCE)} - shown)
        shown.update(documents)
        for document, origin in zip(documents, origins.read(documents), strict=True):
            is_chat = origin["corpus"] in manifest.get("chats", {})
            runs, is_cut = _excerpt(decode, facts, folder, document, is_chat)
            found.setdefault(title, []).append(Example(_described(document, origin), runs, is_cut))
    return found


def _large_sources(manifest: Manifest, facts: Split) -> list[_Source]:
    """The largest labels, and the corpora of a mixture, whose documents may have none."""
    mixed = {}
    for part in facts.get("mixture", ()):
        if (corpus := part["from"].partition("/")[0]) in {source["corpus"] for source in manifest["sources"]}:
            mixed[part["tokens"], corpus] = _Source("corpus", corpus, part["documents"])
    labelled = {
        (amounts["tokens"], label): _Source("source", label, amounts["documents"])
        for label, amounts in facts["by_source"].items()
        if label != LATER_LABELS and not (mixed and label == UNLABELLED)
    }
    large: dict[tuple[str, str], _Source] = {}
    for sources in (mixed, labelled):
        for rank, ((tokens, _), source) in enumerate(sorted(sources.items(), reverse=True)[:MOST_SOURCES]):
            is_chat = sources is mixed and source.name in manifest.get("chats", {})
            if tokens >= LARGE_SHARE * facts["tokens"] or is_chat or not rank:
                large.setdefault(source[:2], source)
    return [*large.values()]


def _drawn(path: Path, starts: list[int], source: _Source) -> Iterator[int]:
    """Some of its documents. Row groups take turns in a scattered order, so few are read."""
    with pq.ParquetFile(path) as parquet:
        for group in sorted(range(len(starts) - 1), key=lambda number: key_of(source.name, number)):
            column = parquet.read_row_group(group, [source.column], use_threads=False)[0].combine_chunks()
            name, unlabelled = strings([source.name, UNLABELLED])
            rows = np.flatnonzero(to_numpy(pc.equal(pc.coalesce(column, unlabelled), name)))
            # One from each equal stretch of them.
            count = min(math.ceil(PER_SOURCE * len(rows) / source.documents), len(rows))
            for stretch in np.array_split(rows, count) if count else ():
                yield starts[group] + int(stretch[int(key_of(source.name, int(stretch[0])), 16) % len(stretch)])


def _described(document: int, origin: dict[str, Any]) -> list[str]:
    parts = [f"Document {document:,}", cell(origin["file"]), f"row {origin['row']:,}"]
    return [*parts, *([f"id {cell(origin['id'])}"] if origin["id"] else []), counted(origin["length"], "token")]


def _excerpt(decode: Decode, facts: Split, folder: Path, document: int, is_chat: bool) -> tuple[list[Run], bool]:
    """Its start, with its markers, and whether more follows."""
    firsts = [0, *itertools.accumulate(pair["documents"] for pair in facts["pairs"])]
    number = bisect.bisect(firsts, document) - 1
    index, place = read_index(folder / facts["pairs"][number]["prefix"]), document - firsts[number]
    start, size = int(index.offsets.mapped()[place]) // index.width, int(index.sizes.mapped()[place])
    ids = index.tokens.read(start, start + min(size, MOST_CHAT_TOKENS if is_chat else 2 * CHARACTERS)).tolist()
    if not is_chat:
        text = decode(ids)
        return [Run(text[:CHARACTERS], False)], len(text) > CHARACTERS or len(ids) < size
    mask = np.fromfile(mask_path(index.prefix), np.uint8, len(ids), offset=start)
    ends = np.append(np.flatnonzero(np.diff(mask)) + 1, len(ids))
    stop = int(ends[:MOST_RUNS][-1])
    runs = decode_runs(decode, ids[:stop], mask[:stop].tolist())
    return [Run(shortened(run.text, CHARACTERS), run.is_trained) for run in runs], stop < size
