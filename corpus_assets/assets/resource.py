"""The resource through which assets reach the config and the store, and other assets reach a build."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg

from corpus_assets.config import load_config
from corpus_assets.pipeline.project import Project

if TYPE_CHECKING:
    from corpus_assets.samples import Build

PINS_TAG = "corpus-assets/pins"
# More than can be published between two steps of one run.
_RECENT_BUILDS = 50


class CorpusResource(dg.ConfigurableIOManager):
    """A corpora.yaml. As the I/O manager of `dataset`, it gives downstream assets a `corpus_assets.samples.Build`."""

    config_file: str | None = None

    def project(self, run_tags: Mapping[str, str] | None = None) -> Project:
        """Read afresh each time, since a code server outlives edits to the config and the arrival of files."""
        config = load_config(Path(self.config_file) if self.config_file else None)
        return Project(config, pins=(run_tags or {}).get(PINS_TAG))

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        """The asset has published its build already."""

    def load_input(self, context: dg.InputContext) -> "Build":
        from corpus_assets.samples import open_build

        latest = self.project().latest(context.asset_key.path[-2])
        build = _materialized_build(context)
        return open_build(latest.parent / "builds" / build if build else latest)


def _materialized_build(context: dg.InputContext) -> str | None:
    """The build that this run made, or else the last that Dagster recorded. `latest` may have moved on."""
    try:
        records = context.instance.fetch_materializations(context.asset_key, _RECENT_BUILDS).records
    except dg.DagsterInvariantViolationError:
        # `load_asset_value` may be called without an instance.
        return None
    with suppress(dg.DagsterInvariantViolationError):
        records = [record for record in records if record.run_id == context.step_context.run_id] or records
    event = records[0].asset_materialization if records else None
    return Path(str(event.metadata["path"].value)).name if event and "path" in event.metadata else None
