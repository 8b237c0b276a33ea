"""From the rows read to the tokens kept."""

from corpus_assets.formats.manifest import Split
from corpus_assets.reports.tables import REASONS, Table, dropped_table


def funnel_table(split: Split) -> Table:
    """A mixture reads no rows, and starts from what it kept and dropped."""
    dropped = split["dropped"]
    # One that is not listed comes last.
    reasons = [*(reason for reason in REASONS if reason in dropped), *sorted(dropped.keys() - REASONS.keys())]
    left = read = split["documents"] + sum(dropped.values())
    rows = [["Documents considered" if split["rows_read"] is None else "Rows read", "", f"{read:,}", "100.00%"]]
    for reason, (words, count) in zip(reasons, dropped_table({r: dropped[r] for r in reasons}).rows, strict=True):
        left -= dropped[reason]
        rows.append([f"Less: {words}", count, f"{left:,}", f"{left / read:.2%}"])
    rows.append([f"Kept, with {split['tokens']:,} tokens", "", f"{left:,}", f"{left / read:.2%}"])
    return Table(["Step", "Dropped", "Left", "Share left"], rows)
