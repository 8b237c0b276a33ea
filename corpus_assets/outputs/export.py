"""Writes one split in another trainer's layout."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xxhash

from corpus_assets.arrays import Array
from corpus_assets.bulk_io import read_range
from corpus_assets.errors import DamagedResult
from corpus_assets.formats.exports import EXPORTS
from corpus_assets.formats.exports.writer import Copy, Exported, ExportWriter
from corpus_assets.formats.manifest import ORIGINS, PAIR
from corpus_assets.formats.megatron import read_index
from corpus_assets.hashing import labelled
from corpus_assets.splits.selection import Selection
from corpus_assets.store.results import Result
from corpus_assets.store.stage import Draft, check_reused
from corpus_assets.workers.pool import Pool


def write_export(
    pool: Pool, layout: str, selection: Selection, pairs: list[Result[Any]], origins: Result[Any], draft: Draft
) -> None:
    check_reused(pool, [(pair, f"{PAIR}.idx") for pair in pairs])
    source = Exported(
        selection.corpus,
        selection.split,
        [read_index(pair.folder / PAIR) for pair in pairs],
        [pair.files[f"{PAIR}.bin"][1] for pair in pairs],
        origins.checked(ORIGINS),
        selection.encoding.tokenization,
    )
    export = EXPORTS[layout]
    writer = ExportWriter(source, draft.folder, export.dtype(source.tokenization))
    export.place_tokens(writer)
    starting_in = defaultdict(list)
    for copy in writer.copies:
        starting_in[copy.first_pair].append(copy)
    calls = [(pair, starting_in[n]) for n, pair in enumerate(pairs) if pair.reused or starting_in[n]]
    copied, _ = pool.side_by_side([lambda: pool.run(_copy_and_check, calls), lambda: export.write_indexes(writer)])
    for hashes in (writer.linked, *(copied or ())):
        draft.hashes |= {str(path.relative_to(draft.folder)): hash for path, hash in hashes.items()}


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
