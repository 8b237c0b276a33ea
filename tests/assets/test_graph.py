import json
import shutil

import dagster as dg
import pytest

from corpus_assets.assets import build_definitions

from support.graph import materialize, not_fresh, problem, recorded, shard

STAGES = ("raw_shard", "tokenized_shard", "token_counts", "length_histogram", "merged_index", "dataset")


def test_dataset_records_every_ancestor_with_metadata(corpus, instance):
    result = materialize(instance, "c/dataset")
    events, first = recorded(result), shard(corpus, 0)
    assert len(events) == 3 * 3 + 2 * 2 + 1
    assert events["c/raw_shard", first]["path"] == str(corpus.folder / "in/a.jsonl")
    for key in (
        ("c/tokenized_shard", first),
        ("c/token_counts", first),
        ("c/length_histogram", "val"),
        ("c/merged_index", "val"),
    ):
        assert (events[key]["documents"], events[key]["tokens"], events[key]["reused"]) == (
            1,
            2 if key[1] == "val" else 4,
            False,
        )
        assert {"path", "megabytes_per_second"} <= events[key].keys()
    assert events["c/length_histogram", "train"]["plot"].startswith("![plot](data:image/png;base64,iVBOR")
    assert events["c/token_counts", first]["by_source"].records[0].data["Source"] == "**[x](y)"
    assert events["c/dataset", None]["path"] == str(corpus.latest.resolve())
    assert [check.passed for check in result.get_asset_check_evaluations()] == [True] * 8
    assert events["c/tokenized_shard", first]["source"] == "in/a.jsonl"
    dataset = events["c/dataset", None]
    assert (dataset["tokenizer"], dataset["markers"]) == ("bytes", "before each document: none; after it: [256]")


@pytest.mark.parametrize(
    ("stage", "ancestors", "kinds"),
    [
        ("raw_shard", 0, []),
        ("tokenized_shard", 1, ["tokens"]),
        ("token_counts", 2, ["counts", "tokens"]),
        ("length_histogram", 6, ["counts", "histograms", "tokens"]),
        ("merged_index", 4, ["pairs", "tokens"]),
    ],
)
def test_each_asset_works_alone_and_builds_only_its_ancestors(corpus, instance, stage, ancestors, kinds):
    partition = "train" if stage in STAGES[3:] else shard(corpus, 0)
    assert len(recorded(materialize(instance, f"c/{stage}", partition))) == 1 + ancestors
    assert [
        kind for kind in ("counts", "histograms", "pairs", "tokens") if any(corpus.store.glob(f"{kind}/*"))
    ] == kinds
    assert (stage, partition) not in not_fresh(instance)
    assert not corpus.latest.exists()


def test_staleness_follows_edits_exactly(corpus, instance):
    materialize(instance, "c/dataset")
    assert not_fresh(instance) == {}
    assert len(recorded(materialize(instance, "c/dataset"))) == 1
    edited = shard(corpus, 1)
    materialize(instance, "c/raw_shard", edited)
    assert not_fresh(instance) == {}
    corpus.write("in/b.jsonl", ["edited"])
    materialize(instance, "c/raw_shard", edited)
    assert not_fresh(instance) == {("tokenized_shard", edited): "STALE"}
    materialize(instance, "c/tokenized_shard", edited)
    assert not_fresh(instance) == {("token_counts", edited): "STALE", ("merged_index", "train"): "STALE"}
    for name, texts in (("b", ["edited"]), ("a", ["also edited"]), ("new", ["new"])):
        corpus.write(f"in/{name}.jsonl", texts)
        materialize(instance, "c/dataset")
        assert not_fresh(instance) == {}


def test_a_backfill_past_a_cap_reads_nothing_past_it(corpus, instance):
    corpus.write("in/b.jsonl", "damaged")
    corpus.configure({"train": {"files": "in/*", "max_documents": 1}})
    events = recorded(materialize(instance, ["c/raw_shard", "c/tokenized_shard", "c/token_counts"], shard(corpus, 1)))
    assert [metadata["needed"] for metadata in events.values()] == [False] * 3
    materialize(instance, "c/dataset")
    assert not_fresh(instance) == {}


