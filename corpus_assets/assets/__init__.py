"""The Dagster face of the pipeline: assets, checks, jobs and schedules."""

import importlib
from typing import TYPE_CHECKING

from corpus_assets.assets.assembly import build_definitions

if TYPE_CHECKING:
    from corpus_assets.assets.component import CorporaComponent

__all__ = ["CorporaComponent", "build_definitions"]


def __getattr__(name: str) -> object:
    # Only projects that use the component pay for loading it.
    if name != "CorporaComponent":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.component").CorporaComponent


def __dir__() -> list[str]:
    # This is how `dg` finds the component.
    return __all__
