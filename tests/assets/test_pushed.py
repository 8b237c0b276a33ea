"""`pushed`. The schedule's part is in test_daemon.py."""

import dagster as dg
import pytest

from corpus_assets.assets import build_definitions

from support.graph import materialize, not_fresh, problem, recorded


def test_pushed_builds_what_it_lacks_and_alone_follows_its_address(space, instance):
    space.write("in/a.jsonl", ["a"])
    space.configure(push_to="far")
    events = recorded(materialize(instance, ["c/pushed"]))
    assert events["c/pushed", None]["url"] == str(space.folder / "far/c/builds" / space.manifest()["id"])
    assert events["c/dataset", None]["path"] == str(space.latest.resolve()) and not_fresh(instance) == {}
    space.configure(push_to="in/a.jsonl")
    assert not_fresh(instance) == {("pushed", None): "STALE"}
    with pytest.raises(dg.Failure, match=r"a\.jsonl"):
        materialize(instance, ["c/pushed"])
    assert problem(instance) is None


@pytest.mark.slow
def test_a_mixture_is_pushed_by_build_and_by_a_condition(space, instance):
    space.write("in/a.jsonl", ["a"])
    plain = {"tokenizer": "bytes", "splits": {"train": {"files": "in/*"}}}
    space.configure_all({"web": plain, "c": {"push_to": "far", "splits": {"train": {"mix": [{"from": "web/train"}]}}}})
    space.environment = {"DAGSTER_HOME": instance.root_directory}
    assert "Pushed to " in space.command("corpus-assets", "build", "c")
    assert not_fresh(instance) == {}
    defs = build_definitions(automation_condition=dg.AutomationCondition.eager())
    cursor = dg.evaluate_automation_conditions(defs, instance).cursor
    space.write("in/a.jsonl", ["b"])
    materialize(instance, ["c/dataset"])
    assert not_fresh(instance) == {("pushed", None): "STALE"}
    assert dg.evaluate_automation_conditions(defs, instance, cursor=cursor).get_num_requested(
        dg.AssetKey(["c", "pushed"])
    )
    materialize(instance, ["c/pushed"])
    assert not_fresh(instance) == {} and (space.folder / "far/c/latest").readlink() == space.latest.readlink()
