"""The store never makes a build differ from one made from scratch, and never hides harm to one."""

import os
import shutil
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.workspace import flip_bit, read_pair


def tree(folder):
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in folder.rglob("*")}


@pytest.mark.parametrize("name", ["train.bin", "train.idx", "report.html", "checks.json", "plots/train.lengths.png"])
def test_status_sees_a_file_gone_from_the_build(space, name):
    space.write("in/a.jsonl", ["a"])
    space.configure()
    space.build()
    os.remove(space.latest / name)
    assert space.status()["dataset"] == "stale"
    space.build()
    assert (space.status()["dataset"], (space.latest / name).exists()) == ("done", True)


def test_a_link_moved_to_a_twin_file_is_read_again(space):
    # Two files that are changed in one tick of the clock have the same ctime.
    for _ in range(50):
        twins = [space.write(f"{text}.txt", text) for text in "ab"]
        for twin in twins:
            os.utime(twin, (1, 1))
        if twins[0].stat().st_ctime_ns == twins[1].stat().st_ctime_ns:
            break
    else:
        pytest.skip("this file system gives each change its own ctime")
    space.configure("link.txt")
    for twin in twins:
        (space.folder / "link.txt").unlink(missing_ok=True)
        os.symlink(twin, "link.txt")
        space.build()
        assert space.texts() == [twin.stem]


def test_the_same_markers_with_another_eod_id_are_counted_afresh(space):
    space.write("in/a.jsonl", ["aba"])
    counts = []
    for options in ({"eod": "before", "eod_token": 97}, {"eod": "none", "bos": True, "bos_token": 97}):
        space.configure(**options)
        counts.append(space.build() and space.manifest()["splits"]["train"]["pairs"][0]["eod_in_text"])
        space.cli("verify")
    assert counts == [2, 0]


def test_a_lowered_limit_fails_on_a_warm_store_as_on_a_cold_one(space):
    space.write("in/a.jsonl", ["x" * 100])
    space.configure()
    space.build()
    space.configure(max_document_bytes=105)
    assert "over the limit" in space.failure()
    assert space.status()["dataset"] == "stale"
    space.configure(max_document_bytes=200)
    assert space.tokenized() == []


@pytest.mark.parametrize("key", ["id_field", "source_field"])
def test_a_named_field_that_no_document_has_is_refused(space, key):
    space.write("in/a.jsonl", [{"text": "a", "site": "x"}])
    space.configure(**{key: "sight"})
    assert f'c.{key}: no document has a value for "sight"; in/a.jsonl has "text", "site"' in space.failure()
    space.write("in/b.jsonl", [{"text": "b", "sight": "y"}])
    assert space.tokenized() == ["in/b.jsonl"]


def test_twin_files_take_the_labels_of_their_own_folders(space):
    for label in ("web", "code"):
        space.write(f"in/source={label}/a.parquet", ["same"])
    space.configure("in", source_field="source")
    space.build()
    assert [origin["source"] for origin in space.origins()] == ["code", "web"]


def test_a_label_is_read_from_a_map(space):
    meta = pa.array([[("site", "x")], [("other", "y")]], pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.table({"text": ["a", "b"], "meta": meta}), "a.parquet")
    space.configure("a.parquet", source_field="meta.site")
    space.build()
    assert [origin["source"] for origin in space.origins()] == ["x", None]


def test_a_separator_tokenizes_only_text_files_again(space):
    space.write("in/a.jsonl", ["a"])
    space.write("in/b.txt", "b\n\nc\n")
    space.configure()
    space.build()
    space.configure(separator="blank_line")
    assert (space.tokenized(), space.texts()) == (["in/b.txt"], ["a", "b", "c"])
    assert "3 sampled documents" in space.cli("verify").out


def test_a_url_is_no_place_for_output(space):
    space.write("in/a.jsonl", ["a"])
    space.configure(top={"output": "s3://bucket/data"})
    assert "not a URL" in space.cli("build", status=1).err
    common = "--input", "in/a.jsonl", "--tokenizer-model", "bytes"
    assert "not a URL" in space.cli("preprocess", *common, "--output-prefix", "s3://bucket/a", status=2).err
    assert not os.path.exists("s3:")


