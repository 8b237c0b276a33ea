"""Tokens that version 0.1.0 stored. Their facts lack what is needed to refuse a file without reading it again."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.errors import CorpusError
from corpus_assets.readers.options import ReadOptions
from corpus_assets.readers.reading import read_chunks
from corpus_assets.shards.shard import TABLE, ShardFacts
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.results import Result


def completed_facts(old: Result[ShardFacts], file: SourceFile, source: Path, options: ReadOptions) -> ShardFacts | None:
    """None if the file may read differently now."""
    try:
        table = pa.ipc.open_file(pa.memory_map(str(old.checked(TABLE)))).read_all()
        if file.format.layout == "text":
            # This refuses a file that has separators.
            list(read_chunks(source, file, options))
    except (CorpusError, FileNotFoundError):
        return None
    ids, labels = (len(table) - table[name].null_count for name in ("id", "source"))
    may_lie_in_map = ("." in options.id_field and not ids) or ("." in options.source_field and not labels)
    if may_lie_in_map and file.format.layout in ("parquet", "arrow"):
        return None
    largest = pc.max(table["text_bytes"]).as_py() or 0
    return {**old.facts, "largest_bytes": largest, "ids": ids, "labels": labels, "fields": [], "from_map": False}
