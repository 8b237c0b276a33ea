"""Adds up what a build will download, write and take in time."""

from collections.abc import Iterator
from dataclasses import dataclass

from corpus_assets.display import size
from corpus_assets.estimating.amounts import Bounds
from corpus_assets.estimating.facts import Estimate, Goal, SplitEstimate, Stock
from corpus_assets.estimating.free_space import free_bytes
from corpus_assets.estimating.splits import Splits
from corpus_assets.formats.exports import EXPORTS
from corpus_assets.outputs.stages import Export, Origins, Pair
from corpus_assets.shards.batching import PART_BYTES
from corpus_assets.shards.stages import PARTIAL, Download
from corpus_assets.sources.files import SourceFile
from corpus_assets.workers.pool import CORES_PER_PROCESS, DOWNLOADS_AHEAD

# No small sample can measure these.
DOWNLOAD_BYTES_PER_SECOND = 100e6
DISK_BYTES_PER_SECOND = 500e6
# Starting, plots and checks.
FIXED_SECONDS = 1.5
# For each document: in a pair's index; in the selection of a shuffle or mixture; in the buckets that reorder it.
_INDEX_BYTES, _ORDER_BYTES, _BUCKET_BYTES = 20, 8, 24


@dataclass
class _Costs:
    downloaded: float = 0
    kept: float = 0
    """Downloads and shards."""
    passing_downloads: float = 0
    """With `keep_raw: false`, the most that lie on the disk at once."""
    merged: float = 0
    exported: float = 0
    reordered: float = 0
    """The largest split's temporary copy, which is gone before the exports are made."""
    core_seconds: float = 0
    sure: float = 0
    """What is beyond doubt: of `kept`, of `merged`, and of one split's pairs with its temporary copy."""
    sure_merged: float = 0
    sure_reordering: float = 0


def forecast(stock: Stock, goal: Goal) -> Estimate:
    splits, costs = Splits(stock), _Costs()
    described: dict[str, SplitEstimate] = {}
    for name in goal.splits:
        split = splits.of(goal.corpus, name)
        described[name] = {"documents": round(split.amount.documents), "tokens": round(split.amount.tokens)}
        if split.shares:
            described[name]["mixture"] = [*split.shares]
        if goal.merges:
            _add_outputs(costs, stock, splits, goal, name)
    if costs.merged:
        # A converted tokenizer is written a second time, for transformers.
        encoding = stock.encoding(goal.corpus)
        costs.merged += encoding.tokenizer_result.size * (2 if encoding.tokenizer.is_converted else 1)
    _add_downloads(costs, stock, splits)
    for corpus in splits.needed:
        _add_shards(costs, stock, splits, corpus)
    kept = costs.kept + costs.merged + costs.exported
    peak = costs.kept + max(costs.passing_downloads, costs.merged + max(costs.reordered, costs.exported))
    tokenizing = max(costs.downloaded / DOWNLOAD_BYTES_PER_SECOND, costs.core_seconds / stock.config.workers)
    writing = (costs.merged + costs.exported + costs.reordered) / DISK_BYTES_PER_SECOND
    return {
        "documents": sum(split["documents"] for split in described.values()),
        "tokens": sum(split["tokens"] for split in described.values()),
        "download_bytes": round(costs.downloaded),
        "disk_bytes": round(peak),
        "least_disk_bytes": round(costs.sure + max(costs.sure_merged, costs.sure_reordering)),
        "kept_bytes": round(kept),
        "free_bytes": free_bytes(stock.store.root),
        "seconds": round(tokenizing + writing + FIXED_SECONDS * bool(peak), 1),
        "splits": described,
        "unsampled_files": sum(name in y.unsampled for c, y in splits.yields.items() for name in splits.needed[c]),
        "notes": [*_notes(splits, costs, described)],
    }


def _unread(splits: Splits, corpus: str) -> list[SourceFile]:
    return [file for name, file in splits.needed[corpus].items() if name not in splits.yields[corpus].stored]


def _add_downloads(costs: _Costs, stock: Stock, splits: Splits) -> None:
    """Files with the same content are one download, whichever corpora list them."""
    lacking: dict[str, int] = {}
    kept, sure = set(), set()
    for corpus in splits.needed:
        for file in (file for file in _unread(splits, corpus) if not stock.path_of(file)):
            key = Download(file).key
            begun = sum(part.stat().st_size for part in (stock.store.root / PARTIAL / key).glob("*.part"))
            lacking[key] = max(file.size - begun, 0)
            if stock.config.corpus(corpus).keep_raw:
                kept.add(key)
                sure |= {key} if (corpus, file.name) in stock.needed else set()
    costs.downloaded += sum(lacking.values())
    costs.kept += sum(lacking[key] for key in kept)
    costs.sure += sum(lacking[key] for key in sure)
    passing = sorted((count for key, count in lacking.items() if key not in kept), reverse=True)
    costs.passing_downloads = sum(passing[: stock.config.workers + DOWNLOADS_AHEAD])


