"""From the rows read to the tokens kept."""

from corpus_assets.formats.manifest import Split
from corpus_assets.reports.tables import Table, dropped_table

# As they apply. A reason that is not here comes before the cap.
_ORDER = (
    *("bad_record", "filtered", "absent", "null", "transformed_away", "empty", "no_tokens", "nothing_to_train"),
    *("listed", "too_short", "too_long", "holdout", "excluded", "contaminated", "duplicate"),
)


def funnel_table(split: Split) -> Table:
    """A mixture reads no rows, and starts from what it kept and dropped."""
    dropped = split["dropped"]
    reasons = sorted(dropped, key=lambda r: (r == "past_cap", _ORDER.index(r) if r in _ORDER else len(_ORDER)))
    left = read = split["documents"] + sum(dropped.values())
    rows = [["Documents considered" if split["rows_read"] is None else "Rows read", "", f"{read:,}", "100.00%"]]
    for reason, (words, count) in zip(reasons, dropped_table({r: dropped[r] for r in reasons}).rows, strict=True):
        left -= dropped[reason]
        rows.append([f"Less: {words}", count, f"{left:,}", f"{left / read:.2%}"])
    rows.append([f"Kept, with {split['tokens']:,} tokens", "", f"{left:,}", f"{left / read:.2%}"])
    return Table(["Step", "Dropped", "Left", "Share left"], rows)
