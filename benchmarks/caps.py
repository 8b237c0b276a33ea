"""A capped build against an uncapped one of just the files that it needs, from a server that is slow per connection."""

import filecmp
import functools
import json
import threading
import time
from collections.abc import Iterator
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from measuring import BUILD, Case, Row, configure, measure, remove, require, run
from setting import Setting

FILES, NEEDED = 32, 24
SECONDS_PER_FILE = 1.0


class _Slow(SimpleHTTPRequestHandler):
    asked: set[str]

    def copyfile(self, source: Any, target: Any) -> None:
        self.asked.add(self.path)
        data = source.read()
        step = len(data) // 20 + 1
        try:
            for start in range(0, len(data), step):
                time.sleep(SECONDS_PER_FILE / 20)
                target.write(data[start : start + step])
        except ConnectionError:
            pass

    def log_message(self, *_: Any) -> None:
        pass


def caps(setting: Setting) -> Iterator[Row]:
    source = min((setting.corpora / "prose" / "parquet").glob("*.parquet"))
    table = pq.read_table(source, columns=["text"])
    rows = len(table) // FILES
    Path("served").mkdir()
    for number in range(FILES):
        part: pa.Table = table.slice(number * rows, rows)
        pq.write_table(part, f"served/{number:02}.parquet")
        Path(f"served/{number:02}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in part.to_pylist()))
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Slow, directory="served")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for ending in ("jsonl", "parquet"):
            urls = [f"http://127.0.0.1:{server.server_port}/{number:02}.{ending}" for number in range(FILES)]
            yield _compared(urls, ending, setting.repeats)
        server.shutdown()


def _compared(urls: list[str], ending: str, repeats: int) -> Row:
    def cold(**split: Any) -> Case:
        def before() -> None:
            remove("data", "corpora.lock")
            configure("", split=split)
            _Slow.asked = set()

        return Case(BUILD, before)

    uncapped = cold(files=urls[:NEEDED])
    run(uncapped)
    tokens = json.loads(Path("data/c/latest/manifest.json").read_text())["splits"]["train"]["tokens"]
    Path("data/c/latest/train.bin").replace("expected.bin")
    runs = measure({"uncapped": uncapped, "capped": cold(files=urls, max_tokens=tokens)}, repeats)
    require(filecmp.cmp("expected.bin", "data/c/latest/train.bin", shallow=False), "a capped build")
    ratio, in_vain = runs["capped"].seconds / runs["uncapped"].seconds, len(_Slow.asked) - NEEDED
    return Row(
        f"A cap that needs {NEEDED} of {FILES} slow .{ending} downloads, against just those without a cap",
        f"{ratio:.2f}× the time, {in_vain} fetched in vain",
        "2 in vain",
        in_vain <= 2,
    )
