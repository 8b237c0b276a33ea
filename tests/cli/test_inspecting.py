"""`show` and `grep`, as users type them."""

import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest

from support.references import BERT, model_file
from support.workspace import Workspace, flip_bit

HOSTILE = "\x1b]0;title\x07[red]x[/red] \u202e│\r\n--- train document 9"
RECORDS = [{"text": f"line {n} of the text", "id": f"d{n}", "source": "ab"[n % 2]} for n in range(12)]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """An earlier build, which alone holds a secret, and the latest."""
    space = Workspace(tmp_path_factory.mktemp("inspecting"))
    space.write("v.jsonl", [{"text": HOSTILE, "id": "\x1b[2J"}, {"text": "-a held-out line", "id": "d3"}])
    space.configure({"val": "v.jsonl", "train": {"files": "in/*", "max_file_tokens": 100}})
    for records in ([*RECORDS, {"text": "my secret", "id": "s"}], RECORDS):
        space.write("in/a.jsonl", records)
        space.build()
    return space.folder


@pytest.fixture
def built(space, template):
    shutil.copytree(template, space.folder, symlinks=True, dirs_exist_ok=True, ignore=shutil.ignore_patterns("_store"))
    (space.earlier,) = set(space.folder.glob("data/c/builds/*")) - {space.latest.resolve()}
    return space


def lines(space, *words, status=0):
    return [json.loads(line) for line in space.cli(words[0], "--json", *words[1:], status=status).out.splitlines()]


def test_show_takes_documents_by_number_by_id_and_at_random(built):
    (last, first) = lines(built, "show", "c", "--document", 11, 0, "--tokens")
    assert last == {
        "split": "train",
        "document": 11,
        "corpus": "c",
        "file": "in/a.jsonl",
        "row": 11,
        "length": 19,
        "truncated": False,
        "tokens": [*RECORDS[11]["text"].encode()],
        **RECORDS[11],
    }
    assert first["text"] == RECORDS[0]["text"]
    assert [line["split"] for line in lines(built, "show", "c", "--id", "d3")] == ["val", "train"]
    drawn = lines(built, "show", "c", "--random", 5, "--seed", 1)
    assert drawn == lines(built, "show", "c", "--random", 5, "--seed", 1) != lines(built, "show", "c", "--random", 5)
    assert len({line["id"] for line in drawn}) == 5
    assert sorted(line["row"] for line in lines(built, "show", "c", "--source", "b")) == [1, 3, 5, 7, 9, 11]
    assert len(lines(built, "show", "c", "--split", "val", "--source", "(none)")) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--document", 12], "train has 12 documents, numbered from 0"),
        (["--id", "d1", "x"], 'has the id "x"'),
        (["--source", "z"], 'no source "z"; it has "a", "b"'),
        (["--split", "test"], "it has val, train"),
        (["--document", 1, "--seed", 1], "for a random draw"),
    ],
)
def test_show_says_what_it_lacks(built, words, message):
    assert message in built.cli("show", "c", *words, status=1).err


def test_text_stays_text(built):
    shown = built.cli("show", "c", "--split", "val", "--document", 0).out
    assert shown.splitlines() == [
        "--- val document 0: v.jsonl, row 0, id \\x1b[2J, 51 tokens",
        "  | \\x1b]0;title\\x07[red]x[/red] \\u202e│\\r",
        "  | --- train document 9",
    ]
    assert "│]│ │\\xe2│\\x80│\\xae│\\xe2" in built.cli("show", "c", "--split", "val", "--tokens").out
    assert built.cli("grep", "[red]", "c").out.replace("\n", "").isprintable()


def test_grep_searches_every_split_and_has_greps_exit_codes(built):
    (built.folder / "corpora.yaml").write_text("[")
    place = {"split": "train", "document": 10, "file": "in/a.jsonl", "row": 10, "id": "d10"}
    assert lines(built, "grep", "ne 10 o", built.latest) == [
        {"build": str(built.latest.resolve()), **place, "context": "line 10 of the text"}
    ]
    assert [line["split"] for line in lines(built, "grep", built.latest, "--id", "d3")] == ["val", "train"]
    assert len(lines(built, "grep", "--", "-a", built.latest)) == 1
    assert len(lines(built, "grep", "--config=no such file", "--- train doc", built.latest)) == 1
    assert len(lines(built, "grep", "--", "--", built.latest)) == 1
    for absent in ("secret", "textline", "<|eod|>"):
        assert lines(built, "grep", absent, built.latest, status=1) == []
    for wrong in (["x"], ["", built.latest], ["\udcff", built.latest], ["x", "c"], ["x", built.latest, "--fast"], []):
        assert "Traceback" not in built.cli("grep", *wrong, status=2).err


