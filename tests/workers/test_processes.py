"""With more cores than one interpreter can feed, the heavy jobs run in worker processes."""

import json
import os
import shutil
import signal

import psutil
import pytest

from corpus_assets.errors import CorpusError
from corpus_assets.shards import batching
from corpus_assets.workers import pool
from corpus_assets.workers.progress import Progress

from support.workspace import sentences, wait_for

MANY = {"workers": 16}


@pytest.fixture
def large(monkeypatch):
    """Makes kilobytes count as much work."""
    monkeypatch.setattr(pool, "BYTES_PER_CORE", 100)
    monkeypatch.setattr(batching, "PART_BYTES", 3000)


def workers_of(pid=None):
    return [child for child in psutil.Process(pid).children() if "popen_loky" in " ".join(child.cmdline())]


def test_files_read_in_parts_give_the_same_build_as_two_threads(space, large):
    lines = [json.dumps({"text": text, "id": n}) for n, text in enumerate(sentences(300))]
    lines[100:100], lines[250] = ["", "oops", json.dumps({"text": "x" * 7000})], '{"text": null}'
    space.write("in/a.jsonl", "\r\n".join(lines))
    space.write("in/b.parquet", [*sentences(200), {"text": None}])
    train = {"files": "in/*", "dedup": True, "max_tokens": 15000}
    splits = {"train": train, "val": {"holdout": {"from": "train", "fraction": 0.1}, "shuffle": 1}}
    builds = []
    for top in (MANY, {"workers": 2}):
        shutil.rmtree("data", ignore_errors=True)
        space.configure(splits, top=top, tokenizer="gpt2", on_bad_record="skip")
        parts = [shard.parts for shard in space.build().plan.shards]
        assert min(parts) > 3 if top is MANY else parts == [1, 1]
        builds.append(space.published())
    assert builds[0] == builds[1]
    assert workers_of() == []


def test_count_in_parts_gives_the_same_totals_and_names_a_late_line(space, large):
    texts = sentences(300)
    path = space.write("a.jsonl", texts)
    words = "count", "a.jsonl", "--tokenizer", "bytes", "--workers", 16
    assert f"{sum(len(text.encode()) for text in texts):,}" in space.cli(*words).out
    space.write("a.jsonl", path.read_text() + "oops\n")
    assert "a.jsonl, line 301: this is not valid JSON" in space.cli(*words, status=1).err


def test_a_small_job_starts_no_process(space):
    space.write("in/a.jsonl", sentences(300))
    space.configure(top={"workers": 64})
    with space.builder() as builder:
        builder.dataset("c")
        assert (builder.pool.has_processes, builder.pool.threads) == (False, 2)


def start_large_build(space):
    line = json.dumps({"text": "some words " * 1000}) + "\n"
    for number in range(4):
        space.write(f"in/{number}.jsonl", line * (3000 + number))
    space.configure(top=MANY)
    process = space.start("corpus-assets", "build")
    return process, wait_for(lambda: workers_of(process.pid), every=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_command(space, stop):
    process, _ = start_large_build(space)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(stop)
    # Every process of the family holds the pipe open.
    output = process.communicate(timeout=60)[0]
    assert stop == signal.SIGKILL or "Traceback" not in output
    wait_for(lambda: all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in family), 10)
    space.cli("build")


@pytest.mark.slow
def test_a_killed_worker_is_named_as_the_cause(space):
    process, workers = start_large_build(space)
    workers[0].kill()
    output = process.communicate(timeout=60)[0]
    assert (process.returncode, "Traceback" in output) == (1, False), output
    assert "error: A worker process was killed" in output


def test_a_job_after_a_killed_worker_gets_a_new_one(large):
    with pool.Pool(9, Progress()) as many:
        many.fit(10**6)
        with pytest.raises(CorpusError, match="A worker process was killed"):
            next(many.spread(lambda _: os._exit(1), [()]))
        assert next(many.spread(lambda worker: worker.threads, [()])) == 5


@pytest.mark.parametrize(("megabytes", "cores"), [(100_000, 4), (1100, 2), (100, 1)])
def test_the_default_workers_fit_the_limits_that_a_job_runs_under(space, megabytes, cores):
    space.environment = {"SLURM_CPUS_ON_NODE": "4", "SLURM_MEM_PER_NODE": str(megabytes)}
    script = "import os; os.sched_getaffinity = lambda _: range(96); "
    script += "from corpus_assets.machine import usable_cores; print(usable_cores())"
    assert int(space.command("python", "-c", script)) == cores
