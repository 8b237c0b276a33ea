"""Says early if a build will not fit on its disk. It refuses only on what is beyond doubt, and warns of the rest."""

import os
from collections.abc import Callable, Sequence

from corpus_assets.config import Config
from corpus_assets.display import size
from corpus_assets.errors import CorpusError, Key
from corpus_assets.estimating.facts import Goal, Stock
from corpus_assets.estimating.free_space import free_bytes, is_elastic
from corpus_assets.sources.files import SourceFile

CHECK_VARIABLE = "CORPUS_ASSETS_DISK_CHECK"
# More tokens than a byte of a file usually gives: as it is, and compressed.
_PLAIN_TOKENS, _COMPRESSED_TOKENS = 1, 3
# More bytes of a file than a token, or a document, usually takes.
_TOKEN_BYTES, _DOCUMENT_BYTES = 8, 100_000


def is_tight(config: Config, goal: Goal, sources: Sequence[tuple[str, str, list[SourceFile]]], width: int) -> bool:
    """By the listings alone, and generously. `sources` has each corpus and split with its files."""
    if os.environ.get(CHECK_VARIABLE) == "off" or (free := free_bytes(config.output)) is None:
        return False
    splits = [config.corpus(goal.corpus).splits[name] for name in goal.splits]
    tokens, downloads = float(sum(split.max_tokens or 0 for split in splits if split.mix)), 0
    for corpus, name, files in sources:
        wanted, options = sum(file.size for file in files), config.corpus(corpus).splits[name]
        if all(map(config.corpus(corpus).stops_early, (name, *config.corpus(corpus).holdouts(name)))):
            cap = (options.max_tokens or 0) * _TOKEN_BYTES or (options.max_documents or 0) * _DOCUMENT_BYTES
            wanted = min(wanted, cap + max(file.size for file in files))
        is_packed = any(file.format.compression or file.format.layout in ("parquet", "arrow") for file in files)
        tokens += wanted * (_COMPRESSED_TOKENS if is_packed else _PLAIN_TOKENS)
        downloads += 0 if all(file.is_local for file in files) else wanted
    # The shards, the pairs, and either a shuffle's copy or the exports.
    return downloads + tokens * width * (2 + max(len(goal.exports), 1)) > free


def check_room(take_stock: Callable[[], Stock], goal: Goal) -> str | None:
    """Raises if the build cannot fit. Returns a warning if it may not."""
    from corpus_assets.estimating.forecast import forecast

    try:
        estimate = forecast(stock := take_stock(), goal)
    except Exception:
        # If the fault matters, the build itself will meet it.
        return None
    free, wanted, output = estimate["free_bytes"], estimate["disk_bytes"], stock.config.output
    if free is None or wanted <= free:
        return None
    figures = f"it needs about {size(wanted)} more in {output}, which has {size(free)} free"
    if estimate["least_disk_bytes"] <= free or is_elastic(output):
        return f"{goal.corpus} may not fit: {figures}. `corpus-assets status --estimate` says more."
    raise CorpusError(
        f"{goal.corpus} cannot fit: {figures}. Make room, as with `corpus-assets gc`, or set ",
        *((Key("keep_raw", "false"), ", ") if estimate["download_bytes"] else ()),
        Key("max_tokens"),
        " or another ",
        Key("output"),
        f". Finished shards are kept. If the disk holds more than it says, set {CHECK_VARIABLE}=off.",
    )
