"""The schedule and sensor: first tick by tick in this process, then under the real daemon."""

import datetime
import shutil
import subprocess

import dagster as dg
import pytest

from corpus_assets.assets import build_definitions
from corpus_assets.assets.automation import PARTITION_TAG

from support.graph import QUIET, failed, not_fresh, problem
from support.hub import FileServer
from support.workspace import ROOT, wait_for


class Rounds:
    """Does what the daemon would, with the definitions as they were when the code server started."""

    def __init__(self, instance):
        self.instance, self.loaded, self.minute = instance, build_definitions().get_repository_def(), 0

    def tick(self):
        self.minute += 1
        time = datetime.datetime(2030, 1, 1, 0, self.minute, tzinfo=datetime.UTC)
        context = dg.build_schedule_context(self.instance, time, repository_def=self.loaded)
        return self.loaded.get_schedule_def("c_schedule").evaluate_tick(context).run_requests

    def finish(self, requests):
        """Runs the requests and all that follow. Returns how each run ended, by shard name or "dataset"."""
        ended = []
        while requests:
            results = []
            for request in requests:
                job = build_definitions().resolve_job_def("c_backfill")
                options = {"tags": request.tags, "asset_selection": request.asset_selection, "raise_on_error": False}
                results.append(job.execute_in_process(QUIET, instance=self.instance, **options))
                ended.append((request.tags.get(PARTITION_TAG, "-dataset").split("-")[1], results[-1].success))
            requests = []
            for last in [result for result in results if result.success][-1:]:
                context = dg.build_run_status_sensor_context(
                    "c_publish", last.get_run_success_event(), self.instance, last.dagster_run
                )
                asked = self.loaded.get_sensor_def("c_publish")(context)
                requests = asked if isinstance(asked, list) else []
        return ended


@pytest.mark.slow
def test_a_failed_shard_blocks_the_merge_until_a_later_tick_mends_it(space, instance):
    space.write("in/a.jsonl", ["a"])
    space.write("in/b.jsonl", "oops\n")
    space.configure(schedule="* * * * *")
    rounds = Rounds(instance)
    assert rounds.finish(rounds.tick()) == [("a", True), ("b", False)]
    assert not space.latest.exists()
    assert "in/b.jsonl, line 1" in problem(instance)
    space.write("in/b.jsonl", ["b"])
    assert rounds.finish(rounds.tick()) == [("b", True), ("dataset", True)]
    assert rounds.tick() == []
    (space.folder / "in/a.jsonl").unlink()
    assert rounds.finish(rounds.tick()) == [("dataset", True)]
    assert space.texts() == ["b"]


@pytest.mark.slow
def test_a_schedule_pushes_each_new_build_and_repeats_a_push_that_failed(space, instance):
    space.write("in/a.jsonl", ["a"])
    space.configure(schedule="* * * * *", push_to="far")
    obstacle, rounds = space.write("far", ""), Rounds(instance)
    assert rounds.finish(rounds.tick()) == [("a", True), ("dataset", False)]
    obstacle.unlink()
    [request] = rounds.tick()
    assert request.asset_selection == [dg.AssetKey(["c", "pushed"])]
    assert rounds.finish([request]) == [("dataset", True)] and rounds.tick() == []
    space.write("in/a.jsonl", ["b"])
    assert rounds.finish(rounds.tick()) == [("a", True), ("dataset", True)]
    assert (space.folder / "far/c/latest").readlink() == space.latest.readlink()
    assert rounds.tick() == [] and not_fresh(instance) == {}


@pytest.mark.slow
def test_a_tick_clears_the_failure_of_a_shard_that_was_restored(space, instance):
    space.write("in/a.jsonl", ["a"])
    space.configure(schedule="* * * * *")
    rounds = Rounds(instance)
    rounds.finish(rounds.tick())
    space.write("in/a.jsonl", "oops\n")
    assert rounds.finish(rounds.tick()) == [("a", False)]
    assert len(failed(instance, "tokenized_shard")) == 1
    space.write("in/a.jsonl", ["a"])
    assert rounds.finish(rounds.tick()) == [("dataset", True)]
    assert (failed(instance, "tokenized_shard"), problem(instance), not_fresh(instance)) == ([], None, {})
    assert rounds.tick() == []


