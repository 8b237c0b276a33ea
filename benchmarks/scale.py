"""Many files, many documents, large indexes, and the daemon and a cluster."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measuring import (
    BIN,
    BUILD,
    CORES,
    Case,
    Row,
    Run,
    cold,
    configure,
    evict,
    materialize,
    measure,
    remove,
    require,
    run,
)
from setting import Setting


def many_files(setting: Setting) -> Iterator[Row]:
    folder, load = setting.made("dclm", "prose"), Case(["python", "-c", "import corpus_assets.definitions"])
    Path("new").mkdir()
    demo = measure({"": load}, setting.repeats)[""].seconds
    configure(folder, split={"files": [f"{folder}/**/*.jsonl.zst", "new/*"]})
    Path("new/0.jsonl").write_text('{"text": "one"}\n')
    extra = measure({"": load}, setting.repeats)[""].seconds - demo
    yield Row("28,000 files: loading the definitions, beyond the demo's", f"{extra:.1f} s", "3 s", extra < 3)
    Path("home").mkdir()
    case = Case(materialize(), environment={"DAGSTER_HOME": str(Path("home").absolute())})
    built, again = run(case), run(case)
    yield Row(
        "Cold build, recorded in an instance",
        f"{built.seconds:.0f} s, {built.megabytes:.0f} MB",
        "120 s",
        built.seconds < 120,
    )
    yield Row("Unchanged rerun", f"{again.seconds:.1f} s, {again.megabytes:.0f} MB", "15 s", again.seconds < 15)
    yield Row("`status`", f"{run(Case(['corpus-assets', 'status'])).seconds:.1f} s")
    Path("new/1.jsonl").write_text('{"text": "two"}\n')
    added = run(Case(BUILD))
    require("1 tokenized, 28,001 reused" in added.output, "one new file")
    yield Row("One new file: only it is tokenized, and the split is merged again", f"{added.seconds:.0f} s")


def many_documents(setting: Setting) -> Iterator[Row]:
    folder = setting.made("tiny_documents")

    def built(files: list[str], **options: object) -> Run:
        splits = {"train": {"files": files} | options, "val": {"files": f"{folder}/val*"}}
        Path("corpora.yaml").write_text(json.dumps({"corpora": {"c": {"tokenizer": "bytes", "splits": splits}}}))
        remove("data")
        return run(Case(BUILD))

    def shown(found: Run) -> str:
        return f"{found.seconds:.0f} s, {found.megabytes:,.0f} MB"

    files = [f"{folder}/train{shard}.parquet" for shard in range(200)]
    yield Row("50M tiny documents: plain build", shown(built(files[:50])))
    few, more, most = (built(files[:count], exclude="val", dedup=True, shuffle=1) for count in (20, 50, 200))
    yield Row("With exclude, dedup and shuffle: the whole build", shown(more), "1.2 GB", more.megabytes < 1200)
    yield Row("The same for 20M", shown(few))
    yield Row("The same for 200M", shown(most), "1.2 times the memory", most.megabytes < 1.2 * few.megabytes)


def lookups(setting: Setting) -> Iterator[Row]:
    prefix = setting.made("index") / "p"
    sample = ["corpus-assets", "sample", "--flavor", "core", "--split", "1"]

    def blend(count: int) -> Case:
        paths = [word for number in range(count) for word in ((number + 1) ** 0.5, prefix)]
        wanted = "--train-samples", 10**8 + 1, "--sample-id-range", 10**8, 10**8 + 1
        return Case([*sample, "--data-path", *paths, "--seq-length", 2048, *wanted, "--print-tokens"], once=True)

    run(Case(BUILD))
    step = "--seq-length", 2048, "--sample-id-range", 32, 64, "--train-samples"
    cases = {
        "`--help`": Case(["corpus-assets", "--help"]),
        "`status` on the demo": Case(["corpus-assets", "status"]),
        "`sample` on the demo": Case([*sample, "--data-path", "data/demo/latest/train", *step, 100]),
        "index": Case(
            [*sample, "--data-path", prefix, *step, 4_000_000, "--print-tokens"], lambda: evict(f"{prefix}.idx")
        ),
        3: blend(3),
        30: blend(30),
    }
    for name, found in measure(cases, setting.repeats).items():
        if name == "index":
            is_met = found.seconds < 2 and found.megabytes < 774
            measured = f"{found.seconds:.2f} s, {found.megabytes:.0f} MB"
            yield Row("`sample` among 10M documents and 10B tokens, index not cached", measured, "2 s, 774 MB", is_met)
        elif isinstance(name, int):
            yield Row(
                f"`sample` 100M samples into a blend of {name} such pairs",
                f"{found.seconds:.1f} s",
                "seconds",
                found.seconds < 60,
            )
        else:
            yield Row(name, f"{found.seconds:.2f} s", "1 s", found.seconds < 1)


@contextmanager
def _running(*commands: list[str], **environment: str) -> Iterator[None]:
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": os.environ | environment}
    processes = [subprocess.Popen([BIN / words[0], *words[1:]], **options) for words in commands]
    try:
        yield
    finally:
        for process in processes[::-1]:
            process.terminate()
            process.wait()


def elsewhere(setting: Setting) -> Iterator[Row]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"],
    )
    worker = ["dask", "worker", address, "--nthreads", "1", "--no-nanny", *local]
    with _running(["dask", "scheduler", "--port", port, *local], *[worker] * CORES):
        time.sleep(4)
        here = cold(BUILD, setting.code)
        runs = measure(
            {"here": here, "there": Case(BUILD, here.before, {"CORPUS_ASSETS_CLUSTER": address})}, setting.repeats
        )
    expected = Path("data/c/latest/manifest.json").read_bytes()
    measured = f"{runs['there'].seconds:.1f} s (local pool: {runs['here'].seconds:.1f} s)"
    yield Row(f"`build` on {CORES} running Dask workers of one thread", measured)
    remove("data")
    configure(setting.code, schedule="* * * * *")
    Path("home").mkdir()
    Path("home/dagster.yaml").write_text("telemetry: {enabled: false}\n")
    with _running(
        ["dagster-daemon", "run", "-m", "corpus_assets.definitions"], DAGSTER_HOME=str(Path("home").absolute())
    ):
        for awaited in (Path("data/_store/format.json"), Path("data/c/latest")):
            started, deadline = time.time(), time.time() + 600
            while not awaited.exists() and time.time() < deadline:
                time.sleep(0.1)
        seconds = time.time() - started
    require(Path("data/c/latest/manifest.json").read_bytes() == expected, "the daemon's build")
    yield Row("Daemon, default settings: from the tick, through 9 runs, to `latest`", f"{seconds:.0f} s")
