"""An asset for each step, partitioned by shard or by split."""

import dagster as dg

from corpus_assets.assets.graph import Graph, Node
from corpus_assets.assets.recording import Events, materialized
from corpus_assets.assets.reporting import report
from corpus_assets.assets.resource import Builds
from corpus_assets.pipeline.steps import RAW_SHARD

# Each try already retries the server several times. These are for outages that outlast that.
RETRIES = dg.RetryPolicy(max_retries=3, delay=30, backoff=dg.Backoff.EXPONENTIAL, jitter=dg.Jitter.PLUS_MINUS)


def partitioned_asset(graph: Graph, name: str) -> dg.AssetsDefinition:
    @dg.asset(
        **graph.asset(name),
        description=graph.steps[name].description,
        partitions_def=graph.partitions(name),
        deps=graph.dependencies(name),
        kinds={"file"},
        retry_policy=RETRIES if name == RAW_SHARD.name else None,
    )
    def _asset(context: dg.AssetExecutionContext, builds: dg.ResourceParam[Builds]) -> Events:
        node = Node(graph.corpus, name, context.partition_key)
        with builds.open(context) as builder:
            if name == RAW_SHARD.name:
                builder.tokenizing.fetch(node.corpus, builder.needed(node.corpus, node.partition))
            yield from materialized(context, builder, report(builder, node))

    return _asset
