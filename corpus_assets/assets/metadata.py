"""Pieces of materialization metadata that several assets share."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from corpus_assets.display import printable
from corpus_assets.formats.manifest import Amounts, summed
from corpus_assets.reports.tables import Table, dropped_table
from corpus_assets.store.results import Result

Metadata = dict[str, Any]


def work(results: Sequence[Result[Any]], count_bytes: int) -> Metadata:
    """The time is that of making the results, whenever that was."""
    seconds = sum(result.seconds for result in results)
    return {
        "path": path(results[0].folder if len(results) == 1 else results[0].folder.parent),
        "reused": all(result.reused for result in results),
        "seconds": round(seconds, 3),
        "megabytes_per_second": round(count_bytes / 1e6 / max(seconds, 1e-6), 1),
    }


def totals(parts: Collection[Amounts]) -> Metadata:
    sums = summed(parts)
    return {**sums, "bytes_per_token": round(sums["text_bytes"] / max(sums["tokens"], 1), 3)}


def dropped(counts: dict[str, int]) -> Metadata:
    return {"dropped": table(dropped_table(counts))} if counts else {}


def path(location: Path | str) -> dg.MetadataValue[Any]:
    return dg.MetadataValue.path(printable(str(location)))


def table(content: Table) -> dg.MetadataValue[Any]:
    """A table value and not Markdown, so that no label can be read as markup."""
    return dg.TableMetadataValue(
        [dg.TableRecord(dict(zip(content.columns, row, strict=True))) for row in content.rows],
        dg.TableSchema([dg.TableColumn(name) for name in content.columns]),
    )
