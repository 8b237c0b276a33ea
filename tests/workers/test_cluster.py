"""A real `dask scheduler` and real `dask worker` processes on loopback."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress

import distributed
import psutil
import pytest

import corpus_assets
from corpus_assets.errors import CorpusError
from corpus_assets.workers import cluster as cluster_module
from corpus_assets.workers.cluster import ClusterPool, _objection, _setup
from corpus_assets.workers.progress import Progress

from support.chats import TEMPLATE, chat
from support.hub import FileServer
from support.workspace import (
    GOLDEN,
    SHARED,
    TINY,
    Workspace,
    free_port,
    needs_golden_files,
    pair_bytes,
    sentences,
    wait_for,
)


class Cluster:
    def __init__(self, folder, **environment):
        self.space, self.address, self.processes = Workspace(folder), f"tcp://127.0.0.1:{free_port()}", []
        self.space.environment = environment
        port = self.address.rpartition(":")[2]
        self._start(
            "scheduler", "--host", "127.0.0.1", "--port", port, "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
        )
        self.client = distributed.Client(self.address, timeout=60, set_as_default=False)

    def add_worker(self, **environment):
        self.space.environment, known = environment, set(self.client.nthreads())
        options = (
            "--host",
            "127.0.0.1",
            "--dashboard-address",
            "127.0.0.1:0",
            "--no-dashboard",
            "--no-nanny",
            "--nthreads",
            1,
        )
        process = self._start("worker", self.address, *options)
        [process.address] = wait_for(lambda: set(self.client.nthreads()) - known)
        return process

    def remove(self, worker):
        worker.kill()
        wait_for(lambda: worker.address not in self.client.nthreads())

    def close(self):
        with suppress(TimeoutError):
            self.client.close(timeout=1)
        for process in self.processes:
            process.kill()
            process.wait()

    def _start(self, *words):
        self.processes.append(self.space.start("dask", *words, stdout=subprocess.DEVNULL))
        return self.processes[-1]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    cluster.add_worker()
    cluster.add_worker()
    yield cluster
    cluster.close()


@pytest.fixture
def empty_cluster(space):
    """One to break. It gives up on a job when the first worker dies of it."""
    space.write("in/a.jsonl", ["a"])
    cluster = Cluster(space.folder, DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES="0")
    space.configure(top={"cluster": cluster.address})
    yield cluster
    cluster.close()


class Messages(Progress):
    said = ""

    def say(self, message, *, warning=False):
        self.said += f"{message}\n"


def alone(space, splits, **options):
    space.configure(splits, **options)
    space.build()
    expected = space.published()
    shutil.rmtree("data")
    return expected


@pytest.mark.slow
def test_a_cluster_renders_conversations_with_the_same_masks(space, cluster):
    for number in range(3):
        space.write(f"in/{number}.jsonl", [{"messages": chat(*sentences(4, 100 * number + n))} for n in range(100)])
    space.write("t.jinja", TEMPLATE)
    splits, options = {"train": {"files": "in/*", "shuffle": 1}}, {"chat": {"template": "t.jinja"}}
    expected = alone(space, splits, **options)
    space.configure(splits, top={"cluster": cluster.address}, **options)
    space.build()
    assert space.published() == expected


def test_a_cluster_builds_the_same_bytes_and_downloads_for_itself(space, cluster):
    server = FileServer({f"{n}.jsonl": space.write("scratch.jsonl", sentences(200, n)).read_bytes() for n in range(3)})
    space.write("local.parquet", sentences(100))
    train = {
        "files": ["local.parquet", *(f"{server.url}/{n}.jsonl" for n in range(3))],
        "shuffle": 3,
        "max_file_tokens": 9000,
    }
    splits, options = (
        {"train": train, "val": {"holdout": {"from": "train", "fraction": 0.1}}},
        {"tokenizer": "gpt2", "export": ["llmc", "parquet"], "pack": 64},
    )
    expected = alone(space, splits, **options)
    space.environment = {"CORPUS_ASSETS_CLUSTER": cluster.address}
    script = "import sys; from corpus_assets.cli.main import run; run(['build']); "
    script += "print({'gigatoken', 'aiohttp'} & set(sys.modules))"
    output = space.command("python", "-c", script)
    server.close()
    assert "has 2 workers" in output
    assert output.endswith("set()\n")
    assert space.published() == expected


def test_a_workers_error_and_a_damaged_result_are_handled_as_at_home(space, cluster):
    space.write("in/a.jsonl", ["a"])
    space.write("in/b.jsonl", "oops\n")
    space.configure(top={"cluster": cluster.address})
    assert space.failure().startswith("in/b.jsonl, line 1: this is not valid JSON")
    next(space.store.glob("tokens/*/tokens.bin")).write_bytes(b"b\0\0\1")
    space.write("in/b.jsonl", ["c"])
    space.build()
    assert space.texts() == ["a", "c"]


@pytest.mark.slow
@pytest.mark.parametrize("writing", ["documents.arrow", "tokens.bin"], ids=["tokenizing", "merging"])
def test_a_worker_killed_at_work_changes_nothing(space, cluster, writing):
    for number in range(6):
        space.write(f"in/{number}.jsonl", [f"{number} {n} " + "word " * 20_000 for n in range(150)])
    expected = alone(space, "in/*")
    if writing == "tokens.bin":
        with space.builder() as builder:
            builder.selection("c", "train")
    space.configure(top={"cluster": cluster.address})
    workers = [process for process in cluster.processes[1:] if process.poll() is None]

    def is_writing(worker):
        return any(
            "/tmp/" in file.path.partition("_store")[2] and file.path.endswith(writing)
            for file in psutil.Process(worker.pid).open_files()
        )

    with space.start("corpus-assets", "build") as build:
        victim = wait_for(lambda: next(filter(is_writing, workers), None), 30, every=0.001)
        cluster.remove(victim)
        output = build.communicate(timeout=120)[0]
    cluster.add_worker()
    assert build.returncode == 0, output
    assert space.published() == expected


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_lost_scheduler_ends_the_build_with_one_message(space, empty_cluster, how):
    with space.start("corpus-assets", "build") as build:
        assert any("has no workers. Waiting up to 60 minutes" in line for line in build.stdout)
        empty_cluster.processes[0].send_signal(how)
        output = build.communicate(timeout=60)[0]
    assert build.returncode == 1
    assert output.startswith(f"error: The cluster at {empty_cluster.address} has lost its scheduler.")
    assert output.count("\n") == 1, output


def test_a_scheduler_killed_under_a_job_fails_the_run_and_not_the_job(space, empty_cluster):
    empty_cluster.add_worker()
    scheduler = empty_cluster.processes[0].pid
    with (
        ClusterPool(empty_cluster.address, space.folder, 1, Progress(), None) as pool,
        pytest.raises(CorpusError, match="has lost its scheduler"),
    ):
        next(pool.as_finished(lambda _: os.kill(scheduler, signal.SIGKILL), [()]))


def test_a_scheduler_that_stops_answering_counts_as_lost(space, empty_cluster, monkeypatch):
    empty_cluster.add_worker()
    with ClusterPool(empty_cluster.address, space.folder, 1, Progress(), None) as pool:
        pool.run(repr, [()])
        monkeypatch.setattr(cluster_module, "ANSWER_SECONDS", 0.5)
        empty_cluster.processes[0].send_signal(signal.SIGSTOP)
        with pytest.raises(CorpusError, match="has lost its scheduler"):
            pool.run(repr, [()])


@pytest.mark.slow
def test_losing_every_worker_is_said_at_once_and_fails_after_a_grace_period(space, empty_cluster, monkeypatch):
    monkeypatch.setattr(cluster_module, "NO_WORKER_SECONDS", 0)
    worker, messages = empty_cluster.add_worker(), Messages()
    with ClusterPool(empty_cluster.address, space.folder, 1, messages, None) as pool:
        pool.run(repr, [()])
        empty_cluster.remove(worker)
        with pytest.raises(CorpusError, match=r"has no workers\. Start some"):
            pool.run(repr, [()])
    assert f"Worker {worker.address} is gone" in messages.said
    assert "has no workers. Waiting" in messages.said


@pytest.mark.slow
def test_an_empty_cluster_is_given_a_reason_to_scale_up(space, empty_cluster):
    with space.start("corpus-assets", "build") as build:
        wait_for(lambda: empty_cluster.client.sync(empty_cluster.client.scheduler.adaptive_target), 60)
        empty_cluster.add_worker()
        output = build.communicate(timeout=60)[0]
    assert build.returncode == 0, output
    assert space.texts() == ["a"]


def test_a_first_worker_without_the_package_is_named(space, empty_cluster):
    space.write("other/corpus_assets/__init__.py", "")
    with space.start("corpus-assets", "build") as build:
        assert any("has no workers" in line for line in build.stdout)
        worker = empty_cluster.add_worker(PYTHONPATH=str(space.folder / "other"))
        output = build.communicate(timeout=60)[0]
    assert f"error: Worker {worker.address} cannot run corpus-assets" in output
    assert "Traceback" not in output


def test_a_job_that_kills_its_workers_names_its_file(space, empty_cluster):
    worker = empty_cluster.add_worker()
    with space.builder() as builder:
        [file] = builder.project.corpus("c").files["train"]
        with pytest.raises(CorpusError, match=f"in/a.jsonl: each worker that took this job died.*{worker.address}"):
            builder.pool.run(lambda *_: os._exit(1), [(file,)])


def test_a_worker_with_other_code_is_named_before_work_starts(space, cluster):
    shutil.copytree(os.path.dirname(corpus_assets.__file__), "other/corpus_assets")
    space.write("other/corpus_assets/added.py", "")
    worker = cluster.add_worker(PYTHONPATH=str(space.folder / "other"))
    space.write("in/a.jsonl", ["a"])
    space.configure(top={"cluster": cluster.address})
    message = space.failure()
    cluster.remove(worker)
    assert message.startswith(f"Worker {worker.address} runs another version: corpus-assets code")
    assert [*space.store.glob("tokens/*")] == []


def test_a_worker_that_cannot_see_the_folder_objects(tmp_path):
    assert f"cannot see {tmp_path}" in _objection(tmp_path / "probe", _setup())
    (tmp_path / "probe").touch()
    assert _objection(tmp_path / "probe", _setup()) is None


@needs_golden_files
def test_preprocess_and_merge_on_a_cluster_give_the_golden_pair(space, cluster):
    lines = (SHARED / "openwebtext-1000.jsonl").read_bytes().splitlines(keepends=True)
    flags = "--vocab", TINY["vocab"], "--merge-file", TINY["merges"], "--append-eod", "--cluster", cluster.address
    for name, part in (("a", lines[:300]), ("b", lines[300:] + lines[:5])):
        space.cli(
            "preprocess",
            "--input",
            space.write(f"{name}.jsonl", b"".join(part)),
            "--output-prefix",
            name,
            "--count",
            700,
            *flags,
        )
    space.cli(
        "merge",
        "--datasets",
        "a_text_document",
        "b_text_document",
        "--output-prefix",
        "all",
        "--merge",
        "distributed",
        *flags[-2:],
    )
    assert pair_bytes("all") == pair_bytes(GOLDEN)


def test_merge_on_a_cluster_equals_merge_here(space, cluster):
    space.cli(
        "preprocess",
        "--input",
        space.write("a.jsonl", sentences(50)),
        "--output-prefix",
        "a",
        "--tokenizer",
        "bytes",
        "--cluster",
        cluster.address,
    )
    for name, flags in (("here", []), ("there", ["--cluster", cluster.address])):
        space.cli("merge", "--datasets", "a_text_document", "a_text_document", "--output-prefix", name, *flags)
    assert pair_bytes("here") == pair_bytes("there")
    assert pair_bytes("here")[0] == 2 * pair_bytes("a_text_document")[0]