def test_lineage_shows_every_shard_that_a_split_depends_on(corpus, instance):
    splits = {"train": {"files": "in/*", "exclude": "val"}, "val": {"files": "val.jsonl"}}
    mix = {"splits": {"train": {"mix": [{"from": "c/train", "weight": 1}], "max_tokens": 5}}, "export": ["olmo"]}
    corpus.configure_all({"c": {"tokenizer": "bytes", "splits": splits}, "my-mix": mix})
    graph = build_definitions().resolve_asset_graph()
    shards = dg.AssetKey(["c", "tokenized_shard"])
    expected = {shard(corpus, 0): ["train"], shard(corpus, 1): ["train"], shard(corpus, 2): ["train", "val"]}
    mapping = graph.get_partition_mapping(dg.AssetKey(["c", "merged_index"]), shards)
    assert {
        key: sorted(to) for key, to in mapping.downstream_partition_keys_by_upstream_partition_key.items()
    } == expected
    assert shards in graph.get(dg.AssetKey(["my-mix", "merged_index"])).parent_keys
    assert ("my-mix/export_olmo", "train") in recorded(materialize(instance, "my-mix/dataset"))
    assert not_fresh(instance, "my-mix") == {}


def test_a_failure_says_why_and_an_overlap_only_warns(corpus, instance):
    corpus.write("val.jsonl", ["aaa"])
    [overlap] = [
        check for check in materialize(instance, "c/dataset").get_asset_check_evaluations() if not check.passed
    ]
    assert (overlap.check_name, overlap.severity) == ("overlap", dg.AssetCheckSeverity.WARN)
    corpus.write("in/b.jsonl", "oops\n")
    [failure] = materialize(instance, "c/dataset", raise_on_error=False).get_step_failure_events()
    assert "in/b.jsonl, line 1: this is not valid JSON" in failure.step_failure_data.error.message


def test_a_failed_integrity_check_shows_in_dagster(corpus, instance, monkeypatch):
    from corpus_assets.formats.markers import Markers
    from corpus_assets.tokenization.encoder import Encoded

    with_markers = Encoded.with_markers
    monkeypatch.setattr(Encoded, "with_markers", lambda self, _, dtype: with_markers(self, Markers(after=(0,)), dtype))
    result = materialize(instance, "c/dataset", raise_on_error=False)
    assert {check.check_name for check in result.get_asset_check_evaluations() if not check.passed} == {
        "markers",
        "sources",
    }
    assert (result.success, ("c/dataset", None) in recorded(result), corpus.latest.exists()) == (False, False, False)


@pytest.mark.slow
def test_a_check_with_nothing_to_check_gives_no_result_and_checks_alone_build_nothing(corpus, instance):
    corpus.configure("in/*")
    ran = {check.check_name for check in materialize(instance, "c/dataset").get_asset_check_evaluations()}
    assert "index" in ran and "overlap" not in ran
    corpus.write("in/b.jsonl", ["edited"])
    result = materialize(instance, dg.AssetSelection.checks_for_assets(["c", "dataset"]))
    assert (len(result.get_asset_check_evaluations()), corpus.texts()) == (6, ["aaa", "bbb"])


def test_a_deleted_shard_says_so(corpus, instance):
    key = shard(corpus, 1)
    (corpus.folder / "in/b.jsonl").unlink()
    [failure] = materialize(instance, "c/tokenized_shard", key, raise_on_error=False).get_step_failure_events()
    assert f'c has no shard "{key}"; its file may have been deleted' in failure.step_failure_data.error.message


@pytest.mark.slow
def test_a_corpus_without_files_keeps_its_graph(space, instance):
    space.configure("in/*")
    defs = build_definitions()
    assert {spec.key.path[1] for spec in defs.resolve_all_asset_specs()} == {"sources", *STAGES}
    assert not materialize(instance, "c/dataset", defs=defs, raise_on_error=False).success
    assert '"in/*" matches no file' in problem(instance)
    space.write("in/a.jsonl", ["a"])
    assert len(recorded(materialize(instance, "c/dataset", defs=defs))) == 6
    assert (not_fresh(instance, defs=defs), not_fresh(instance), problem(instance)) == ({}, {}, None)


