"""`merged_index`."""

import dagster as dg

from corpus_assets.assets import metadata, tokenized_shard
from corpus_assets.assets.graph import Graph, shards_behind
from corpus_assets.assets.recording import Events, Report, Upstream, materialized
from corpus_assets.assets.resource import Builds
from corpus_assets.pipeline.builder import Builder
from corpus_assets.reports.tables import dropped_table


def merged_index(graph: Graph) -> dg.AssetsDefinition:
    @dg.asset(
        **graph.asset("merged_index"),
        partitions_def=graph.splits,
        deps=graph.from_shards("tokenized_shard"),
        kinds={"numpy"},
    )
    def _asset(context: dg.AssetExecutionContext, builds: dg.ResourceParam[Builds]) -> Events:
        """A split as Megatron's .bin and .idx, with the source file and row of every document."""
        with builds.open(context) as builder:
            yield from materialized(context, builder, report(builder, graph.corpus, context.partition_key))

    return _asset


def report(builder: Builder, corpus: str, split: str) -> Report:
    pairs, selection = [*builder.merged(corpus, split).pairs.values()], builder.selection(corpus, split)
    size = sum(size for pair in pairs for size, _ in pair.files.values())
    described: metadata.Metadata = {"documents": selection.documents, "tokens": selection.tokens, "bytes": size}
    described |= {"dtype": builder.project.recipe(corpus).dtype, "pairs": len(pairs)} | metadata.work(pairs, size)
    if selection.dropped:
        described["dropped"] = metadata.table(dropped_table(selection.dropped))
    shards = shards_behind(builder.project, corpus, split)
    upstream = [Upstream(tokenized_shard.report, name, "tokenized_shard", key) for name, key in shards]
    return Report(selection.merged_key, described, upstream)
