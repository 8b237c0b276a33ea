"""`raw_shard`."""

import dagster as dg

from corpus_assets.assets import metadata
from corpus_assets.assets.graph import Graph
from corpus_assets.assets.recording import Events, Report, materialized
from corpus_assets.assets.resource import Builds
from corpus_assets.display import printable
from corpus_assets.hashing import key_of
from corpus_assets.pipeline.builder import Builder

# Each try already retries the server several times. These are for outages that outlast that.
RETRIES = dg.RetryPolicy(max_retries=3, delay=30, backoff=dg.Backoff.EXPONENTIAL, jitter=dg.Jitter.PLUS_MINUS)


def raw_shard(graph: Graph) -> dg.AssetsDefinition:
    @dg.asset(**graph.asset("raw_shard"), partitions_def=graph.shards, kinds={"file"}, retry_policy=RETRIES)
    def _asset(context: dg.AssetExecutionContext, builds: dg.ResourceParam[Builds]) -> Events:
        """One source file: downloaded and checked, or hashed where it lies if it is local."""
        with builds.open(context) as builder:
            builder.shards.fetch(graph.corpus, builder.needed(graph.corpus, context.partition_key))
            yield from materialized(context, builder, report(builder, graph.corpus, context.partition_key))

    return _asset


def report(builder: Builder, corpus: str, shard: str) -> Report:
    if not (files := builder.needed(corpus, shard)):
        return metadata.not_needed()
    contents = [builder.shards.known_content(file) for file in files]
    size = sum(file.size for file in files)
    described: metadata.Metadata = {"files": len(files), "bytes": size, "reused": True}
    if len(files) == 1:
        described |= {"source": printable(files[0].name), "hash": contents[0]}
        described |= {"path": metadata.path(files[0].location)} if files[0].is_local else {}
    if revision := files[0].revision:
        described["revision"] = revision
    if downloads := [raw for file in files if (raw := builder.shards.downloaded(file))]:
        described |= metadata.work(downloads, size)
    return Report(key_of(contents), described)
