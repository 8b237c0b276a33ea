"""What version 0.1.0 stored is used as it is. fixtures/record_release.py made the archive."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from corpus_assets.splits.saving import load

UNAFFECTED = ("web", "shuffled", "mixed")


@pytest.fixture
def released(space):
    with tarfile.open(Path(__file__).parent / "fixtures/release-0.1.0.tar.xz") as archive:
        archive.extractall(space.folder, filter="tar")
    return {latest.parent.name: latest.resolve() for latest in space.folder.glob("data/*/latest")}


def token_files(build):
    return {path.name: path.read_bytes() for path in build.iterdir() if path.suffix in (".bin", ".idx")}


def edit_config(space, old, new):
    space.write("corpora.yaml", (space.folder / "corpora.yaml").read_text().replace(old, new))


def test_old_builds_pass_verify_and_sample(space, released):
    for build in released.values():
        assert "gave the same ids" in space.cli("verify", build).out
    sample = space.cli(
        "sample", "--data-path", released["shuffled"] / "train", "--token-offset", 0, "--seq-length", 8, "--json"
    ).out
    assert "in/a.jsonl" in json.dumps(json.loads(sample.splitlines()[0]))


@pytest.mark.parametrize("corpus", UNAFFECTED)
def test_nothing_is_tokenized_again_and_only_a_shuffle_gives_other_bytes(space, released, corpus):
    before = token_files(released[corpus])
    assert space.status(corpus)["to_build"] == []
    assert space.tokenized(corpus) == []
    assert token_files(released[corpus]) == before
    assert (token_files(space.folder / "data" / corpus / "latest") == before) == (corpus == "web")
    space.cli("verify", corpus)


def test_a_stored_mixture_is_read_as_numpy_reads_it(space, released):
    old = [*space.store.glob("selections/*/selection.npz")]
    shards = [*space.build("mixed").plan.selections["train"].shards]
    (path,) = (path for path in old if len(np.load(path)["pieces"]) == len(shards))
    documents = load(path, shards)
    assert np.concatenate([*documents.order_runs()]).tolist() == np.load(path)["order"].tolist()
    assert np.concatenate([*documents.size_runs()]).tolist() == np.load(path)["sizes"].tolist()


def test_every_key_and_the_builds_id_are_those_of_the_release(space, released):
    before = space.published("web")
    assert (space.made("web"), space.build("web").plan.folder) == ([], released["web"])
    shutil.rmtree("data")
    assert (space.build("web").plan.folder, space.published("web")) == (released["web"], before)


def test_gc_keeps_what_old_builds_were_made_from(space, released):
    edit_config(space, "files: odd/many.txt", "files: in/c.txt")
    space.cli("gc")
    assert [space.tokenized(corpus) for corpus in UNAFFECTED] == [[], [], []]


def test_tokens_of_a_text_file_with_separators_are_not_reused(space, released):
    assert 'Set separator: "<|endoftext|>"' in space.failure("separated")
    space.cli("verify", released["separated"])


@pytest.mark.parametrize(("corpus", "label"), [("mapped", "x"), ("hive", "web")])
def test_labels_that_were_missed_are_read_into_a_new_build(space, released, corpus, label):
    assert space.build(corpus).plan.folder != released[corpus]
    assert [origin["source"] for origin in space.origins(corpus=corpus)] == [label]
    assert [*space.manifest(corpus)["splits"]["train"]["tokens_by_source"]] == [label]
    space.cli("verify", released[corpus])


def test_a_lowered_limit_is_held_against_old_tokens(space, released):
    edit_config(space, "  shuffled:\n", "  shuffled:\n    max_document_bytes: 20\n")
    assert "over the limit" in space.failure("shuffled")
