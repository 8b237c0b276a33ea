"""The graph inside another project."""

import datetime
import re
import runpy

import dagster as dg
import pytest

from corpus_assets.assets import build_definitions
from corpus_assets.errors import CorpusError
from corpus_assets.samples import Build

from support.graph import Watcher, materialize, not_fresh
from support.workspace import ROOT


def write_example(space):
    """The files of docs/library.md, each named by its first line."""
    for name, content in re.findall(r"```\w+\n# (\S+)\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.DOTALL):
        space.write(name, content)


def test_several_configs_merge_with_a_host_and_keep_its_executor(corpus):
    corpus.configure("in/*", schedule="@daily")
    corpus.write("other.yaml", (corpus.folder / "corpora.yaml").read_text().replace('"c"', '"d"'))
    host = dg.Definitions(executor=dg.multiprocess_executor)
    ours = build_definitions(), build_definitions("other.yaml"), build_definitions("other.yaml", key_prefix="x/y-z")
    merged = dg.Definitions.merge(host, *ours)
    dg.Definitions.validate_loadable(merged)
    assert merged.executor is dg.multiprocess_executor
    keys = {spec.key.to_user_string() for spec in merged.resolve_all_asset_specs()}
    assert keys > {"c/dataset", "d/dataset", "x/y-z/d/dataset"}
    with pytest.raises(CorpusError, match='There is no corpus "web"'):
        build_definitions(deps={"web": "scraper"})


@pytest.mark.slow
def test_loading_the_library_leaves_the_process_as_it_was(corpus):
    script = """
import gc, os, sys, dagster
def state(): return gc.get_threshold(), gc.get_freeze_count(), sys.getswitchinterval(), dict(os.environ)
before = state()
from corpus_assets.assets import CorporaComponent, build_definitions
build_definitions()
assert state() == before
"""
    assert corpus.command("python", "-c", script) == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("selected", "partition"), [("p/c/dataset", None), ("p/c/merged_index", "train"), ("p/mix/dataset", None)]
)
def test_an_upstream_asset_runs_first_though_it_has_written_nothing_yet(space, instance, selected, partition):
    @dg.asset
    def z_scraper() -> None:
        space.write("in/a.jsonl", ["scraped"])

    def load():
        ours = build_definitions(deps={"c": z_scraper}, key_prefix="p")
        return dg.Definitions.merge(dg.Definitions([z_scraper]), ours)

    mix = {"splits": {"train": {"mix": [{"from": "c/train", "weight": 1}], "max_tokens": 5}}}
    space.configure_all({"c": {"tokenizer": "bytes", "splits": {"train": {"files": "in/*"}}}, "mix": mix})
    for _ in range(2):
        assert materialize(instance, ["z_scraper", selected], partition, load()).success
        _, name, step = selected.split("/")
        assert not_fresh(instance, name, load(), only=step if partition else None) == {}


def test_a_downstream_asset_gets_the_build_that_dagster_recorded(corpus, instance):
    @dg.asset(ins={"build": dg.AssetIn(["c", "dataset"])})
    def training(build: Build) -> int:
        return len(build.pair("train"))

    defs = dg.Definitions.merge(dg.Definitions([training]), build_definitions())
    assert materialize(instance, ["c/dataset", "training"], defs=defs).asset_value("training") == 2
    corpus.write("in/c.jsonl", ["built outside Dagster"])
    corpus.build()
    assert materialize(instance, "training", defs=defs).asset_value("training") == 2
    assert defs.load_asset_value(["c", "dataset"]).folder != corpus.latest.resolve()
    instance.wipe_assets([dg.AssetKey(["c", "dataset"])])
    assert defs.load_asset_value(["c", "dataset"]).folder == corpus.latest.resolve()


@pytest.mark.slow
@pytest.mark.parametrize("is_watched_first", [True, False])
def test_the_example_goes_from_scraper_to_training_by_itself_and_then_rests(space, instance, is_watched_first):
    write_example(space)
    defs = runpy.run_path(str(space.folder / "project.py"))["defs"]
    watcher, cursor = Watcher(instance, "web", defs), None

    def settle(watch_first):
        nonlocal cursor
        ran = []
        for tick in range(4):
            if tick or watch_first:
                watcher.tick()
            result = dg.evaluate_automation_conditions(defs, instance, cursor=cursor)
            cursor = result.cursor
            keys = [key for key in defs.resolve_asset_graph().toposorted_asset_keys if result.get_num_requested(key)]
            if keys:
                materialize(instance, keys, defs=defs)
            ran += [key.path[-1] for key in keys]
        return ran

    assert settle(is_watched_first) == ["scraper", "dataset", "training"]
    space.write("scraped/by-hand.jsonl", ["!"])
    assert settle(True) == ["dataset", "training"]
    trained = instance.get_latest_materialization_event(dg.AssetKey("training")).asset_materialization
    assert trained.metadata["tokens"].value == 8


def test_on_cron_waits_neither_for_ancestors_nor_for_a_file_to_change(corpus, instance):
    defs, cursor, requested = build_definitions(automation_condition=dg.AutomationCondition.on_cron("@daily")), None, []
    for day in (1, 2):
        time = datetime.datetime(2030, 1, day, 0, 1, tzinfo=datetime.UTC)
        result = dg.evaluate_automation_conditions(defs, instance, evaluation_time=time, cursor=cursor)
        cursor = result.cursor
        requested.append(result.total_requested)
    assert requested == [0, 1]


@pytest.mark.slow
def test_dg_scaffolds_checks_and_loads_the_component(space):
    pytest.importorskip("dagster_dg_cli")
    space.write("pyproject.toml", '[tool.dg]\ndirectory_type = "project"\n[tool.dg.project]\nroot_module = "lab"\n')
    space.write("lab/__init__.py", "")
    space.write("lab/defs/__init__.py", "")
    space.write(
        "lab/definitions.py",
        "import pathlib, dagster as dg\n"
        "defs = dg.load_from_defs_folder(path_within_project=pathlib.Path(__file__).parent)\n",
    )
    space.command("dg", "scaffold", "defs", "corpus_assets.assets.CorporaComponent", "corpora")
    assert (space.folder / "corpora.yaml").exists()
    write_example(space)
    written = (space.folder / "defs/corpora/defs.yaml").read_text()
    space.write("lab/defs/corpora/defs.yaml", written.replace("key_prefix", "prefix"))
    assert "'prefix' was unexpected" in space.command("dg", "check", "yaml", status=1)
    space.write("lab/defs/corpora/defs.yaml", written)
    assert "data/web/dataset" in space.command("dg", "list", "defs", "--json")
