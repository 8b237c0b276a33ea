"""Puts a build's manifest together. It holds no time, path or engine, so every machine writes the same."""

from collections.abc import Mapping
from typing import Any

from corpus_assets.display import without_excerpts
from corpus_assets.formats.manifest import FORMAT_VERSION, PLOTS, Manifest, PairEntry, Source, Split, shows_text
from corpus_assets.formats.markers import Markers
from corpus_assets.outputs.stages import Export, Histogram, Pair
from corpus_assets.pipeline.plan import Plan
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.splits.selection import Selection
from corpus_assets.store.results import Result
from corpus_assets.store.stage import Results


def describe_build(plan: Plan, results: Results, files: Mapping[str, tuple[Result[Any], str]]) -> Manifest:
    """`files` gives, for each file of the build, the stored file that it is a link to."""
    manifest: Manifest = {
        "format_version": FORMAT_VERSION,
        "id": plan.id,
        **plan.heading,  # type: ignore[typeddict-item]
        "splits": {name: _split(plan, selection, results) for name, selection in plan.selections.items()},
        "outputs": {
            name: {"bytes": result.files[stored][0], "hash": result.files[stored][1]}
            for name, (result, stored) in files.items()
            # Their bytes depend on the plotting library.
            if not name.startswith(f"{PLOTS}/")
        },
        "sources": [_source(shard, plan.encoding.markers) for shard in plan.shards],
    }
    for stage in plan.unmatched:
        manifest["drop"] = results.of(stage).facts
    if chats := {shard.corpus: chat.entry for shard in plan.shards if (chat := shard.encoding.reading.chat)}:
        manifest["chats"] = chats
    if not shows_text(manifest):
        _remove_text(manifest)
    return manifest


def _remove_text(manifest: Manifest) -> None:
    for found in (found for split in manifest["splits"].values() for found in split.get("contamination", ())):
        found["examples"] = [{**each, "text": "", "item": {**each["item"], "text": ""}} for each in found["examples"]]
    for record in (record for source in manifest["sources"] for record in source["bad_records"]):
        record["cause"] = without_excerpts(record["cause"])


def _split(plan: Plan, selection: Selection, results: Results) -> Split:
    lengths = results.of(Histogram(selection)).facts
    split: Split = {
        "documents": lengths["documents"],
        "tokens": lengths["tokens"],
        "text_bytes": lengths["text_bytes"],
        "rows_read": selection.rows,
        "dropped": selection.dropped,
        "tokens_by_source": {label: amounts["tokens"] for label, amounts in lengths["by_source"].items()},
        "by_source": lengths["by_source"],
        "length_percentiles": lengths["length_percentiles"],
        "contexts": lengths["contexts"],
        "snapshots": lengths["snapshots"],
        "pairs": [_pair(pair, results) for pair in Pair.all_of(selection)],
    }
    if selection.has_masks:
        split["trained_tokens"] = lengths["trained_tokens"]
    if overlap := results.of(plan.overlaps).facts.get(selection.split):
        split["overlap"] = overlap
    if found := selection.result.facts.get("hits"):
        split["contamination"] = [
            {
                **hits["benchmark"],
                "documents": hits["documents"],
                "examples": [{"file": selection.shards[n].file.name, **example} for n, example in hits["examples"]],
            }
            for hits in found
        ]
    if drawn := selection.result.facts.get("mixture"):
        ingredients = zip(selection.options.mix, drawn, strict=True)
        split["mixture"] = [{"from": part.origin, "weight": part.weight, **amounts} for part, amounts in ingredients]
    for layout in plan.config.export:
        if packing := results.of(Export(selection, layout)).facts.get("packing"):
            split["packing"] = packing
    return split


def _pair(pair: Pair, results: Results) -> PairEntry:
    facts = results.of(pair).facts
    entry: PairEntry = {
        "prefix": pair.prefix,
        "documents": facts["documents"],
        "tokens": facts["tokens"],
        "truncated": facts["truncated"],
        "eod_in_text": facts["scan"]["eod_in_text"],
    }
    if "trained_tokens" in facts:
        entry["trained_tokens"] = facts["trained_tokens"]
    return entry


def _source(shard: TokenizedShard, markers: Markers) -> Source:
    facts, file = shard.result.facts, shard.file
    source: Source = {
        "corpus": shard.corpus,
        "file": file.name,
        "bytes": file.size,
        "revision": file.revision,
        "hash": shard.content,
        "rows": facts["rows"],
        "documents": facts["documents"],
        "tokens": facts["tokens"],
        "text_bytes": facts["text_bytes"],
        "dropped": facts["dropped"],
        "surrogates_replaced": facts["surrogates_replaced"],
        "bad_records": [{"row": row, "where": file.where(row), "cause": cause} for row, cause in facts["bad_records"]],
    }
    if transform := shard.encoding.reading.transform:
        source["transform"] = transform.key
    if shard.has_masks:
        source["trained_tokens"], source["unended"] = facts["trained_tokens"], facts.get("unended", 0)
    if shard.encoding.markers != markers:
        source["markers"] = shard.encoding.markers.entry
    return source
