"""`tokenized_shard`."""

import dagster as dg

from corpus_assets.assets import metadata, raw_shard
from corpus_assets.assets.graph import Graph
from corpus_assets.assets.recording import Events, Report, Upstream, materialized
from corpus_assets.assets.resource import Builds
from corpus_assets.hashing import key_of
from corpus_assets.pipeline.builder import Builder
from corpus_assets.pipeline.shard_stage import describe_engine


def tokenized_shard(graph: Graph) -> dg.AssetsDefinition:
    @dg.asset(
        **graph.asset("tokenized_shard"), partitions_def=graph.shards, deps=[graph.key("raw_shard")], kinds={"python"}
    )
    def _asset(context: dg.AssetExecutionContext, builds: dg.ResourceParam[Builds]) -> Events:
        """Token ids for one shard, with a row of facts per document."""
        with builds.open(context) as builder:
            yield from materialized(context, builder, report(builder, graph.corpus, context.partition_key))

    return _asset


def report(builder: Builder, corpus: str, shard: str) -> Report:
    upstream = [Upstream(raw_shard.report, corpus, "raw_shard", shard)]
    if not (files := builder.needed(corpus, shard)):
        return metadata.not_needed(upstream)
    results = [tokenized.result for tokenized in builder.tokenized(corpus, files)]
    sums = {
        key: sum(r.facts[key] for r in results) for key in ("documents", "tokens", "text_bytes", "rows", "diverted")
    }
    described = metadata.totals(sums) | metadata.work(results, sums["text_bytes"])
    described |= {
        "dropped_rows": sums["rows"] - sums["documents"],
        "engine": describe_engine(results[0].facts),
        "documents_sent_to_reference": sums["diverted"],
    }
    return Report(
        results[0].key if len(results) == 1 else key_of([result.key for result in results]), described, upstream
    )
