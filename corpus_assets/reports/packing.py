"""How full the packs are, and what did not get into them."""

from corpus_assets.display import counted
from corpus_assets.formats.manifest import Manifest
from corpus_assets.reports.tables import Table


def packing_table(manifest: Manifest) -> Table | None:
    rows = []
    for name, split in manifest["splits"].items():
        if packing := split.get("packing"):
            dropped, lost = split["documents"] - packing["documents"], split["tokens"] - packing["tokens"]
            counts = packing["length"], packing["packs"], packing["documents_split"], packing["documents_cut"]
            length, packs, *rest = (f"{count:,}" for count in (*counts, dropped, lost))
            rows.append([name, length, packs, f"{packing['fill']:.2%}", *rest])
    columns = ["Split", "Pack length", "Packs", "Fill", "Documents split", "Cut", "Dropped", "Tokens left out"]
    return Table(columns, rows) if rows else None


def packing_losses(manifest: Manifest) -> list[str]:
    """Losses that the config did not ask for by name."""
    notes = []
    for name, split in manifest["splits"].items():
        packing = split.get("packing")
        if packing and packing["documents_too_long"] and "long" not in manifest["recipe"]["pack"]:
            notes.append(
                f"{name} has {counted(packing['documents_too_long'], 'conversation')} of over {packing['length']:,} "
                f"tokens, which the packs leave out ({packing['tokens_too_long'] / split['tokens']:.1%} of its "
                "tokens). Raise pack, or give it long: truncate, split or drop."
            )
    return notes
