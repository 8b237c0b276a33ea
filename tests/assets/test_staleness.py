"""The graph agrees with `corpus-assets status`."""

import os
import random
import shutil

import dagster as dg
import pytest

from corpus_assets.assets import build_definitions

from support.graph import Watcher, changes, failed, materialize, not_fresh, problem, shard
from support.hub import FileServer
from support.workspace import wait_for

SPLITS = {"train": "in/*", "val": "val.jsonl"}
BY_SPLIT = {"length_histogram", "merged_index", "dataset"}


@pytest.mark.slow
def test_a_setting_unsyncs_what_it_affects_and_nothing_else(corpus, instance):
    materialize(instance, "c/dataset")
    for splits, settings, expected in (
        (SPLITS, {"eod": "before"}, {"tokenized_shard", "token_counts", *BY_SPLIT}),
        (SPLITS, {"tokenizer": "gpt2"}, {"tokenized_shard", "token_counts", *BY_SPLIT}),
        (SPLITS | {"train": {"files": "in/*", "dedup": True}}, {}, BY_SPLIT),
        (SPLITS, {"snapshot_every": 7}, {"length_histogram", "dataset"}),
        (SPLITS, {"export": ["olmo"]}, {"export_olmo", "dataset"}),
        (SPLITS, {"keep_raw": False, "schedule": "@daily"}, set()),
    ):
        corpus.configure(splits, **settings)
        assert {step for step, _ in not_fresh(instance)} == expected
    corpus.configure(SPLITS | {"train": {"files": "in/*", "dedup": True}})
    materialize(instance, "c/dataset")
    assert not_fresh(instance) == {}


@pytest.mark.slow
def test_the_watcher_names_each_changed_shard_without_a_reload(corpus, instance):
    defs = build_definitions()
    watcher = Watcher(instance)
    materialize(instance, "c/dataset")
    os.utime("in/a.jsonl", (0, 0))
    assert watcher.tick().asset_events == []
    assert watcher.tick().skip_message == "No file was touched."
    corpus.write("in/a.jsonl", ["edited"])
    corpus.write("in/c.jsonl", ["c"])
    os.remove("in/b.jsonl")
    watcher.tick()
    assert changes(instance) == "Since the latest build: in/a.jsonl (edited), in/b.jsonl (deleted), in/c.jsonl (added)."
    assert not_fresh(instance, defs=defs) == {("dataset", None): "STALE"}
    shutil.move("in", "away")
    watcher.tick()
    assert "matches no file" in problem(instance)
    shutil.move("away", "in")
    watcher.tick()
    assert problem(instance) is None


@pytest.mark.slow
def test_a_failed_run_records_the_shards_that_it_finished_and_names_the_file(corpus, instance):
    corpus.write("in/c*x*.jsonl", "oops\n")
    materialize(instance, "c/dataset", raise_on_error=False)
    assert instance.get_materialized_partitions(dg.AssetKey(["c", "tokenized_shard"])) == {
        shard(corpus, number) for number in (0, 1, 3)
    }
    Watcher(instance).tick()
    assert "in/c*x*.jsonl, line 1" in problem(instance)


@pytest.mark.slow
def test_a_shard_is_recorded_while_the_next_is_still_being_fetched(space, instance):
    server, seen = FileServer({f"d/{name}.jsonl": b'{"text": "%s"}\n' % name.encode() for name in "abcdefgh"}), []
    space.configure(f"{server.url}/d/*", top={"workers": 1})
    defs = build_definitions()
    key = dg.AssetKey(["c", "tokenized_shard"])

    def wait_for_a_record():
        seen.append(wait_for(lambda: instance.get_materialized_partitions(key), 20))

    server.faults = {"GET /d/h": [wait_for_a_record]}
    materialize(instance, "c/dataset", defs=defs)
    server.files["d/i.jsonl"] = b'{"text": "i"}\n'
    assert seen
    # The watcher moves no pin.
    assert Watcher(instance).tick().asset_events == []
    server.close()


@pytest.mark.slow
def test_a_shard_that_failed_and_was_restored_turns_green(corpus, instance):
    materialize(instance, "c/dataset")
    key, before = shard(corpus, 0), (corpus.folder / "in/a.jsonl").read_bytes()
    corpus.write("in/a.jsonl", "oops\n")
    materialize(instance, "c/tokenized_shard", key, raise_on_error=False)
    assert failed(instance, "tokenized_shard") == [key]
    corpus.write("in/a.jsonl", before)
    Watcher(instance).tick()
    assert problem(instance) is None
    materialize(instance, "c/dataset")
    assert (failed(instance, "tokenized_shard"), not_fresh(instance)) == ([], {})


@pytest.mark.slow
def test_an_edit_shows_past_a_hundred_shards(space, instance):
    for number in range(105):
        space.write(f"in/{number}.jsonl", [str(number)])
    space.configure()
    materialize(instance, "c/dataset")
    space.write("in/77.jsonl", ["edited"])
    assert materialize(instance, dg.AssetSelection.assets(["c", "sources"])).success
    assert changes(instance) == "Since the latest build: in/77.jsonl (edited)."
    assert not_fresh(instance, only="dataset") == {("dataset", None): "STALE"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["c", "mix"])
def test_dagsters_verdict_equals_that_of_status_after_random_changes(space, instance, name):
    dice, options, settings = random.Random(name), {}, {}

    def configure():
        splits = {"train": {"files": "in/*"} | options, "val": {"files": "val.jsonl"}}
        mix = {"splits": {"train": {"mix": [{"from": "c/train", "weight": 1, "max_epochs": 9}], "max_tokens": 6}}}
        space.configure_all({"c": {"tokenizer": "bytes", "splits": splits} | settings, "mix": mix})

    def toggle(among, key, value):
        if among.pop(key, None) is None:
            among[key] = value
        configure()

    def write(file):
        # Two contents, so that edits are often undone.
        space.write(file, [dice.choice("xy") + file])

    actions = {
        "write": lambda: write(f"in/{dice.choice('abcd')}.jsonl"),
        "write val": lambda: write("val.jsonl"),
        "delete": lambda: (space.folder / f"in/{dice.choice('bcd')}.jsonl").unlink(missing_ok=True),
        "touch": lambda: os.utime("in/a.jsonl"),
        "cap": lambda: toggle(options, "max_documents", 1),
        "exclude": lambda: toggle(options, "exclude", "val"),
        "eod": lambda: toggle(settings, "eod", "before"),
        "keep_raw": lambda: toggle(settings, "keep_raw", False),
        "damage": lambda: (space.folder / f"data/{name}/latest/train.idx").unlink(missing_ok=True),
    }
    write("in/a.jsonl")
    write("val.jsonl")
    configure()
    watcher, history, verdicts = Watcher(instance, name), [], []
    for _ in range(30):
        if verdicts[-2:] in ([], [False, False]):
            history.append("build")
            materialize(instance, f"{name}/dataset")
        else:
            history.append(dice.choice([*actions, "write", "write"]))
            actions[history[-1]]()
        watcher.tick()
        verdicts.append(not not_fresh(instance, name, only="dataset"))
        assert verdicts[-1] == (space.status(name)["dataset"] == "done"), history
    assert 5 < sum(verdicts) < 25
