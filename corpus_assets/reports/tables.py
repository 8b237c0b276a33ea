"""The tables that the report, Dagster's metadata and the terminal all show. Every cell is plain text."""

from collections.abc import Collection
from dataclasses import dataclass

from corpus_assets.display import printable, quoted, shortened, size
from corpus_assets.formats.manifest import Amounts, Lengths, ListReport, Manifest, Split, Totals, summed, trained_tokens

# The manifest has them all.
MOST_LABELS = 25
# In the order in which they apply.
REASONS = {
    "bad_record": "a bad record, skipped",
    "filtered": "not chosen by where",
    "absent": "the row has no text field",
    "null": "the text is null",
    "transformed_away": "the transform returned None",
    "empty": "the text is empty",
    "no_tokens": "the text gives no tokens",
    "nothing_to_train": "the conversation has nothing to train on",
    "listed": "in the drop list",
    "too_short": "under min_length",
    "too_long": "over max_length",
    "holdout": "on the other side of a holdout",
    "excluded": "also in an excluded split",
    "contaminated": "shares words with a benchmark",
    "duplicate": "a duplicate of an earlier document",
    "past_cap": "past the cap",
}


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """How many columns, from the left, hold text. The rest hold numbers."""


def cell(text: str, width: int = 100) -> str:
    return printable(shortened(text, width))


def bytes_per_token(facts: Amounts) -> str:
    return f"{facts['text_bytes'] / facts['tokens']:.2f}" if facts["tokens"] else "-"


def amounts(facts: Amounts) -> list[str]:
    return [f"{facts['documents']:,}", f"{facts['tokens']:,}", size(facts["text_bytes"]), bytes_per_token(facts)]


AMOUNTS = ["Documents", "Tokens", "Text", "Bytes per token"]


def largest_labels(by_source: dict[str, Amounts]) -> list[tuple[str, Amounts]]:
    ranked = sorted(by_source.items(), key=lambda item: -item[1]["tokens"])
    if len(ranked) <= MOST_LABELS + 1:
        return ranked
    rest = [facts for _, facts in ranked[MOST_LABELS:]]
    return [*ranked[:MOST_LABELS], (f"({len(rest):,} other labels)", summed(rest))]


def sources_table(facts: Totals) -> Table:
    labels = largest_labels(facts["by_source"])
    rows = [
        [cell(label, 60) or '""', *amounts(totals), f"{totals['tokens'] / max(facts['tokens'], 1):.2%}"]
        for label, totals in labels
    ]
    return _with_trained(Table(["Source", *AMOUNTS, "Share of tokens"], rows), [totals for _, totals in labels])


def _with_trained(table: Table, parts: Collection[Amounts]) -> Table:
    """`parts` are those of its rows."""
    if not any("trained_tokens" in part for part in parts):
        return table
    cells = [f"{trained_tokens(part):,} ({trained_tokens(part) / max(part['tokens'], 1):.0%})" for part in parts]
    rows = [[*row, trained] for row, trained in zip(table.rows, cells, strict=True)]
    return Table([*table.columns, "Trained tokens"], rows)


def percentiles_table(facts: Lengths) -> Table:
    names = {"0": "shortest", "100": "longest"}
    rows = [
        [names.get(percent, f"p{percent}"), f"{length:,}"] for percent, length in facts["length_percentiles"].items()
    ]
    return Table(["Percentile", "Tokens"], rows)


def contexts_table(facts: Lengths) -> Table:
    rows = [
        [
            f"{row['context']:,}",
            # Rounded down, so that 100% means all.
            f"{int(row['share_that_fits'] * 10_000 + 1e-9) / 10_000:.2%}",
            f"{row['tokens_lost_to_truncation']:,}",
            f"{row['packed_samples']:,}",
        ]
        for row in facts["contexts"]
    ]
    return Table(["Context", "Documents that fit", "Tokens lost if truncated", "Packed samples"], rows, 0)


def dropped_table(dropped: dict[str, int]) -> Table:
    return Table(
        ["Reason", "Rows"],
        [[REASONS.get(reason, reason.replace("_", " ")), f"{count:,}"] for reason, count in dropped.items()],
    )


def benchmarks_table(facts: Split) -> Table:
    rows = [
        [cell(found["name"]), f"{found['items']:,}", f"{found['unchecked']:,}", f"{found['documents']:,}"]
        for found in facts.get("contamination", ())
    ]
    return Table(["Benchmark", "Items", "Unchecked items", "Documents dropped"], rows)


def drop_note(report: ListReport) -> str:
    names = quoted([entry["file"] for entry in report["files"]], 3)
    if not report["entries"]:
        return f"The list {names} is empty."
    found = f"{report['unmatched']:,} of {report['entries']:,}"
    return f"{found} entries of {names} matched nothing in the field {quoted([report['field']])}."


def mixture_table(facts: Split) -> Table:
    rows = [
        [
            p["from"],
            "all" if p["weight"] is None else f"{p['weight']:g}",
            f"{p['documents']:,}",
            f"{p['tokens']:,}",
            f"{p['tokens'] / facts['tokens']:.2%}",
            f"{p['epochs']:.3g}",
        ]
        for p in facts["mixture"]
    ]
    return Table(["From", "Weight", "Documents", "Tokens", "Share", "Epochs"], rows)


def splits_table(manifest: Manifest) -> Table:
    rows = []
    for name, split in manifest["splits"].items():
        # Rows on the other side of a holdout are not lost.
        dropped = sum(count for reason, count in split["dropped"].items() if reason != "holdout")
        rows.append([name, *amounts(split), f"{split['length_percentiles']['50']:,}", f"{dropped:,}"])
    return _with_trained(Table(["Split", *AMOUNTS, "Median length", "Dropped rows"], rows), manifest["splits"].values())
