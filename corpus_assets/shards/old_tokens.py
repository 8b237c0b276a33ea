"""Tokens that version 0.1.0 stored. Their facts lack what is needed to refuse a file without reading it again."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.errors import CorpusError
from corpus_assets.readers.options import ReadOptions
from corpus_assets.readers.reading import read_chunks
from corpus_assets.shards.shard import TABLE
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.store import Result, Store


def migrated(store: Store, old: Result, file: SourceFile, source: Path, options: ReadOptions) -> Result | None:
    """The same tokens with those facts. None, and they are discarded, if the file may read differently now."""
    try:
        facts = _facts_from(old.checked(TABLE))
        if file.format.layout == "text":
            # This refuses a file that has separators.
            list(read_chunks(source, file, options))
    except (CorpusError, FileNotFoundError):
        store.discard(old.folder)
        return None
    counts = {options.id_field: facts["ids"], options.source_field: facts["labels"]}
    if file.format.layout in ("parquet", "arrow") and any("." in f and not count for f, count in counts.items()):
        # It may lie in a map.
        store.discard(old.folder)
        return None
    return store.amend(replace(old, facts=old.facts | facts | {"fields": [], "from_map": False}))


def _facts_from(path: Path) -> dict[str, int]:
    largest = ids = labels = 0
    with pa.ipc.open_file(pa.memory_map(str(path))) as table:
        for batch in map(table.get_batch, range(table.num_record_batches)):
            largest = max(largest, pc.max(batch["text_bytes"]).as_py() or 0)
            ids += len(batch) - batch["id"].null_count
            labels += len(batch) - batch["source"].null_count
    return {"largest_bytes": largest, "ids": ids, "labels": labels}
