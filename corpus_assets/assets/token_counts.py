"""`token_counts`."""

import dagster as dg

from corpus_assets.assets import metadata, tokenized_shard
from corpus_assets.assets.graph import Graph
from corpus_assets.assets.recording import Events, Report, Upstream, materialized
from corpus_assets.assets.resource import Builds
from corpus_assets.pipeline.builder import Builder
from corpus_assets.reports.tables import dropped_table, sources_table


def token_counts(graph: Graph) -> dg.AssetsDefinition:
    @dg.asset(
        **graph.asset("token_counts"), partitions_def=graph.shards, deps=[graph.key("tokenized_shard")], kinds={"json"}
    )
    def _asset(context: dg.AssetExecutionContext, builds: dg.ResourceParam[Builds]) -> Events:
        """Tokens, documents and text bytes in one whole shard, by source label, and its dropped rows by reason."""
        with builds.open(context) as builder:
            yield from materialized(context, builder, report(builder, graph.corpus, context.partition_key))

    return _asset


def report(builder: Builder, corpus: str, shard: str) -> Report:
    upstream = [Upstream(tokenized_shard.report, corpus, "tokenized_shard", shard)]
    if not (files := builder.needed(corpus, shard)):
        return metadata.not_needed(upstream)
    counts = builder.counts(corpus, files)
    described = metadata.totals(counts.facts) | metadata.work([counts], counts.facts["text_bytes"])
    described |= {"rows_read": counts.facts["rows"], "by_source": metadata.table(sources_table(counts.facts))}
    if counts.facts["dropped"]:
        described["dropped"] = metadata.table(dropped_table(counts.facts["dropped"]))
    return Report(counts.key, described, upstream)