@pytest.mark.slow
def test_runs_with_an_older_copy_of_the_lock_file_build_what_their_tick_saw(space, instance):
    server = FileServer({"d/a.jsonl": b'{"text": "a"}\n'})
    space.configure(f"{server.url}/d/*", schedule="@daily")
    rounds = Rounds(instance)
    in_the_image = (space.folder / "corpora.lock").read_bytes()
    server.files["d/b.jsonl"] = b'{"text": "b"}\n'
    requests = rounds.tick()
    space.write("corpora.lock", in_the_image)
    assert rounds.finish(requests) == [("a", True), ("b", True), ("dataset", True)]
    server.close()
    space.cli("gc")
    assert (space.texts(), (space.folder / "corpora.lock").read_bytes()) == (["a", "b"], in_the_image)


@pytest.mark.slow
def test_a_capped_split_is_built_shard_by_shard_and_a_tick_moves_the_pins(space, instance):
    server = FileServer({f"d/{name}.jsonl": b'{"text": "%s"}\n' % name.encode() for name in "bcd"})
    space.configure({"train": {"files": f"{server.url}/d/*", "max_documents": 2}}, schedule="@daily")
    rounds = Rounds(instance)
    assert rounds.finish(rounds.tick()) == [("b", True), ("c", True), ("dataset", True)]
    server.files["d/a.jsonl"] = b'{"text": "a"}\n'
    assert rounds.finish(rounds.tick()) == [("a", True), ("dataset", True)]
    server.close()
    assert (space.texts(), server.asked("GET /d/d")) == (["a", "b"], [])


DAEMON_SETTINGS = """
telemetry: {enabled: false}
run_queue: {max_concurrent_runs: 2, dequeue_interval_seconds: 1}
"""


@pytest.mark.slow
def test_the_daemon_backfills_publishes_picks_up_a_new_file_and_then_rests(space):
    for name in "abc":
        space.write(f"in/{name}.jsonl", [name])
    space.configure(schedule="* * * * *")
    shutil.copy(ROOT / "workspace.yaml", space.folder)
    home = space.write("home/dagster.yaml", DAEMON_SETTINGS).parent
    space.environment = {"DAGSTER_HOME": str(home)}

    def runs():
        return [
            (run.tags.get(PARTITION_TAG, "-dataset").split("-")[1], run.status.value)
            for run in instance.get_runs(ascending=True)
        ]

    def is_idle():
        ticks = [
            tick
            for state in instance.all_instigator_state()
            if state.name == "c_schedule"
            for tick in instance.get_ticks(state.instigator_origin_id, state.selector_id)
        ]
        return any(tick.skip_reason == "Nothing has changed." for tick in ticks)

    with dg.DagsterInstance.from_config(str(home)) as instance, open("daemon.log", "w") as log:
        daemon = space.start("dagster-daemon", "run", stdout=log, stderr=subprocess.STDOUT)
        try:
            wait_for(lambda: ("dataset", "SUCCESS") in runs(), 240, 0.5)
            assert sorted(runs()) == [(name, "SUCCESS") for name in ("a", "b", "c", "dataset")]
            assert space.texts() == ["a", "b", "c"]
            space.write("in/d.jsonl", ["d"])
            wait_for(lambda: runs().count(("dataset", "SUCCESS")) == 2, 240, 0.5)
            assert space.texts() == ["a", "b", "c", "d"]
            assert not is_idle()
            wait_for(is_idle, 150, 1)
            assert runs()[4:] == [("d", "SUCCESS"), ("dataset", "SUCCESS")]
        finally:
            daemon.terminate()
            daemon.wait(60)
