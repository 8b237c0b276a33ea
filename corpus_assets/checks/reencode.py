"""Follows sampled documents back to their source rows, and encodes those again with the reference library."""

import os
import random
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import to_numpy
from corpus_assets.checks.checks import Check
from corpus_assets.display import counted
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import TOKENIZER_FOLDER, Manifest, PairEntry, Source, origins_name
from corpus_assets.formats.markers import Markers
from corpus_assets.formats.megatron import Column, mask_path, read_index
from corpus_assets.formats.origins import Origins
from corpus_assets.hashing import hash_file
from corpus_assets.readers.batches import Batch
from corpus_assets.readers.options import LARGEST_DOCUMENT_LIMIT, ReadOptions
from corpus_assets.readers.reading import read_chunks
from corpus_assets.rows.transform import Transform
from corpus_assets.shards.chats import chat_of
from corpus_assets.shards.masks import encode_parsing
from corpus_assets.shards.spans import mask_of, whole_spans
from corpus_assets.shards.specials import specials_of
from corpus_assets.shards.stages import RAW, Download
from corpus_assets.sources.files import SourceFile, scheme_of
from corpus_assets.store.results import Result
from corpus_assets.store.store import Store
from corpus_assets.tokenization.encoder import Encoder
from corpus_assets.tokenization.reference import TokenizersReference
from corpus_assets.tokenization.tokenizer import Tokenizer

# Per split. A compressed file must be read up to the row, so publishing takes only the first rows of a few files.
QUICK_FILES, QUICK_DOCUMENTS = 2, 4
THOROUGH_FILES, THOROUGH_DOCUMENTS = 8, 16
# The reference library would take minutes on the longest documents.
LONGEST_SAMPLED_TOKENS = 1_000_000


@dataclass(frozen=True)
class SourceFinder:
    config_folder: Path
    store: Store
    transforms: Sequence[Transform]
    """Those that the user's own config names. A manifest may be anyone's, so it can only pick among these."""

    def transform(self, source: Source) -> Transform | None:
        return next((found for found in self.transforms if found.key == source.get("transform")), None)

    def find(self, source: Source) -> Path | None:
        if scheme_of(source["file"]):
            raw = self._download(source)
            return raw.folder / RAW if raw else None
        path = self.config_folder / source["file"]
        return path if os.path.isfile(path) and path.stat().st_size == source["bytes"] else None

    def is_as_built(self, source: Source, path: Path) -> bool:
        raw = self._download(source) if scheme_of(source["file"]) else None
        return hash_file(path) == (raw.files[RAW][1] if raw else source["hash"])

    def _download(self, source: Source) -> Result[Any] | None:
        return self.store.get(Download(SourceFile(source["file"], source["file"], source["bytes"], source["hash"])))


def check_sources(folder: Path, manifest: Manifest, finder: SourceFinder, *, thorough: bool) -> Check:
    sources = {(source["corpus"], source["file"]): source for source in manifest["sources"]}
    checked, why_not = 0, "the sampled source files are gone or have changed"
    try:
        for split in manifest["splits"]:
            for name, rows in _sample(folder / origins_name(split), thorough=thorough):
                if (path := finder.find(sources[name])) is None:
                    continue
                if not (transform := finder.transform(sources[name])) and "transform" in sources[name]:
                    why_not = "your config does not name this build's transform, or its code has changed"
                    continue
                problem = _compare(folder, manifest, split, sources[name], path, rows, transform)
                # Hashing a source is slow, so it is left until it could explain a difference.
                if problem and finder.is_as_built(sources[name], path):
                    return Check("sources", False, problem)
                checked += 0 if problem else len(rows)
    except (OSError, ValueError, KeyError, IndexError, TypeError, pa.ArrowException) as error:
        return Check("sources", False, f"the build's tokenizer or table of origins cannot be used ({error})")
    if not checked:
        return Check("sources", None, why_not)
    return Check("sources", True, f"{counted(checked, 'sampled document')} gave the same ids")


def _sample(path: Path, *, thorough: bool) -> Iterator[tuple[tuple[str, str], dict[int, tuple[int, bool]]]]:
    """For a few files, some rows, each with its document's number and whether that is cut."""
    dice = random.Random(0)
    origins, seen = Origins(path), set[tuple[str, str]]()
    for _ in range(4 * THOROUGH_FILES if thorough else QUICK_FILES):
        group = dice.randrange(len(origins.starts) - 1) if thorough else 0
        table = origins.group(group).select(["corpus", "file", "row", "length", "truncated"])
        corpora, files, rows, lengths, truncated = (column.combine_chunks() for column in table.columns)
        pick = dice.randrange(len(table))
        if (name := (corpora[pick].as_py(), files[pick].as_py())) in seen or len(seen) == THOROUGH_FILES:
            continue
        seen.add(name)
        usable = to_numpy(lengths) <= LONGEST_SAMPLED_TOKENS
        for column in (corpora, files):
            codes = to_numpy(column.dictionary_encode().indices)
            usable &= codes == codes[pick]
        members, rows = np.flatnonzero(usable), to_numpy(rows)
        if thorough:
            chosen = dice.sample(members.tolist(), min(len(members), THOROUGH_DOCUMENTS))
        else:
            chosen = members[np.argsort(rows[members])[:QUICK_DOCUMENTS]].tolist()
        if chosen:
            yield name, {int(rows[n]): (origins.starts[group] + n, truncated[n].as_py()) for n in chosen}


