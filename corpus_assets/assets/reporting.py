"""Builds one partition of a step, and says what Dagster should show of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from corpus_assets.assets import metadata
from corpus_assets.assets.graph import Node
from corpus_assets.assets.metadata import Metadata
from corpus_assets.display import printable
from corpus_assets.formats.manifest import Lengths
from corpus_assets.hashing import key_of
from corpus_assets.pipeline.builder import Builder
from corpus_assets.pipeline.finder import Finder
from corpus_assets.pipeline.steps import BY_SHARD, COUNT, HISTOGRAM, MERGE, RAW_SHARD, TOKENIZE, Step
from corpus_assets.reports import plot_names, tables
from corpus_assets.shards.shard import CountFacts, TokenizedShard
from corpus_assets.sources.files import SourceFile
from corpus_assets.splits.selection import Selection
from corpus_assets.store.results import Result


@dataclass(frozen=True)
class Report:
    version: str
    metadata: Metadata


def report(builder: Builder, step: Step[Any], node: Node, files: Sequence[SourceFile] | None = None) -> Report:
    """`files` are those of a shard that are needed, if that is known."""
    if node.step not in BY_SHARD:
        results = builder.split_step(step, node.corpus, node.partition)
        return _described(node, builder.selection(node.corpus, node.partition), results, {})
    if not (files := files or builder.needed(node.corpus, node.partition)):
        return Report("not-needed", {"needed": False, "reason": "This shard lies past its split's cap."})
    if step is RAW_SHARD:
        return _raw(builder.finder, files)
    results = builder.shard_step(step, node.corpus, files)
    named = {"source": printable(files[0].name)} if len(files) == 1 else {"source_files": len(files)}
    return _described(node, builder.tokenized(node.corpus, files), results, named)


def _described(node: Node, subject: object, results: Sequence[Result[Any]], heading: Metadata) -> Report:
    describe = _DETAILS.get(node.step) or _plain
    version = results[0].key if len(results) == 1 else key_of([result.key for result in results])
    return Report(version, heading | describe(subject, results))


def _raw(finder: Finder, files: Sequence[SourceFile]) -> Report:
    contents, size = [finder.content(file) for file in files], sum(file.size for file in files)
    described: Metadata = {"files": len(files), "bytes": size, "reused": True}
    if len(files) == 1:
        described |= {"source": printable(files[0].name), "hash": contents[0]}
        described |= {"path": metadata.path(files[0].location)} if files[0].is_local else {}
    if revision := files[0].revision:
        described["revision"] = revision
    if downloads := [raw for file in files if (raw := finder.download(file))]:
        described |= metadata.work(downloads, size)
    return Report(key_of(contents), described)


def _plain(_: object, results: Sequence[Result[Any]]) -> Metadata:
    """What any step can say: its files, its time, and those of its facts that are numbers."""
    size = sum(result.size for result in results)
    numbers = {name: value for name, value in results[0].facts.items() if isinstance(value, int | float)}
    return numbers | {"files": sum(len(r.files) for r in results), "bytes": size} | metadata.work(results, size)


def _tokens(shards: Sequence[TokenizedShard], results: Sequence[Result[Any]]) -> Metadata:
    facts = [shard.result.facts for shard in shards]
    described = metadata.totals(facts)
    return (
        described
        | metadata.work(results, described["text_bytes"])
        | {
            "dropped_rows": sum(each["rows"] - each["documents"] for each in facts),
            "engine": shards[0].engine,
            "documents_sent_to_reference": sum(each["diverted"] for each in facts),
        }
    )


def _counts(_: object, results: Sequence[Result[CountFacts]]) -> Metadata:
    facts = results[0].facts
    described = metadata.totals([facts]) | metadata.work(results, facts["text_bytes"])
    described |= {"rows_read": facts["rows"], "by_source": metadata.table(tables.sources_table(facts))}
    return described | metadata.dropped(facts["dropped"])


def _lengths(_: object, results: Sequence[Result[Lengths]]) -> Metadata:
    [histogram] = results
    facts, percentiles = histogram.facts, histogram.facts["length_percentiles"]
    described: Metadata = {
        name: dg.MetadataValue.md(f"![{name}]({plot_names.data_uri(histogram.folder / file)})")
        for name, file in (("plot", plot_names.HISTOGRAM), ("convergence", plot_names.CONVERGENCE))
        if file in histogram.files
    }
    described |= metadata.totals([facts]) | metadata.work(results, facts["text_bytes"])
    return described | {
        "median_length": percentiles["50"],
        "p99_length": percentiles["99"],
        "longest": percentiles["100"],
        "percentiles": metadata.table(tables.percentiles_table(facts)),
        "contexts": metadata.table(tables.contexts_table(facts)),
        "by_source": metadata.table(tables.sources_table(facts)),
    }


def _merged(selection: Selection, results: Sequence[Result[Any]]) -> Metadata:
    pairs = results[:-1]
    size = sum(pair.size for pair in pairs)
    described: Metadata = {"documents": selection.documents, "tokens": selection.tokens, "bytes": size}
    described |= {"dtype": selection.encoding.dtype, "pairs": len(pairs)} | metadata.work(pairs, size)
    return described | metadata.dropped(selection.dropped)


_DETAILS: dict[str, Callable[[Any, Sequence[Result[Any]]], Metadata]] = {
    TOKENIZE.name: _tokens,
    COUNT.name: _counts,
    HISTOGRAM.name: _lengths,
    MERGE.name: _merged,
}
