"""`report.html`: one page that needs no other file."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from ruamel.yaml import YAML

from corpus_assets.display import printable
from corpus_assets.formats.manifest import PLOTS, Manifest, Source
from corpus_assets.reports import tables
from corpus_assets.reports.examples import examples_of
from corpus_assets.reports.funnel import funnel_table
from corpus_assets.reports.notes import describe_eod, unreached_caps
from corpus_assets.reports.packing import packing_losses, packing_table
from corpus_assets.reports.plot_names import CONVERGENCE, HISTOGRAM, data_uri, snapshot_name
from corpus_assets.reports.tables import Table, cell
from corpus_assets.reports.trainers import trainer_lines

# The manifest has them all.
MOST_FILES = 100


def render_page(manifest: Manifest, checks: Sequence[Any], engines: list[str], folder: Path, draft: Path) -> bytes:
    """`folder` is where the build will be, and `draft` where its files are now."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    sources = manifest["sources"]
    bad_records = [bad for source in sources for bad in source["bad_records"]][:MOST_FILES]
    drop = manifest.get("drop")
    entries = drop["unmatched_examples"] if drop else []
    unmatched = [[cell(f"{entry['file']}, line {entry['row'] + 1:,}"), cell(entry["value"], 200)] for entry in entries]
    page = template.render(
        manifest=manifest,
        totals=tables.splits_table(manifest),
        eod=describe_eod(manifest, draft),
        unreached_caps=unreached_caps(manifest),
        packing=packing_table(manifest),
        packing_losses=packing_losses(manifest),
        lines=trainer_lines(manifest, folder),
        checks=checks,
        engines=engines,
        splits={name: _split(manifest, name, draft) for name in manifest["splits"]},
        recipe=_as_yaml({manifest["corpus"]: manifest["recipe"]} | manifest["mixed_recipes"]),
        files=Table(["File", "Revision or hash", *tables.AMOUNTS], [*map(_file_row, sources[:MOST_FILES])], 2),
        bad_records=Table(
            ["Record", "Cause"], [[cell(bad["where"], 200), cell(bad["cause"])] for bad in bad_records], 2
        ),
        drop_note=drop and tables.drop_note(drop),
        unmatched=Table(["List", "Unmatched entry"], unmatched, 2),
        surrogates=sum(source["surrogates_replaced"] for source in sources),
    )
    return printable(page, keep_lines=True).encode()


def _file_row(source: Source) -> list[str]:
    version = source["revision"] or source["hash"].partition(":")[2]
    return [cell(source["file"], 200), version[:8], *tables.amounts(source)]


def _split(manifest: Manifest, name: str, folder: Path) -> dict[str, object]:
    facts, plots = manifest["splits"][name], folder / PLOTS
    convergence = plots / f"{name}.{CONVERGENCE}"
    examples = [
        [
            cell(f"{e['file']}, row {e['row']:,}"),
            e["also_in"]["split"],
            cell("{file}, row {row:,}".format(**e["also_in"])),
        ]
        for e in (facts["overlap"]["examples"] if "overlap" in facts else ())
    ]
    return {
        "facts": facts,
        "histogram": data_uri(plots / f"{name}.{HISTOGRAM}"),
        "convergence": convergence.exists() and data_uri(convergence),
        "snapshots": [data_uri(plots / f"{name}.{snapshot_name(s['documents'])}") for s in facts["snapshots"]],
        "percentiles": tables.percentiles_table(facts),
        "contexts": tables.contexts_table(facts),
        "sources": tables.sources_table(facts),
        "examples": examples_of(manifest, name, folder),
        "dropped": funnel_table(facts),
        "mixture": "mixture" in facts and tables.mixture_table(facts),
        "benchmarks": tables.benchmarks_table(facts),
        "shared": [
            [
                (cell("Document: {file}, row {row:,}".format(**example)), example["text"]),
                (cell("Benchmark: {file}, row {row:,}, {field}".format(**example["item"])), example["item"]["text"]),
            ]
            for found in facts.get("contamination", ())
            for example in found["examples"]
        ][:MOST_FILES],
        "overlap": Table(["Document", "Also in", "As"], examples, 3),
    }


def _as_yaml(content: dict[str, Any]) -> str:
    text, writer = io.StringIO(), YAML()
    writer.width = 4096
    writer.dump(content, text)
    return text.getvalue()