@pytest.mark.parametrize("where", [[], ["c"], ["data"], ["data/c"], ["data/c/latest"]])
def test_all_builds_finds_the_earlier_one(built, where):
    for what in (["secret"], ["--id", "s"]):
        assert [line["build"] for line in lines(built, "grep", *what, "--all-builds", *where)] == [str(built.earlier)]


def test_all_builds_of_a_corpus_covers_its_mixtures_and_no_other_corpus(space):
    space.write("in/a.jsonl", [{"text": "my secret"}])
    plain = {"tokenizer": "bytes", "splits": {"train": {"files": "in/*"}}}
    space.configure_all({"c": plain, "other": plain, "mixed": {"splits": {"train": {"mix": [{"from": "c/train"}]}}}})

    def holders():
        return [Path(line["build"]).parents[1].name for line in lines(space, "grep", "secret", "c", "--all-builds")]

    space.cli("build", "mixed", "other")
    assert holders() == ["mixed"]
    space.cli("build", "c")
    assert holders() == ["c", "mixed"]
    (space.folder / "disk").mkdir()
    (space.folder / "data/c").symlink_to((space.folder / "data/c").rename(space.folder / "disk/c"))
    assert holders() == ["c", "mixed"]


def test_all_builds_covers_a_corpus_that_left_the_config(built):
    built.configure_all({"other": {"tokenizer": "bytes", "splits": {"train": {"files": "in/*"}}}})
    assert "Found in 1 of 2 builds." in built.cli("grep", "secret", "--all-builds").err
    assert "There is no build" in built.cli("grep", "secret", "other", "--all-builds", status=2).err


@pytest.mark.parametrize(
    "name",
    ["manifest.json", "train.00000.bin", "train.00001.idx", "train.documents.parquet", "tokenizer/description.json"],
)
def test_a_damaged_build_is_an_error_and_the_others_are_still_searched(built, name):
    (path := built.latest / name).chmod(0o644)
    os.truncate(path, 20)
    found = built.cli("grep", "e", built.latest, built.earlier, status=2)
    assert "my secret" in found.out
    assert str(built.latest.resolve()) in found.err and "Traceback" not in found.err


def test_an_id_outside_the_vocabulary_is_an_error(built):
    flip_bit(built.latest / "train.00000.bin", 1)
    built.cli("grep", "x", "c", status=2)


@pytest.mark.slow
def test_grep_warns_when_a_miss_proves_nothing(space):
    space.write("in/a.jsonl", ["Jane Doe is unaffable"])
    space.configure(tokenizer=str(model_file(BERT)), eod="none")
    space.build()
    assert "turns this text into 'jane doe'" in space.cli("grep", "Jane Doe", "c", status=1).err
    assert space.cli("grep", "jane doe", "c").err == ""
    assert "have no ids" in space.cli("grep", "--id", "x", "c", status=1).err
    assert "│ jane│ doe│ is│ una│ffa│ble" in space.cli("show", "c", "--tokens").out


@pytest.mark.slow
def test_matches_reach_a_pipe_while_the_bar_is_on_the_terminal(built):
    built.environment = {"TERM": "xterm"}
    screen, terminal = pty.openpty()
    assert "line 10" in built.command("corpus-assets", "grep", "10", built.latest, stderr=terminal)
    assert b"search" in os.read(screen, 1 << 16)
    os.close(screen), os.close(terminal)


def test_a_closed_pipe_is_quiet(built):
    reader, writer = os.pipe()
    os.close(reader)
    with built.start("corpus-assets", "grep", "line", built.latest, stdout=writer, stderr=subprocess.PIPE) as process:
        assert (process.stderr.read(), process.wait()) == ("", 141)
    os.close(writer)


def test_empty_documents_are_no_obstacle(space):
    space.write("in/a.jsonl", ["", "ab", "", "", "b", ""])
    space.configure(eod="none", keep_empty=True)
    space.build()
    assert [line["document"] for line in lines(space, "grep", "b", "c")] == [1, 4]
    assert lines(space, "show", "c", "--document", 5)[0]["text"] == ""
