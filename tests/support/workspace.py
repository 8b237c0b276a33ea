import contextlib
import io
import json
import os
import random
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus_assets.cli.main import run
from corpus_assets.config import load_config
from corpus_assets.errors import CorpusError
from corpus_assets.pipeline.builder import open_builder
from corpus_assets.pipeline.project import Project
from corpus_assets.workers.progress import Progress

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
SHARED = ROOT.parent / "shared" / "megatron"
GOLDEN = SHARED / "meg-gpt2-openwebtext_text_document"
TINY = {"vocab": str(SHARED / "gpt2-tiny-vocab.json"), "merges": str(SHARED / "gpt2-tiny-merges.txt")}
needs_golden_files = pytest.mark.skipif(
    not SHARED.exists(), reason="Megatron's golden files are not beside the checkout"
)
EOD = 256
"""Of the `bytes` tokenizer."""


class Workspace:
    """A folder with shards and a config that has one corpus, `c`, unless a test writes its own."""

    def __init__(self, folder):
        self.folder = folder
        self.store = folder / "data" / "_store"
        self.latest = folder / "data" / "c" / "latest"
        self.environment = {}

    def write(self, name, content):
        """Bytes and text as they are; a list of texts or records as JSONL or Parquet, by the name."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            records = [record if isinstance(record, dict) else {"text": record} for record in content]
            if name.endswith(".parquet"):
                pq.write_table(pa.Table.from_pylist(records), path, row_group_size=7)
                return path
            content = "".join(json.dumps(record) + "\n" for record in records)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def configure(self, splits="in/*", top=None, **corpus):
        splits = splits if isinstance(splits, dict) else {"train": splits}
        splits = {name: split if isinstance(split, dict) else {"files": split} for name, split in splits.items()}
        self.configure_all({"c": {"tokenizer": "bytes", "splits": splits} | corpus}, **top or {})

    def configure_all(self, corpora, **top):
        self.write("corpora.yaml", json.dumps({"corpora": corpora} | top, default=str))

    @contextlib.contextmanager
    def builder(self):
        with open_builder(Project(load_config(self.folder / "corpora.yaml")), Progress()) as builder:
            yield builder

    def build(self, corpus="c"):
        with self.builder() as builder:
            return builder.dataset(corpus)

    def tokenized(self, corpus="c"):
        """Builds, and returns the files that this took tokenizing."""
        return [shard.file.name for shard in self.build(corpus).plan.shards if not shard.result.reused]

    def failure(self, corpus="c"):
        with pytest.raises(CorpusError) as caught:
            self.build(corpus)
        return str(caught.value)

    def texts(self, split="train", corpus="c"):
        """The documents of a build with the `bytes` tokenizer, without markers."""
        folder = self.folder / "data" / corpus / "latest"
        documents = [document for prefix in self.prefixes(split, corpus) for document in read_pair(folder / prefix)]
        return [bytes(id for id in document if id < 256).decode() for document in documents]

    def prefixes(self, split="train", corpus="c"):
        return [pair["prefix"] for pair in self.manifest(corpus)["splits"][split]["pairs"]]

    def made(self, corpus="c"):
        """Builds, and returns the kinds of result that this took making."""
        return sorted(
            {result.folder.parent.name for result in self.build(corpus).results.values() if not result.reused}
        )

    def manifest(self, corpus="c"):
        return json.loads((self.folder / "data" / corpus / "latest" / "manifest.json").read_text())

    def origins(self, split="train", corpus="c"):
        return pq.read_table(self.folder / "data" / corpus / "latest" / f"{split}.documents.parquet").to_pylist()

    def published(self, corpus="c"):
        """Every byte of the latest build that must be the same on any machine."""
        folder = self.folder / "data" / corpus / "latest"
        return {
            name: (folder / name).read_bytes() for name in ("manifest.json", "DONE", *self.manifest(corpus)["outputs"])
        }

    def cli(self, *words, status=0):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                code = run([str(word) for word in words])
            except SystemExit as stop:
                code = stop.code
        assert code == status, err.getvalue() + out.getvalue()
        return SimpleNamespace(out=out.getvalue(), err=err.getvalue())

    def start(self, program, *words, **options):
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": self.folder}
        # A shell that runs the tests in the background has them ignore Ctrl-C, and their children would too.
        defaults["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"} | self.environment
        return subprocess.Popen([BIN / program, *map(str, words)], env=environment, **defaults | options)

    def command(self, program, *words, status=0, **options):
        """Runs a real process, and returns all that it printed."""
        with self.start(program, *words, **options) as process:
            output = process.communicate(timeout=600)[0]
        assert process.returncode == status, output
        return output

    def materialize(self, selection, *words, status=0):
        arguments = "asset", "materialize", "-m", "corpus_assets.definitions", "--select", selection, *words
        return self.command("dagster", *arguments, status=status)

    def status(self, corpus="c"):
        return json.loads(self.cli("status", corpus, "--json").out)["corpora"][corpus]


def read_pair(prefix):
    """Each sequence's ids, read straight from the layout that Megatron documents."""
    index, data = Path(f"{prefix}.idx").read_bytes(), Path(f"{prefix}.bin").read_bytes()
    magic, version, code, count, _ = struct.unpack_from("<9sQBQQ", index)
    assert (magic, version) == (b"MMIDIDX\0\0", 1)
    sizes, offsets = (
        struct.unpack_from(f"<{count}i", index, 34),
        struct.unpack_from(f"<{count}q", index, 34 + 4 * count),
    )
    dtype = {8: "<u2", 4: "<i4"}[code]
    return [np.frombuffer(data, dtype, size, offset).tolist() for size, offset in zip(sizes, offsets, strict=True)]


def write_pair(prefix, sequences, dtype="<u2", boundaries=None):
    """A pair as someone else's tool would write it."""
    sizes = np.array([len(sequence) for sequence in sequences], "<i4")
    offsets = (np.cumsum(sizes, dtype="<i8") - sizes) * np.dtype(dtype).itemsize
    boundaries = np.array(range(len(sequences) + 1) if boundaries is None else boundaries, "<i8")
    header = struct.pack("<9sQBQQ", b"MMIDIDX\0\0", 1, {"<u2": 8, "<i4": 4}[dtype], len(sizes), len(boundaries))
    Path(f"{prefix}.idx").write_bytes(header + sizes.tobytes() + offsets.tobytes() + boundaries.tobytes())
    Path(f"{prefix}.bin").write_bytes(b"".join(np.array(sequence, dtype).tobytes() for sequence in sequences))
    return prefix


def pair_bytes(prefix):
    return Path(f"{prefix}.bin").read_bytes(), Path(f"{prefix}.idx").read_bytes()


def sentences(count, seed=0, words=30):
    dice = random.Random(seed)
    vocabulary = [
        "the",
        "of",
        "token",
        "shard",
        "isn't",
        "café",
        "数据",
        "Привет",
        "42",
        "3.14",
        "😀",
        "\n",
        "  ",
        "f(x)",
    ]
    return [f"{seed}.{n} " + " ".join(dice.choices(vocabulary, k=dice.randint(1, words))) for n in range(count)]


def flip_bit(path, position=None):
    os.chmod(path, 0o644)
    with open(path, "r+b") as file:
        position = os.path.getsize(path) // 2 if position is None else position
        byte = os.pread(file.fileno(), 1, position)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 1]), position)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=120, every=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(every)
    return found