def test_stored_files_are_read_only_and_a_preprocessed_pair_is_not(space):
    space.write("in/a.jsonl", ["a"])
    space.configure(export="olmo")
    space.build()
    shared = [path for path in (space.folder / "data").rglob("*") if path.is_file() and path.stat().st_nlink > 1]
    assert len(shared) > 8
    assert [path for path in shared if path.stat().st_mode & 0o222] == []
    space.cli("preprocess", "--input", "in/a.jsonl", "--tokenizer-model", "bytes", "--output-prefix", "out")
    assert os.stat("out_text_document.bin").st_mode == space.write("plain", "").stat().st_mode


@pytest.mark.parametrize("harm", [flip_bit, lambda path: (os.chmod(path, 0o644), os.truncate(path, 2))])
def test_every_build_that_shares_a_damaged_file_is_named_and_mended(space, harm):
    space.write("in/a.jsonl", ["a"])
    space.write("in/b.jsonl", ["b"])
    space.configure()
    older = space.build().plan.folder
    space.configure(export="datatrove")
    newer = space.build().plan.folder
    harm(newer / "train.bin")
    assert f"These builds share the damage: {older}" in space.cli("verify", newer, status=1).out
    assert f"{older}/train.bin shared a damaged file, and is mended" in space.cli("build").err
    assert read_pair(older / "train") == [[97, 256], [98, 256]]
    space.cli("verify", older, newer)


def test_a_moved_projects_reports_name_its_new_folder(space):
    space.configure()
    for text in "ab":
        space.write("in/a.jsonl", [text])
        space.build()
    os.mkdir("moved")
    for name in ("in", "data", "corpora.yaml"):
        shutil.move(name, "moved")
    space.cli("build", "--config", "moved/corpora.yaml")
    builds = [*space.folder.glob("moved/data/c/builds/*")]
    assert [f"{build}/train" in (build / "report.html").read_text() for build in builds] == [True, True]
    assert "gave the same ids" in space.cli("verify", "moved/data/c/latest").out


@pytest.fixture
def read_only(space):
    """Root may write whatever the modes say, so for root it takes a mount."""
    is_root = os.geteuid() == 0

    def protect():
        command = ["mount", "-o", "bind,ro", "data", "data"] if is_root else ["chmod", "-R", "a-w", "data"]
        if subprocess.run(command, capture_output=True).returncode:
            pytest.skip("the store cannot be made read-only here")

    yield protect
    subprocess.run(["umount", "data"] if is_root else ["chmod", "-R", "u+w", "data"], capture_output=True)


def test_status_works_on_a_read_only_store(space, read_only):
    space.write("in/a.jsonl", ["a"])
    space.configure()
    space.build()
    read_only()
    os.utime("in/a.jsonl")
    assert space.status()["dataset"] == "done"
    space.configure(eod_token=97)
    assert space.status()["dataset"] == "stale"


def test_a_dry_run_of_gc_writes_nothing(space):
    space.write("in/a.jsonl", ["a"])
    space.configure()
    space.build()
    space.write("in/a.jsonl", ["b"])
    space.configure({"train": {"files": "in/*", "max_documents": 1, "dedup": True}}, eod_token=97)
    before = tree(space.folder)
    assert "Would remove" in space.cli("gc", "--dry-run").out
    assert tree(space.folder) == before


@pytest.mark.slow
def test_splits_that_each_exclude_all_earlier_ones_are_built(space):
    for number in range(40):
        space.write(f"{number}.jsonl", ["shared", f"own {number}"])
    space.configure({f"s{n}": {"files": f"{n}.jsonl", "exclude": [f"s{m}" for m in range(n)]} for n in range(40)})
    with space.builder() as builder:
        assert builder.selection("c", "s39").documents == 1


def test_origins_with_long_labels_are_written_in_bounded_groups(space, monkeypatch):
    monkeypatch.setattr("corpus_assets.formats.origins.GROUP_BYTES", 1000)
    space.write("in/a.jsonl", [{"text": "a", "id": f"{n:0300}"} for n in range(10)])
    space.configure()
    space.build()
    metadata = pq.read_metadata(space.latest / "train.documents.parquet")
    assert [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)] == [4, 4, 2]
    assert [int(origin["id"]) for origin in space.origins()] == [*range(10)]
