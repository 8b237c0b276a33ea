import json
import os
import subprocess
import time

import pytest

from support.workspace import read_pair


@pytest.fixture
def three_builds(space):
    space.write("in/kept.jsonl", ["kept"])
    space.configure({"train": {"files": "in/*", "dedup": True, "max_documents": 9}}, export="llmc")
    folders = []
    for text in "abc":
        space.write("in/edited.jsonl", [text])
        folders.append(space.build().plan.folder)
    return folders


def files(space):
    return set(space.folder.rglob("*"))


def test_gc_keeps_all_builds_and_what_the_latest_needs(space, three_builds):
    space.write("data/_store/tmp/killed/tokens.bin", b"x")
    before = files(space)
    assert "Would remove" in space.cli("gc", "--dry-run").out
    assert before <= files(space)
    space.cli("gc")
    assert [len([*space.store.glob(f"{kind}/*")]) for kind in ("tokens", "pairs", "exports", "tmp")] == [2, 1, 1, 0]
    dataset = space.build()
    assert dataset.reused
    assert all(result.reused for result in dataset.results.values())
    assert read_pair(three_builds[0] / "train")[0] == [97, 256]
    space.cli("verify", three_builds[0])


def test_old_builds_go_only_when_told_and_latest_never(space, three_builds):
    space.write("in/edited.jsonl", ["a"])
    space.build()
    os.utime(three_builds[0] / "DONE", (0, 0))
    space.cli("gc", "--keep-builds", 2)
    assert [folder.exists() for folder in three_builds] == [True, False, True]
    assert "must be above 0" in space.cli("gc", "--keep-builds", 0, status=2).err


def test_unpublished_shards_and_another_configs_corpus_are_kept(space, three_builds):
    space.configure_all(
        {"other": {"tokenizer": "bytes", "splits": {"train": {"files": space.write("new.jsonl", ["new"])}}}}
    )
    with space.builder() as builder:
        builder.selection("other", "train")
    space.cli("gc", "--keep-builds", 1)
    assert len([*space.store.glob("tokens/*")]) == 3
    assert all(folder.exists() for folder in three_builds)


def test_a_source_file_is_never_touched_even_inside_an_old_build(space, three_builds):
    source = three_builds[0] / "mine.jsonl"
    space.configure(str(space.write(str(source), ["mine"])))
    space.cli("gc", "--keep-builds", 1)
    assert [source.exists(), three_builds[1].exists()] == [True, False]


def test_nothing_goes_while_a_corpus_cannot_be_listed(space, three_builds):
    os.rename("in", "unmounted")
    before = files(space)
    assert "Nothing was removed" in space.cli("gc", status=1).err
    assert files(space) == before


def test_a_forgotten_config_costs_no_unpublished_shard(space):
    space.write("in/a.jsonl", ["a"])
    space.configure()
    with space.builder() as builder:
        builder.selection("c", "train")
    os.rename("corpora.yaml", "mine.yaml")
    assert "Name their config with --config" in space.cli("gc", status=1).err
    assert len([*space.store.glob("tokens/*")]) == 1


def test_gc_waits_for_a_running_build(space, three_builds):
    with space.builder() as builder, builder.store.scratch() as draft:
        process = space.start("corpus-assets", "gc")
        assert "Waiting for running builds" in process.stdout.readline()
        time.sleep(0.2)
        assert draft.exists()
        builder.dataset("c")
    assert "Removed" in process.communicate(timeout=60)[0]


def other_config(space, **corpora):
    space.write("other.yaml", json.dumps({"corpora": corpora}))


def test_another_configs_unpublished_shards_stay_until_it_is_forgotten(space, three_builds):
    space.write("theirs/good.jsonl", ["good"])
    space.write("theirs/bad.jsonl", "{bad\n")
    other_config(space, other={"tokenizer": "bytes", "splits": {"train": {"files": "theirs"}}})
    space.cli("build", "--config", "other.yaml", status=1)
    assert f"Kept 1 item for {space.folder}/other.yaml." in space.cli("gc").out
    os.remove("other.yaml")
    assert "It is gone" in space.cli("gc").out
    assert len([*space.store.glob("tokens/*")]) == 3
    assert "has never used" in space.cli("gc", "--forget", "typo.yaml", status=1).err
    space.cli("gc", "--forget", "other.yaml")
    assert len([*space.store.glob("tokens/*")]) == 2


@pytest.mark.parametrize("collector", ["corpora.yaml", "other.yaml"])
def test_the_current_build_of_each_config_stays_when_they_share_a_corpus_name(space, three_builds, collector):
    other_config(space, c={"tokenizer": "bytes", "splits": {"train": {"files": "in/kept.jsonl"}}})
    space.cli("build", "--config", "other.yaml")
    space.cli("gc", "--keep-builds", 1, "--config", collector)
    assert {*space.folder.glob("data/c/builds/*")} == {three_builds[2], space.latest.resolve()}
    assert space.tokenized() == []


def test_gc_frees_a_full_disk(space):
    os.mkdir("data")
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m,nr_inodes=300", "tmpfs", "data"]).returncode:
        pytest.skip("a small disk cannot be mounted here")
    try:
        space.configure()
        for text in "ab":
            space.write("in/a.jsonl", [text])
            space.build()
        os.utime("in/a.jsonl")
        with pytest.raises(OSError, match="No space"):
            for number in range(300):
                space.write(f"data/filler{number}", "")
        space.cli("gc", "--keep-builds", 1)
        assert len(os.listdir("data/c/builds")) == 1
    finally:
        subprocess.run(["umount", "--lazy", "data"], check=True)
