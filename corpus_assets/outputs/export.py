"""Writes one split in another trainer's layout."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import xxhash

from corpus_assets.arrays import Array
from corpus_assets.bulk_io import read_range
from corpus_assets.config import Pack
from corpus_assets.errors import CorpusError, DamagedResult, Key
from corpus_assets.formats.exports import EXPORTS
from corpus_assets.formats.exports.exported import Exported
from corpus_assets.formats.exports.parquet_files import ParquetFile
from corpus_assets.formats.exports.writer import Copy, ExportWriter
from corpus_assets.formats.manifest import ORIGINS, PAIR, Packing
from corpus_assets.formats.megatron import read_index
from corpus_assets.hashing import labelled
from corpus_assets.splits.scratch import open_scratch
from corpus_assets.splits.selection import Selection
from corpus_assets.store.results import Result
from corpus_assets.store.stage import Draft, check_reused
from corpus_assets.workers.pool import Pool


def write_export(
    pool: Pool, layout: str, selection: Selection, pairs: list[Result[Any]], origins: Result[Any], draft: Draft
) -> Packing | None:
    export = EXPORTS[layout]
    pack = selection.config.pack if export.packs else None
    check_reused(pool, [(pair, name) for pair in pairs for name in pair.files if name != f"{PAIR}.bin"])
    source = Exported(
        selection.corpus,
        selection.split,
        [read_index(pair.folder / PAIR) for pair in pairs],
        [{name: hash for name, (_, hash) in pair.files.items()} for pair in pairs],
        origins.checked(ORIGINS),
        selection.encoding.tokenization,
        sorted({shard.corpus for shard in selection.shards if shard.has_masks}),
        pack.length if pack else None,
        pack.long if pack else None,
    )
    writer = ExportWriter(source, draft.folder, export.dtype(source.tokenization))
    export.place_tokens(writer)
    starting_in = defaultdict(list)
    for copy in writer.copies:
        starting_in[copy.first_pair].append(copy)
    calls = [(pair, starting_in[n]) for n, pair in enumerate(pairs) if pair.reused or starting_in[n]]
    copied, _ = pool.side_by_side([lambda: pool.run(_copy_and_check, calls), lambda: export.write_indexes(writer)])
    for hashes in (writer.linked, *(copied or ())):
        draft.hashes |= {str(path.relative_to(draft.folder)): hash for path, hash in hashes.items()}
    counts = _write_tables(pool, selection, writer.tables, draft)
    return _packing(selection, pack, counts) if pack else None


def _write_tables(pool: Pool, selection: Selection, tables: list[ParquetFile], draft: Draft) -> Counter[str]:
    totals: Counter[str] = Counter()
    if tables:
        pool.fit(selection.tokens * selection.encoding.width)
        with open_scratch(pool, selection.store) as scratch:
            written = scratch.each(ParquetFile.write, [(table,) for table in tables])
            for table, (hash, counts) in zip(tables, written, strict=True):
                totals.update(counts)
                if hash:
                    draft.hashes[str(table.target.relative_to(draft.folder))] = hash
    return totals


def _packing(selection: Selection, pack: Pack, counts: Counter[str]) -> Packing:
    if not counts["packs"]:
        raise CorpusError(
            f"corpora.{selection.corpus}.splits.{selection.split}: nothing is left to train on in packs of "
            f"{pack.length:,} tokens. Raise ",
            Key("pack"),
            ", or give it ",
            Key("long", "split"),
            ".",
        )
    fill = counts["tokens"] / (counts["packs"] * pack.length)
    return cast(Packing, {"length": pack.length, "packs": counts["packs"], "fill": fill, **counts})


def _copy_and_check(pool: Pool, pair: Result[Any], copies: list[Copy]) -> dict[Path, str]:
    """Runs the copies that start in a pair, and takes the pair's hash from the same reads."""
    tokens, hasher = pair.folder / f"{PAIR}.bin", xxhash.xxh3_128()
    size, expected = pair.files[tokens.name]
    spans = [(index.width * start, index.width * stop) for c in copies for index, start, stop in c.ranges[:1]]

    def read(path: Path, start: int, stop: int) -> Iterator[Array]:
        for data in read_range(path, start, stop):
            pool.check()
            hasher.update(data.data)
            yield data

    def skip(start: int, stop: int) -> None:
        if start < stop:
            for _ in read(tokens, start, stop):
                pass

    with pool.write_turns:
        # What the copies leave out is linked, or ends a file that starts in an earlier pair, or is a moved EOD.
        skip(0, spans[0][0] if spans else size)
        hashes = {copy.target: copy.run(read) for copy in copies}
        skip(spans[-1][1] if spans else size, size)
    if labelled(hasher) != expected:
        raise DamagedResult(pair.folder)
    return hashes