def test_a_shard_key_keeps_the_letters_of_any_script(space):
    for name in ("新闻", "a b-c.d"):
        space.write(f"in/{name}.jsonl", ["a"])
    space.configure()
    assert [each["key"][:-7] for each in space.status()["shards"]] == ["train-a_b_c_d", "train-新闻"]


def test_the_definitions_are_described_and_loadable(corpus, instance):
    corpus.configure("in/*", schedule="0 3 * * *")
    defs = build_definitions()
    dg.Definitions.validate_loadable(defs)
    specs = defs.resolve_all_asset_specs()
    assert {spec.key.path[1] for spec in specs} == {"sources", *STAGES}
    assert all(spec.description and spec.kinds and spec.group_name == "c" for spec in specs)
    assert defs.resolve_assets_def(["c", "raw_shard"]).op.retry_policy.max_retries == 3
    assert {job.name for job in defs.resolve_all_job_defs()} >= {"c_shards", "c_dataset"}


@pytest.mark.parametrize("cron", ["61 25 * * *", "nightly", "@reboot", "0 0 31 4 *", "0 0 3 * * *"])
@pytest.mark.slow
def test_an_impossible_schedule_fails_its_own_ticks_and_nothing_else(corpus, instance, cron):
    plain = {"tokenizer": "bytes", "splits": {"train": {"files": "in/*"}}}
    corpus.configure_all({"c": plain | {"schedule": cron}, "other": plain | {"schedule": "0 3 * * *"}})
    defs = build_definitions()
    dg.Definitions.validate_loadable(defs)
    assert defs.resolve_schedule_def("other_schedule").cron_schedule == "0 3 * * *"
    schedule = defs.resolve_schedule_def("c_schedule")
    assert schedule.description.startswith(f'corpora.c.schedule: "{cron}" is not a time')
    with pytest.raises(dg.Failure, match="is not a time"):
        schedule()
    corpus.cli("build")
    assert corpus.texts() == corpus.texts(corpus="other") == ["aaa", "bbb"]


@pytest.mark.slow
def test_build_records_in_the_instance_if_there_is_one(corpus, instance):
    assert "3 tokenized" in corpus.cli("build").out
    assert not_fresh(instance) == {}
    corpus.write("in/b.jsonl", "oops\n")
    assert "error: in/b.jsonl, line 1" in corpus.cli("build", status=1).err
    corpus.configure("gone/*")
    assert "matches no file" in corpus.cli("build", status=1).err


@pytest.mark.slow
def test_stores_from_matrix_jobs_combine_by_copying(corpus):
    matrix = json.loads(corpus.cli("status", "--json").out)["matrix"]
    for number, job in enumerate(matrix):
        shutil.rmtree("data")
        corpus.materialize("c/raw_shard,c/tokenized_shard", "--partition", job["shard"])
        shutil.copytree("data/_store", f"artifacts/{number}")
    shutil.rmtree("data")
    for number in range(len(matrix)):
        # Artifacts keep neither times nor empty folders.
        shutil.copytree(f"artifacts/{number}", "data/_store", dirs_exist_ok=True, copy_function=shutil.copyfile)
    shutil.rmtree("data/_store/tmp")
    assert corpus.tokenized() == []
    tokens = corpus.latest / "train.bin"
    written = tokens.stat().st_mtime_ns
    assert "reading" not in corpus.materialize("c/dataset")
    assert (corpus.texts(), tokens.stat().st_mtime_ns) == (["aaa", "bbb"], written)


@pytest.mark.slow
def test_the_command_line_records_ancestors_only_where_they_are_kept(corpus, monkeypatch, tmp_path):
    assert "Materialized value c tokenized_shard" not in corpus.materialize("c/dataset")
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "home"))
    assert "Materialized value c tokenized_shard" in corpus.materialize("c/dataset")
