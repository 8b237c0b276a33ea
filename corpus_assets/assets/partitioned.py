"""An asset for each step, partitioned by shard or by split."""

from typing import Any

import dagster as dg

from corpus_assets.assets.graph import Graph, Node
from corpus_assets.assets.reporting import report
from corpus_assets.assets.running import running
from corpus_assets.pipeline.steps import RAW_SHARD

# Each try already retries the server several times. These are for outages that outlast that.
RETRIES = dg.RetryPolicy(max_retries=3, delay=30, backoff=dg.Backoff.EXPONENTIAL, jitter=dg.Jitter.PLUS_MINUS)


def partitioned_asset(graph: Graph, name: str) -> dg.AssetsDefinition:
    step = graph.steps[name]

    @dg.multi_asset(
        name=graph.op_name(name),
        specs=[graph.spec(name, step.description, graph.dependencies(name), partitions_def=graph.partitions(name))],
        required_resource_keys={graph.resource_key},
        retry_policy=RETRIES if step is RAW_SHARD else None,
    )
    def _asset(context: dg.AssetExecutionContext) -> dg.MaterializeResult[Any]:
        node = Node(graph.corpus, name, context.partition_key)
        with running(context, graph, name) as ledger:
            builder = ledger.builder
            if step is RAW_SHARD:
                builder.tokenizing.fetch(node.corpus, builder.needed(node.corpus, node.partition))
            return ledger.result(report(builder, step, node), ledger.graph.parents(name, node.partition))

    return _asset