def _add_shards(costs: _Costs, stock: Stock, splits: Splits, corpus: str) -> None:
    yields, width = splits.yields[corpus], stock.encoding(corpus).width
    sure: dict[int, float] = {}
    for file in {file.content or file.name: file for file in _unread(splits, corpus)}.values():
        amount = yields.of(file, Bounds())
        costs.kept += amount.tokens * width + amount.table_bytes
        costs.core_seconds += yields.samples[file.name].seconds * file.size if file.name in yields.samples else 0
        if (corpus, file.name) in stock.needed:
            # Files of one size may be copies, which share a shard.
            sure[file.size] = amount.sure_tokens * width
    costs.sure += sum(sure.values())


def _add_outputs(costs: _Costs, stock: Stock, splits: Splits, goal: Goal, name: str) -> None:
    corpus, config = goal.corpus, stock.config.corpus(goal.corpus)
    options, split, selection = config.splits[name], splits.of(corpus, name), stock.selections.get((corpus, name))
    amount, width, exports = split.amount, stock.encoding(corpus).width, goal.exports
    is_reordered = bool(options.mix) or options.shuffle is not None
    share, sure_tokens = 1.0, amount.sure_tokens
    if selection:
        pairs = Pair.all_of(selection)
        lacking = len({pair.key for pair in pairs if not stock.has(pair)})
        share = lacking / len(pairs)
        # Pairs differ in size.
        sure_tokens = amount.tokens if share == 1 else max(lacking - 1, 0) * amount.tokens / len(pairs) / 2
        exports = [layout for layout in exports if not stock.has(Export(selection, layout))]
    elif options.max_file_tokens and amount.new_tokens and not is_reordered and _has_build(stock, corpus):
        # New files at the end change only the last pair.
        share = min((amount.new_tokens + options.max_file_tokens) / amount.tokens, 1)
    is_copy = _is_copy(stock, splits, corpus, name)
    mask_bytes = 1 if any(part.yields.is_chat for part in split.parts) else 0
    costs.merged += share * amount.tokens * (mask_bytes + (0 if is_copy is False else width))
    costs.sure_merged += sure_tokens * (mask_bytes + (width if is_copy else 0))
    if is_reordered and share:
        costs.merged += 0 if selection else amount.documents * _ORDER_BYTES
        costs.reordered = max(costs.reordered, amount.tokens * width + amount.documents * _BUCKET_BYTES)
        costs.sure_reordering = max(costs.sure_reordering, 2 * sure_tokens * width)
    costs.merged += share * amount.documents * _INDEX_BYTES
    costs.merged += 0 if selection and stock.has(Origins(selection)) else amount.origin_bytes
    tokenization = stock.encoding(corpus).tokenization
    costs.exported += sum(EXPORTS[each].size(tokenization, amount.documents, amount.tokens) for each in exports)


def _is_copy(stock: Stock, splits: Splits, corpus: str, name: str) -> bool | None:
    """The pair of one whole shard is only a link to it. None if the split may well fall short of that."""
    options, split = stock.config.corpus(corpus).splits[name], splits.of(corpus, name)
    first, tokens = split.parts[0], split.amount.tokens
    if options.mix or options.shuffle is not None or sum(part.amount.tokens > 0 for part in split.parts) > 1:
        return True
    is_whole = abs(tokens - first.yields.of(first.file, Bounds()).tokens) < 1
    # Worker processes write a large file's shard in parts.
    has_parts = stock.config.workers > CORES_PER_PROCESS and first.file.size > PART_BYTES // 4
    is_cut = tokens > (options.max_file_tokens or tokens) or f"{corpus}/{name}" in splits.unforeseen
    return False if is_whole and not (has_parts or is_cut) else None


def _has_build(stock: Stock, corpus: str) -> bool:
    return (stock.config.output / corpus / "latest").exists()


def _notes(splits: Splits, costs: _Costs, described: dict[str, SplitEstimate]) -> Iterator[str]:
    for name, rules in splits.unforeseen.items():
        if rules:
            yield f"{name}: no sample shows what {' and '.join(rules)} will drop. The figures assume that all is kept."
    for name in (name for name, split in described.items() if not split["tokens"]):
        yield f"{name}: the sample left it no tokens. If no other row gives any, the build will fail."
    for corpus, yields in splits.yields.items():
        yield from yields.notes([*splits.needed[corpus].values()])
    if costs.downloaded:
        yield f"The time assumes downloads of {size(DOWNLOAD_BYTES_PER_SECOND)} a second."
