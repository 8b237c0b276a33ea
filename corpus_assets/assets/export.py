"""`export_LAYOUT`, one for each layout that a corpus asks for."""

from functools import partial

import dagster as dg

from corpus_assets.assets import merged_index, metadata
from corpus_assets.assets.graph import Graph
from corpus_assets.assets.recording import Events, Report, Upstream, materialized
from corpus_assets.assets.resource import Builds
from corpus_assets.pipeline.builder import Builder


def export(graph: Graph, layout: str) -> dg.AssetsDefinition:
    @dg.asset(
        **graph.asset(f"export_{layout}"), partitions_def=graph.splits, deps=[graph.key("merged_index")], kinds={"file"}
    )
    def _asset(context: dg.AssetExecutionContext, builds: dg.ResourceParam[Builds]) -> Events:
        """A split in another trainer's layout, under the file names that it looks for."""
        with builds.open(context) as builder:
            yield from materialized(context, builder, _report(layout, builder, graph.corpus, context.partition_key))

    return _asset


def as_upstream(corpus: str, layout: str, split: str) -> Upstream:
    return Upstream(partial(_report, layout), corpus, f"export_{layout}", split)


def _report(layout: str, builder: Builder, corpus: str, split: str) -> Report:
    exported = builder.export(corpus, split, layout)
    size = sum(size for size, _ in exported.files.values())
    described = exported.facts | {"files": len(exported.files), "bytes": size} | metadata.work([exported], size)
    return Report(exported.key, described, [Upstream(merged_index.report, corpus, "merged_index", split)])
