"""`build_definitions` as a component, for `defs.yaml`."""

import shutil
from dataclasses import dataclass
from typing import Annotated, Any

import dagster as dg

from corpus_assets.assets.assembly import build_definitions
from corpus_assets.config import CONFIG_NAME, RECIPES


def _described(text: str) -> object:
    return dg.Resolver.default(description=text)


class CorporaScaffolder(dg.Scaffolder):
    def scaffold(self, request: dg.ScaffoldRequest) -> None:
        dg.scaffold_component(request, {"config": CONFIG_NAME})
        config = (request.project_root or request.target_path) / CONFIG_NAME
        if not config.exists():
            shutil.copyfile(RECIPES / "starter.yaml", config)


@dg.scaffold_with(CorporaScaffolder)
@dataclass
class CorporaComponent(dg.Component, dg.Resolvable):
    """The assets, checks, jobs and schedules of the corpora in a corpora.yaml."""

    config: Annotated[str, _described("The config's path, from the project's root.")] = CONFIG_NAME
    deps: Annotated[dict[str, list[str]] | None, _described("For a corpus, the assets that write its files.")] = None
    key_prefix: Annotated[str | None, _described("Goes before every asset key. Separate its parts with /.")] = None
    automation_condition: Annotated[
        dg.AutomationCondition[Any] | None,
        dg.Resolver.default(model_field_type=str | None, description="When to materialize each corpus's dataset."),
    ] = None

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return build_definitions(
            context.project_root / self.config,
            deps=self.deps,
            key_prefix=self.key_prefix,
            automation_condition=self.automation_condition,
        )