def _compare(
    folder: Path,
    manifest: Manifest,
    split: str,
    source: Source,
    path: Path,
    rows: dict[int, tuple[int, bool]],
    transform: Transform | None,
) -> str | None:
    recipe = manifest["mixed_recipes"].get(source["corpus"], manifest["recipe"])
    file = SourceFile(source["file"], str(path), source["bytes"], declared=recipe.get("format"))
    tokenizer, parses = Tokenizer.open(folder / TOKENIZER_FOLDER), recipe.get("parse_special_tokens", False)
    chat = manifest.get("chats", {}).get(source["corpus"])
    options = ReadOptions(
        recipe["text_field"],
        recipe["id_field"],
        skip_bad_records=True,
        max_document_bytes=LARGEST_DOCUMENT_LIMIT,
        separator=recipe.get("separator", "none"),
        where=recipe.get("where"),
        text=recipe.get("text"),
        transform=transform,
        chat=chat and chat_of(chat, tokenizer, parses),
        only_rows=tuple(rows),
    )
    marker_ids = source.get("markers", manifest["markers"])
    markers = Markers(tuple(marker_ids["before"]), tuple(marker_ids["after"]))
    try:
        batches = _batches_with(path, file, options, set(rows))
        found = {row: encoded for batch in batches for row, encoded in _encoded(batch, tokenizer, markers, parses)}
    except CorpusError as error:
        return str(error)
    for row, (document, is_cut) in rows.items():
        ids, mask = _stored(folder, manifest["splits"][split]["pairs"], document)
        size = len(ids) if is_cut else None
        if row not in found or ids != found[row][0][:size]:
            advice = ". A transform must give the same text for a row each time" if transform else ""
            return f"document {document:,} of {split} is not what {file.where(row)} encodes to{advice}"
        if mask not in (None, found[row][1][:size]):
            return f"document {document:,} of {split} does not have the mask that {file.where(row)} gives"
    return None


def _batches_with(path: Path, file: SourceFile, options: ReadOptions, rows: set[int]) -> Iterator[Batch]:
    with closing(read_chunks(path, file, options)) as chunks:
        for batch in (batch for chunk in chunks for batch in chunk.parse()):
            yield batch.without(np.flatnonzero(~np.isin(batch.rows, [*rows])))
            if len(batch.rows) and batch.rows[-1] >= max(rows):
                break


def _encoded(
    batch: Batch, tokenizer: Tokenizer, markers: Markers, parses: bool
) -> Iterator[tuple[int, tuple[list[int], list[int]]]]:
    """Each row, with its ids and mask."""
    if not len(batch.rows):
        return
    encoder, spans, texts = Encoder(tokenizer, is_fast=False), None, batch.texts.cast(pa.large_string()).to_pylist()
    if batch.markup or parses:
        encoded, spans = encode_parsing(encoder, specials_of(tokenizer), batch, markers)
    else:
        encoded = encoder.encode(batch.texts)
    for number, row in enumerate(batch.rows.tolist()):
        ids = encoded.of(number).tolist()
        is_all_parsed = parses or (batch.markup and batch.markup.searched[number] == batch.texts[number])
        # This library can find the special tokens itself, which checks our way of cutting the text at them.
        if is_all_parsed and isinstance(encoder.reference, TokenizersReference):
            ids = encoder.reference.encode_parsing(texts[number])
        size = np.array([len(ids) + markers.count])
        mask = mask_of(whole_spans(size) if spans is None else spans[number : number + 1], size)
        yield row, ([*markers.before, *ids, *markers.after], mask.tolist())


def _stored(folder: Path, pairs: list[PairEntry], document: int) -> tuple[list[int], list[int] | None]:
    """Its ids, and its mask if the split has them."""
    for pair in pairs:
        if document < pair["documents"]:
            index = read_index(folder / pair["prefix"])
            start = int(index.offsets.read(document, document + 1)[0]) // index.width
            stop = start + int(index.sizes.read(document, document + 1)[0])
            masks = Column(mask_path(index.prefix), 0, "uint8", index.tokens.count)
            mask = masks.read(start, stop).tolist() if "trained_tokens" in pair else None
            return index.tokens.read(start, stop).tolist(), mask
        document -= pair["documents"]
    return [], None
