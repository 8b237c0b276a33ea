"""Makes a benchmark input, in a process of its own so that the one that measures stays small. NAME TARGET [SOURCE]"""

import gzip
import itertools
import json
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpus_assets.formats.megatron import write_index
from corpus_assets.sources.compressions import zstd

COPIES = 8


def _texts(corpus: Path) -> Iterator[str]:
    for path in sorted(corpus.glob("parquet/*.parquet")):
        for batch in pq.ParquetFile(path).iter_batches(columns=["text"]):
            yield from batch["text"].to_pylist()


def _write(target: Path, texts: Iterable[str], shards: int = 4, group_rows: int = 1000) -> None:
    table = pa.table({"text": pa.array(texts, pa.large_string()).cast(pa.string())})
    for number in range(shards):
        part = table.slice(number * -(-len(table) // shards), -(-len(table) // shards))
        pq.write_table(part, target / f"{number}.parquet", row_group_size=group_rows, use_dictionary=False)


def corpus(target: Path, folder: Path) -> None:
    """A corpus in the layout that run.py reads, with a document for each file under `folder`."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and 0 < path.stat().st_size < 10**7)
    for kind in ("parquet", "jsonl"):
        (target / kind).mkdir(parents=True)
    for shard in range(8):
        records = [
            {"text": p.read_text("utf-8", "replace"), "id": p.name, "source": folder.name} for p in paths[shard::8]
        ]
        pq.write_table(
            pa.Table.from_pylist(records), target / f"parquet/{shard}.parquet", 1000, use_dictionary=["source"]
        )
        (target / f"jsonl/{shard}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


def compressed(target: Path, corpus: Path) -> None:
    for path in corpus.glob("jsonl/*.jsonl"):
        (target / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), 4))
        (target / f"{path.name}.zst").write_bytes(zstd.compress(path.read_bytes()))


def by_kind(target: Path, corpus: Path) -> None:
    """Some of each corpus beside this one, one after the other."""
    kinds = (_texts(corpus.with_name(name)) for name in ("prose", "multilingual", "code"))
    texts = [text for kind in kinds for text in itertools.islice(kind, 20_000)]
    for name, order in (("length", sorted(texts, key=len)), ("kind", texts)):
        lines = [json.dumps({"text": text}).encode() + b"\n" for text in order]
        (target / f"{name}.jsonl").write_bytes(b"".join(lines))
        pq.write_table(pa.table({"text": order}), target / f"{name}.parquet", row_group_size=1000)
    (target / "kind.jsonl.zst").write_bytes(zstd.compress(b"".join(lines)))
    for part in range(24):
        (target / f"part{part:02}.jsonl.zst").write_bytes(zstd.compress(b"".join(lines[part * 2500 :][:2500])))


def single(target: Path, corpus: Path) -> None:
    one_jsonl(target, corpus, 1)
    one_parquet(target, corpus, 1)


def one_jsonl(target: Path, corpus: Path, count: int = COPIES) -> None:
    with (target / "all.jsonl").open("wb") as joined:
        for path in sorted(corpus.glob("jsonl/*.jsonl")) * count:
            with path.open("rb") as part:
                shutil.copyfileobj(part, joined)


def one_parquet(target: Path, corpus: Path, count: int = COPIES) -> None:
    paths = sorted(corpus.glob("parquet/*.parquet")) * count
    with pq.ParquetWriter(target / "all.parquet", pq.read_schema(paths[0]), use_dictionary=["source"]) as writer:
        for path in paths:
            writer.write_table(pq.read_table(path), 1000)


def copies(target: Path, corpus: Path, count: int = COPIES) -> None:
    """Each differs in a byte of its writer's name, since the store would tokenize identical files once."""
    for path in corpus.glob("parquet/*.parquet"):
        start, _, end = path.read_bytes().rpartition(b"parquet-cpp-arrow")
        for copy in range(count):
            (target / f"{copy}_{path.name}").write_bytes(b"%sparquet-cpp-arr%02d%s" % (start, copy, end))


def zstd_copies(target: Path, corpus: Path) -> None:
    for path in corpus.glob("jsonl/*.jsonl"):
        packed = zstd.compress(path.read_bytes())
        for copy in range(COPIES):
            (target / f"{copy}_{path.name}.zst").write_bytes(packed + zstd.compress(b"\n" * copy))


def line_copies(target: Path, corpus: Path) -> None:
    (target / "parquet").mkdir()
    lines(target / "parquet", corpus)
    copies(target, target, 2 * COPIES)
    shutil.rmtree(target / "parquet")


def tiny(target: Path) -> None:
    _write(target, ["A few words."], 1)


def lines(target: Path, corpus: Path) -> None:
    _write(target, [line for text in _texts(corpus) for line in text.splitlines() if line], group_rows=50_000)


def books(target: Path, corpus: Path) -> None:
    whole = "".join(itertools.islice(_texts(corpus), 40_000))
    _write(target, [whole[start : start + 9_900_000] for start in range(0, len(whole), 9_900_000)], group_rows=4)


def words(target: Path, document_bytes: int = 4000) -> None:
    """300 MB of random letters, the worst case for a cache of words."""
    letters = np.random.default_rng(0).integers(97, 123, (300_000_000 // document_bytes, document_bytes), np.uint8)
    letters[:, ::10] = ord(" ")
    _write(target, [row.tobytes().decode() for row in letters], group_rows=10**7 // document_bytes)


def long_words(target: Path) -> None:
    words(target, 9_900_000)


def installed(target: Path) -> None:
    """Whatever Python, JavaScript and documentation the installed packages hold: text that nothing was tuned on."""
    paths = sorted(Path(sysconfig.get_path("purelib")).rglob("*"))
    texts = (
        path.read_text("utf-8", "replace")
        for path in paths
        if path.suffix in (".py", ".js", ".md", ".rst") and path.is_file()
    )
    _write(target, [text for text in texts if text], group_rows=300)


def dclm(target: Path, corpus: Path) -> None:
    texts = itertools.cycle([text[:1500] for text in _texts(corpus)])
    for number in range(28_000):
        folder = target / f"global-shard_{number // 2800 + 1:02}_of_10" / f"local-shard_{number // 280 % 10}_of_10"
        folder.mkdir(parents=True, exist_ok=True)
        records = ({"text": next(texts), "url": f"page/{number}/{row}", "metadata": {"row": row}} for row in range(5))
        data = "".join(json.dumps(record) + "\n" for record in records).encode()
        (folder / f"shard_{number % 280:08}_processed.jsonl.zst").write_bytes(zstd.compress(data))


def tiny_documents(target: Path) -> None:
    """200M tiny documents, one in ten of them a repeat, and a validation file."""
    for shard in range(200):
        values = np.arange(shard * 10**6, (shard + 1) * 10**6)
        values[::10] //= 7
        pq.write_table(
            pa.table({"text": pa.array(values).cast(pa.string())}),
            target / f"train{shard}.parquet",
            use_dictionary=False,
        )
    pq.write_table(pa.table({"text": pa.array(np.arange(0, 5 * 10**7, 500)).cast(pa.string())}), target / "val.parquet")


def index(target: Path) -> None:
    """10M documents and 10B tokens. The `.bin` is a hole, since a lookup reads only a few pages of it."""
    sizes = np.random.default_rng(0).integers(1, 2000, 10**7, np.int32)
    write_index(target / "p.idx", "uint16", len(sizes), [sizes])
    with (target / "p.bin").open("wb") as tokens:
        tokens.truncate(2 * int(sizes.sum(dtype=np.int64)))


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
