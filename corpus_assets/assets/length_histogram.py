"""`length_histogram`."""

import dagster as dg

from corpus_assets.assets import metadata, token_counts
from corpus_assets.assets.graph import Graph, shards_behind
from corpus_assets.assets.recording import Events, Report, Upstream, materialized
from corpus_assets.assets.resource import Builds
from corpus_assets.pipeline.builder import Builder
from corpus_assets.reports import tables
from corpus_assets.reports.plot_names import CONVERGENCE, HISTOGRAM, data_uri


def length_histogram(graph: Graph) -> dg.AssetsDefinition:
    @dg.asset(
        **graph.asset("length_histogram"),
        partitions_def=graph.splits,
        deps=graph.from_shards("token_counts"),
        kinds={"numpy"},
    )
    def _asset(context: dg.AssetExecutionContext, builds: dg.ResourceParam[Builds]) -> Events:
        """The lengths of what a split finally holds: plot, exact percentiles, and fit to context lengths."""
        with builds.open(context) as builder:
            yield from materialized(context, builder, report(builder, graph.corpus, context.partition_key))

    return _asset


def report(builder: Builder, corpus: str, split: str) -> Report:
    histogram = builder.histogram(corpus, split)
    facts, percentiles = histogram.facts, histogram.facts["length_percentiles"]
    described: metadata.Metadata = {
        name: dg.MetadataValue.md(f"![{name}]({data_uri(histogram.folder / file)})")
        for name, file in (("plot", HISTOGRAM), ("convergence", CONVERGENCE))
        if file in histogram.files
    }
    described |= metadata.totals(facts) | metadata.work([histogram], facts["text_bytes"])
    described |= {"median_length": percentiles["50"], "p99_length": percentiles["99"], "longest": percentiles["100"]}
    described |= {
        "percentiles": metadata.table(tables.percentiles_table(facts)),
        "contexts": metadata.table(tables.contexts_table(facts)),
        "by_source": metadata.table(tables.sources_table(facts)),
    }
    shards = shards_behind(builder.project, corpus, split)
    return Report(
        histogram.key, described, [Upstream(token_counts.report, name, "token_counts", key) for name, key in shards]
    )
