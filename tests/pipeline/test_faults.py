"""Kills, full disks, damage and races. Whatever happens, the result is the undisturbed one."""

import json
import os
import random
import resource
import shutil
import signal
import threading
import time

import psutil
import pytest

from corpus_assets.config import load_config
from corpus_assets.errors import CorpusError
from corpus_assets.pipeline.builder import open_builder
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.steps import export_step
from corpus_assets.workers.pool import Pool, slots_in
from corpus_assets.workers.progress import Progress

from support.workspace import flip_bit, sentences, wait_for

SPLITS = {"train": {"files": "in/*", "exclude": "val"}, "val": {"files": "val.jsonl", "shuffle": 1}}


def write_corpus(space, shards=3, repeats=1):
    for number in range(shards):
        space.write(f"in/{number}.jsonl", [text * repeats for text in sentences(200, number)])
    space.write("val.jsonl", sentences(20, 99))
    space.configure(SPLITS, export=["llmc"])


def undisturbed(space):
    space.build()
    expected = space.published()
    shutil.rmtree("data")
    return expected


def finished_shards(space):
    return {path.name: path.stat().st_ino for path in space.store.glob("tokens/*")}


@pytest.mark.parametrize("kills", [8, pytest.param(60, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_builds_killed_at_random_moments_leave_a_whole_latest_and_end_the_same(space, kills):
    write_corpus(space, shards=1)
    space.build()
    previous = space.published()
    shutil.copytree("data", "previous", symlinks=True)
    write_corpus(space, shards=12, repeats=60)
    started = time.monotonic()
    space.command("corpus-assets", "build")
    seconds, expected, dice = time.monotonic() - started, space.published(), random.Random(kills)
    interrupted = 0
    for _ in range(kills):
        if space.published() == expected:
            shutil.rmtree("data")
            shutil.copytree("previous", "data", symlinks=True)
        kept = finished_shards(space)
        with space.start("corpus-assets", "build", start_new_session=True) as process:
            time.sleep(dice.uniform(0.1, 1) * seconds)
            children = psutil.Process(process.pid).children(recursive=True)
            process.kill()
        interrupted += process.returncode == -signal.SIGKILL
        assert not any(child.is_running() for child in children)
        assert space.published() in (previous, expected)
        assert kept.items() <= finished_shards(space).items()
    assert interrupted
    space.build()
    assert space.published() == expected
    assert [*(space.store / "tmp").iterdir()] == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("through", ["build", "dagster"])
@pytest.mark.slow
def test_an_interrupt_stops_cleanly_and_keeps_finished_shards(space, stop, through):
    write_corpus(space, shards=40, repeats=20)
    words = ["corpus-assets", "build"]
    if through == "dagster":
        words = ["dagster", "asset", "materialize", "-m", "corpus_assets.definitions", "--select", "c/dataset"]
    with space.start(*words) as process:
        wait_for(lambda: finished_shards(space), every=0.002)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        output = process.communicate(timeout=60)[0]
    assert process.returncode != 0
    assert through == "dagster" or (process.returncode, output.splitlines()[-1]) == (130, "Interrupted.")
    wait_for(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children), 10)
    assert not space.latest.exists()
    assert [*(space.store / "tmp").iterdir()] == []
    kept = len(finished_shards(space))
    assert len(space.tokenized()) == 41 - kept


@pytest.mark.parametrize("limit", [100, 30_000, 80_000], ids=["at-once", "tokenizing", "merging"])
@pytest.mark.slow
def test_a_write_that_the_disk_refuses_fails_plainly_and_loses_nothing(space, limit):
    write_corpus(space)
    expected = undisturbed(space)
    output = space.command(
        "corpus-assets", "build", status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    assert "File too large" in output
    assert "Traceback" not in output
    assert not space.latest.exists()
    space.build()
    assert space.published() == expected


def test_a_full_disk_says_what_to_do(space, monkeypatch):
    write_corpus(space)
    with open("/dev/full", "wb") as full:
        monkeypatch.setattr(os, "pwrite", lambda _, data, offset: os.write(full.fileno(), data))
        lines = space.cli("build", status=1).err.splitlines()
    advice = "No space left on device. Make room on the disk that the output goes to, then run again."
    assert lines[2:] == [f"warning: {advice} Going on with the other files.", f"error: {advice}"]


def test_everything_is_on_the_disk_before_latest_moves(space, monkeypatch):
    write_corpus(space)
    synced, fsync = set(), os.fsync

    def record(descriptor):
        fsync(descriptor)
        if not space.latest.exists():
            synced.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", record)
    space.build()
    build = space.latest.resolve()
    paths = [build, build.parent, *build.rglob("*"), *space.store.glob("tokens/*"), *space.store.glob("tokens/*/*")]
    assert [path for path in paths if path.stat().st_ino not in synced] == []


@pytest.mark.slow
def test_two_builds_at_once_share_the_work(space):
    write_corpus(space, shards=20, repeats=10)
    expected = undisturbed(space)
    processes = [space.start("corpus-assets", "build") for _ in range(2)]
    outputs = [process.communicate(timeout=120)[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert sum(int(output.split("21 shards: ")[1].split()[0]) for output in outputs) == 21
    assert space.published() == expected


def test_concurrent_pools_share_the_cores(tmp_path):
    busy, peaks, counting = set(), [], threading.Lock()

    def work(item):
        with counting:
            busy.add(item)
            peaks.append(len(busy))
        time.sleep(0.005)
        busy.remove(item)

    def run(name):
        with Pool(3, Progress(), slots_in(tmp_path, 3)) as pool:
            list(pool.map(work, [(name, n) for n in range(40)]))

    threads = [threading.Thread(target=run, args=[name]) for name in range(4)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert (len(peaks), max(peaks)) == (160, 3)


HARMS = {
    "flipped": flip_bit,
    "truncated": lambda path: (path.chmod(0o644), os.truncate(path, path.stat().st_size // 2)),
    "deleted": os.remove,
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.slow
def test_no_damage_to_the_store_reaches_a_build(space, harm):
    write_corpus(space, shards=1)
    expected = undisturbed(space)
    space.build()
    shutil.rmtree("data/c")
    shutil.move("data", "whole")
    # For each kind of file, with all that was made from it taken away so that it has to be read.
    downstream = {
        "tokens": ["selections", "pairs", "origins", "exports"],
        "selections": ["pairs", "origins"],
        "pairs": ["exports"],
    }
    stored = sorted(space.folder.glob("whole/_store/*/*/*.*"))
    files = {(path.parts[-3], path.suffix): path for path in stored if path.stat().st_size}
    assert len(files) > 15
    for (kind, _), path in files.items():
        shutil.copytree("whole", "data")
        HARMS[harm](space.folder / "data" / path.relative_to(space.folder / "whole"))
        for later in downstream.get(kind, ()):
            shutil.rmtree(space.store / later)
        space.build()
        assert space.published() == expected, path
        shutil.rmtree("data")


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", ["train.bin", "manifest.json"])
def test_a_damaged_build_is_mended_and_a_trainers_files_stay(space, harm, name):
    write_corpus(space, shards=1)
    space.build()
    expected, cache = space.published(), space.write("data/c/latest/train/cache/index.npy", b"theirs")
    time.sleep(0.02)
    HARMS[harm](space.latest / name)
    assert not space.build().reused
    assert (space.published(), cache.read_bytes()) == (expected, b"theirs")


@pytest.mark.parametrize("harm", ["flipped", "truncated"])
def test_a_split_of_one_whole_shard_is_stored_once_and_mended_from_its_source(space, harm):
    texts = sentences(200)
    space.write("in/a.jsonl", texts)
    space.configure()
    space.build()
    [tokens], expected = space.store.glob("tokens/*/tokens.bin"), space.published()
    assert tokens.samefile(space.latest / "train.bin")
    space.cli("verify")
    time.sleep(0.02)
    HARMS[harm](space.latest / "train.bin")
    assert space.tokenized() == ["in/a.jsonl"]
    assert (space.texts(), space.published()) == (texts, expected)


@pytest.mark.parametrize("layout", ["llmc", "datatrove", "parquet"])
@pytest.mark.parametrize("damaged", [0, 1, 2])
def test_no_damaged_pair_reaches_an_export(space, layout, damaged):
    space.write("in/a.jsonl", ["abcd", "efgh", "ijkl"])
    space.configure({"train": {"files": "in/*", "max_file_tokens": 5}}, export=layout)

    def exported():
        with space.builder() as builder:
            folder = builder.split_step(export_step(layout), "c", "train")[0].folder
        return {path.name: path.read_bytes() for path in folder.rglob("*.*") if path.name != "result.json"}

    expected = exported()
    shutil.rmtree(space.store / "exports")
    flip_bit(sorted(space.store.glob("pairs/*/*.bin"))[damaged])
    assert exported() == expected


def test_a_file_that_changes_while_it_is_read_is_refused(space):
    class Appending(Progress):
        def show(self, stage, done, expected):
            if done:
                with open("in/a.jsonl", "a") as file:
                    file.write('{"text": "late"}\n')

    space.write("in/a.jsonl", ["a"])
    space.configure()
    with (
        open_builder(Project(load_config()), Appending()) as builder,
        pytest.raises(CorpusError, match="changed while it was being read"),
    ):
        builder.dataset("c")
    assert finished_shards(space) == {}


@pytest.mark.parametrize(
    ("name", "commands"),
    [
        ("data/_store/format.json", ["build", "status", "gc"]),
        ("data/c/latest/manifest.json", ["build", "verify", "status", "gc"]),
    ],
)
def test_a_newer_format_is_refused_and_left_alone(space, name, commands):
    write_corpus(space, shards=1)
    space.build()
    path = space.write(name, json.dumps({"format_version": 2}))
    for command in commands:
        assert (
            "format version 2 is newer than this corpus-assets reads (1). Upgrade" in space.cli(command, status=1).err
        )
    assert json.loads(path.read_text()) == {"format_version": 2}


def test_a_newer_or_conflicted_lock_file_is_refused(space):
    write_corpus(space, shards=1)
    space.write("corpora.lock", json.dumps({"format_version": 2}))
    assert "format version 2 is newer" in space.failure()
    space.write("corpora.lock", "<<<<<<< HEAD")
    assert "may hold a merge conflict" in space.failure()
