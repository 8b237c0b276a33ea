"""What `push` and `pull` do for every kind of place, shown on a folder."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from corpus_assets.samples import open_build
from corpus_assets.shipping.pull import pull
from corpus_assets.workers.progress import Progress

from support.workspace import flip_bit

TWIN = "datatrove/train/000_train.ds"


@pytest.fixture
def pushed(space, built):
    space.cli("push", built, "far")
    return space.folder / "far/c/builds" / built.name


def rewrite(path, text):
    path.unlink()
    path.write_text(text)


def test_a_pushed_build_is_usable_where_it_lies_and_pulls_back_whole(space, built, contents):
    shutil.copytree(built, "mine")
    space.write("mine/train/cache/index.npy", "a trainer's")
    assert "1 copied there, 0 there already" in space.cli("push", "mine", "far").out
    assert open_build("far/c/latest").folder == space.folder / "far/c/builds" / built.name
    for number, url in enumerate(["far/c/latest", f"far/c/builds/{built.name}/", built.parent.parent / "latest"]):
        folder = space.folder / f"near {number}"
        assert f"--data-path '{folder}/train' " in space.cli("pull", url, folder).out
        assert contents(folder) == contents(built)
    assert "tokenizer/tokenizer_config.json" in contents(folder)
    for copy in (folder, Path("far/c/latest")):
        assert (copy / "train.bin").samefile(copy / TWIN) and not (copy / TWIN).samefile(built / TWIN)
        space.cli("verify", copy)
    assert " 0 sent (0 B), 0 copied" in space.cli("push", folder, "far").out
    assert "lies already" in space.cli("push", "far/c/latest", "far", status=1).err


@pytest.mark.parametrize("name", ["train.idx", "tokenizer/tokenizer_config.json", "manifest.json", "DONE"])
def test_a_wrong_file_of_the_right_size_fails_a_pull_and_is_replaced_by_a_push(space, built, pushed, contents, name):
    flip_bit(pushed / name)
    assert f"{pushed / name} is " in space.cli("pull", "far/c/latest", "near", status=1).err
    assert [*Path().glob("near/[!.]*")] == []
    assert f" {int(name != 'DONE')} sent" in space.cli("push", built, "far").out
    space.cli("pull", "far/c/latest", "near")
    assert contents(Path("near")) == contents(built)


def test_a_pull_goes_on_from_what_arrived_and_mends_its_own_copy(space, built, pushed, contents):
    flip_bit(pushed / "report.html")
    space.cli("pull", pushed, "near", status=1)
    flip_bit(pushed / "report.html")
    assert ": 1 fetched" in space.cli("pull", pushed, "near").out
    flip_bit("near/train.idx")
    os.unlink("near/train.bin")
    assert ": 1 fetched" in space.cli("pull", pushed, "near").out
    assert contents(Path("near")) == contents(built)


def test_pulls_into_one_folder_take_turns(pushed, built, contents):
    with ThreadPoolExecutor(3) as threads:
        results = [*threads.map(lambda _: pull(str(pushed), Path("near"), Progress()), range(3))]
    assert sorted(bool(result.fetched) for result in results) == [False, False, True]
    assert contents(Path("near")) == contents(built)


def test_a_pull_that_was_killed_while_moving_its_manifest_in_can_be_repeated(space, pushed, built):
    space.write("near/.manifest.json.0a1b2c3d.tmp", b"{")
    pull(str(pushed), Path("near"), Progress())
    assert Path("near/manifest.json").read_bytes() == (built / "manifest.json").read_bytes()


def test_a_damaged_build_is_not_pushed(space, built):
    shutil.copytree(built, "mine")
    flip_bit(f"mine/{TWIN}")
    assert f"{TWIN} is missing or does not match" in space.cli("push", "mine", "far", status=1).err
    os.unlink("mine/DONE")
    assert "is not finished" in space.cli("push", "mine", "far", status=1).err
    assert os.listdir("far") == []


def test_a_file_system_without_links_gets_copies(space, built, contents, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    monkeypatch.setattr(os, "symlink", refuse)
    space.cli("push", built, "far")
    assert Path("far/c/latest").read_text() == f"builds/{built.name}\n"
    space.cli("pull", "far/c/latest", "near")
    assert contents(Path("near")) == contents(built)


def test_a_folder_of_other_data_is_left_alone(space, pushed, contents):
    space.write("notes/train.bin", "mine")
    space.write("other/manifest.json", json.dumps({"id": "0" * 16}))
    before = contents(space.folder)
    for folder in ("notes", "other", "notes/train.bin"):
        assert "holds something other than" in space.cli("pull", pushed, folder, status=1).err
    assert contents(space.folder) == before


def test_names_that_would_leave_the_folder_are_refused(space, pushed):
    (pushed / "pushed.json").unlink()
    manifest = json.loads((pushed / "manifest.json").read_text())
    output, split = manifest["outputs"]["train.bin"], manifest["splits"]["train"]
    for name in ("../out", str(space.folder / "out"), "a/../../out", "a\\b", ".pulling/lock", ""):
        pairs = [split["pairs"][0] | {"prefix": name}]
        for change in ({"outputs": {name: output}}, {"splits": {"train": split | {"pairs": pairs}}}, {"id": name}):
            rewrite(pushed / "manifest.json", json.dumps(manifest | change))
            assert "which no build would" in space.cli("pull", pushed, "near", status=1).err
    for text in ("[]", json.dumps(manifest | {"outputs": {"a": output | {"hash": "../out"}}})):
        rewrite(pushed / "manifest.json", text)
        assert "is damaged" in space.cli("pull", pushed, "near", status=1).err
    for target in ("../out", "builds/..", "builds/a/b", str(pushed)):
        rewrite(Path("far/c/latest"), target)
        assert "in place of builds/ID" in space.cli("pull", "far/c/latest", "near", status=1).err
    assert os.listdir() == ["far"]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("https://me:secret@127.0.0.1/a", "cannot hold builds"),
        ("s3://me:secret@texts/a", "takes no user or password"),
        ("s3://texts/a?key=secret", "no wildcard, query"),
        ("s3://", "empty name"),
        ("hf://owner/name", "hf://datasets/OWNER/NAME"),
    ],
)
def test_a_wrong_address_is_refused_without_its_secrets(space, built, url, message):
    errors = [space.cli("push", built, url, status=1).err, space.cli("pull", url, "near", status=1).err]
    space.configure(push_to=url)
    errors.append(space.cli("build", status=1).err)
    assert "corpora.c.push_to: " in errors[-1]
    assert all(message in error and "secret" not in error for error in errors)


def test_build_pushes_to_push_to_which_is_no_part_of_the_build(space, built, monkeypatch):
    shutil.copytree(built.parents[3], space.folder, symlinks=True, dirs_exist_ok=True)
    assert "set push_to" in space.cli("push", "c", status=1).err
    space.configure(export="datatrove", push_to="far")
    assert "up to date" in space.cli("build", "--no-push").out and not Path("far").exists()
    monkeypatch.chdir("in")
    assert f"Pushed to {space.folder}/far/c/builds/{built.name}" in space.cli("build", "--config=../corpora.yaml").out
    assert " 0 sent" in space.cli("push", "c", "--config=../corpora.yaml").out
    assert (space.folder / "far/c/latest/manifest.json").read_bytes() == (built / "manifest.json").read_bytes()
