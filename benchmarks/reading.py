"""Times each reader beside the bare library, without tokenizing. Script: `write`, `ours` or `bare`, and a file."""

import bz2
import csv
import io
import itertools
import json
import lzma
import sys
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path

from measuring import Case, Row, measure, remove, require
from setting import Setting

TEXT_BYTES = 30_000_000
FILES = {
    "xz": ("a.jsonl.xz", "lzma"),
    "bzip2": ("a.jsonl.bz2", "bz2"),
    "CSV": ("a.csv", "csv"),
    "TSV": ("a.tsv", "csv"),
    "JSON array": ("a.json", "json"),
    "Feather": ("a.feather", "pyarrow"),
    "Older Arrow stream": ("a.arrow", "pyarrow"),
    "tar of text": ("text.tar", "tarfile"),
    "tar of JSONL": ("jsonl.tar", "tarfile and json"),
}


def readers(setting: Setting) -> Iterator[Row]:
    script = ["python", Path(__file__).absolute()]
    for title, (name, library) in FILES.items():
        for copies, path in ((1, name), (10, f"ten-{name}")):
            measure({name: Case([*script, "write", path, setting.corpora / "prose", copies])}, 1)
        cases = {side: Case([*script, side, name]) for side in ("ours", "bare")}
        runs = measure(cases | {"ten": Case([*script, "ours", f"ten-{name}"], once=True)}, setting.repeats)
        (ours, rows), (bare, bare_rows), (_, ten_rows) = (json.loads(run.output) for run in runs.values())
        require(10 * rows == 10 * bare_rows == ten_rows, title)
        small, large = runs["ours"].megabytes, runs["ten"].megabytes
        speeds = f"{TEXT_BYTES / ours / 1e6:,.0f} MB per CPU second, {bare / ours:.2f}× bare {library}"
        memory = f"{small:,.0f} MB, and {large:,.0f} MB at ten times the size"
        yield Row(title, f"{speeds}; {memory}", "memory 1.25×", large <= 1.25 * small)
        remove(name, f"ten-{name}")


def write(path: Path, corpus: Path, copies: int) -> None:
    import pyarrow as pa

    records, size = [], 0
    lines = itertools.chain.from_iterable(shard.open() for shard in sorted(corpus.glob("jsonl/*.jsonl")))
    for number, line in enumerate(itertools.cycle(lines)):
        records.append({"id": str(number), "text": json.loads(line)["text"]})
        if (size := size + len(records[-1]["text"].encode())) >= TEXT_BYTES:
            break
    jsonl = "".join(json.dumps(record) + "\n" for record in records).encode()
    if path.suffix in (".xz", ".bz2"):
        path.write_bytes((lzma.compress(jsonl, preset=1) if path.suffix == ".xz" else bz2.compress(jsonl)) * copies)
    elif path.suffix in (".csv", ".tsv"):
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, ["id", "text"], delimiter=_delimiter(path))
            writer.writeheader()
            writer.writerows(records * copies)
    elif path.suffix == ".json":
        with path.open("w") as file:
            json.dump(records * copies, file, indent=2)
    elif path.suffix == ".tar":
        members = [("jsonl", jsonl)] if "jsonl" in path.name else [("txt", r["text"].encode()) for r in records]
        with tarfile.open(path, "w") as archive:
            for number, (ending, data) in enumerate(members * copies):
                entry = tarfile.TarInfo(f"{number}.{ending}")
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
    else:
        table, is_feather = pa.Table.from_pylist(records), path.suffix == ".feather"
        options = pa.ipc.IpcWriteOptions(compression="lz4" if is_feather else None, use_legacy_format=not is_feather)
        with (pa.ipc.new_file if is_feather else pa.ipc.new_stream)(path, table.schema, options=options) as writer:
            writer.write_table(pa.concat_tables([table] * copies), max_chunksize=1000)


def _delimiter(path: Path) -> str:
    return "\t" if path.suffix == ".tsv" else ","


def _bare_rows(path: Path) -> int:
    import pyarrow as pa

    if path.suffix in (".xz", ".bz2"):
        file = (lzma if path.suffix == ".xz" else bz2).open(path)
        return sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))
    if path.suffix in (".csv", ".tsv"):
        return sum(1 for _ in csv.reader(path.open(newline=""), delimiter=_delimiter(path))) - 1
    if path.suffix == ".json":
        return len(json.loads(path.read_bytes()))
    if path.suffix == ".tar":
        with tarfile.open(path, "r|") as archive:
            members = map(archive.extractfile, archive)
            if "jsonl" in path.name:
                return sum(1 for member in members for _ in map(json.loads, member))
            return sum(1 for member in members if member.read() is not None)
    return len((pa.ipc.open_file if path.suffix == ".feather" else pa.ipc.open_stream)(pa.OSFile(str(path))).read_all())


def read(side: str, path: Path) -> None:
    from corpus_assets.readers import arrow_ipc, delimited, jsonl, plain, tar  # noqa: F401
    from corpus_assets.readers.options import ReadOptions
    from corpus_assets.readers.reading import read_chunks
    from corpus_assets.sources.files import SourceFile

    chunks = read_chunks(path, SourceFile(path.name, str(path), path.stat().st_size), ReadOptions(separator="none"))
    started = time.process_time()
    rows = _bare_rows(path) if side == "bare" else sum(len(b.rows) for chunk in chunks for b in chunk.parse())
    print([time.process_time() - started, rows])


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
    else:
        read(sys.argv[1], Path(sys.argv[2]))
