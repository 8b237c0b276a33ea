"""`pushed`, for a corpus with `push_to`."""

import time
from typing import Any

import dagster as dg

from corpus_assets.assets import metadata
from corpus_assets.assets.dataset import build_dataset
from corpus_assets.assets.graph import Graph
from corpus_assets.assets.running import Failure, running
from corpus_assets.errors import CorpusError
from corpus_assets.shipping.push import push


def pushed(graph: Graph) -> dg.AssetsDefinition:
    dataset = graph.key("dataset")
    after_dataset = dg.AutomationCondition.eager().allow(dg.AssetSelection.assets(dataset))
    spec = graph.spec(
        "pushed",
        "The build's copy at `push_to`, checked against the manifest. It builds whatever it lacks.",
        [dg.AssetDep(dataset)],
        automation_condition=after_dataset if graph.options.automation_condition else None,
    )

    @dg.multi_asset(
        name=graph.op_name("pushed"),
        specs=[spec.with_io_manager_key(graph.resource_key)],
        required_resource_keys={graph.resource_key},
    )
    def _asset(context: dg.AssetExecutionContext) -> dg.MaterializeResult[Any]:
        with running(context, graph, "dataset") as ledger:
            built, report = build_dataset(context, ledger)
            if not (url := built.plan.project.config.destination(graph.corpus)):
                raise dg.Failure(f"{graph.corpus} no longer has push_to. Reload the definitions.")
            tags = ledger.record_dataset(report)
        # Out here, so that a push holds no lock on the store, and its failure is not taken for the build's.
        started = time.monotonic()
        try:
            done = push(built.plan.folder, url, ledger.builder.pool.progress)
        except (CorpusError, OSError) as error:
            raise Failure(error) from None
        described: metadata.Metadata = {
            "url": metadata.path(done.url),
            "files": done.files,
            "files_sent": done.sent,
            "bytes_sent": done.sent_bytes,
            "seconds": round(time.monotonic() - started, 3),
        }
        return dg.MaterializeResult(
            data_version=dg.DataVersion(built.plan.id), metadata=described, tags=tags, value=done
        )

    return _asset
