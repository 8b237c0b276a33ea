"""Dagster's event log may live elsewhere, so no document's text goes there."""

import dagster as dg
import pytest

from corpus_assets.assets.code_versions import code_versions
from corpus_assets.config import load_config
from corpus_assets.pipeline.project import Project

from support.graph import Watcher, materialize

SECRET = "my zebra password"
ROW = {"text": f"{SECRET} is in the exam paper", "n": SECRET}
CHAT = {"chat": {"template": "refuse.jinja"}}
FAULTS = {
    "where": ("jsonl", [ROW], {"where": "n::INT = 1"}),
    "text": ("parquet", [ROW], {"text": "error(text)"}),
    "transform": ("jsonl", [ROW], {"transform": "clean.py:clean"}),
    "no header": ("csv", f"{SECRET},1\nb,2\n", {}),
    "no header, with text": ("csv", f"{SECRET},1\nb,2\n", {"text": "body"}),
    "all skipped": ("jsonl", [ROW], {"text": "error(text)", "on_bad_record": "skip"}),
    "template": ("jsonl", [{"messages": [{"role": "assistant", "content": SECRET}]}], CHAT),
    "speaker": ("jsonl", [{"messages": [{"from": SECRET, "value": "human"}]}], CHAT),
    "list": ("jsonl", [ROW], {"drop": {"listed_in": "list.csv", "field": "text"}}),
}


def logged(instance):
    events = [event for run in instance.get_run_ids() for event in instance.all_logs(run)]
    return "".join(map(dg.serialize_value, [*events, *Watcher(instance).tick().asset_events]))


@pytest.mark.parametrize("fault", [f if f == "transform" else pytest.param(f, marks=pytest.mark.slow) for f in FAULTS])
def test_an_error_quotes_a_document_only_in_the_terminal(space, instance, fault):
    ending, content, options = FAULTS[fault]
    # With two files, each failure is also a line in the log.
    for name in "ab":
        space.write(f"in/{name}.{ending}", content)
    space.write("clean.py", "def clean(row):\n    raise ValueError('⟧\\n' + row['text'])")
    space.write("refuse.jinja", "{{ raise_exception(messages[0].content) }}")
    space.write("list.csv", f"text\n{SECRET}, and more\n")
    space.configure(**options)
    assert SECRET in space.failure()
    assert not materialize(instance, "c/dataset", raise_on_error=False).success
    assert "shows the text that is left out" in logged(instance) and "zebra" not in logged(instance)


@pytest.mark.slow
def test_builds_with_examples_excerpts_and_bad_records_log_no_text(space, instance):
    rows = [ROW | {"n": "1"}, ROW, {"text": SECRET, "n": "1"}]
    space.write("val.jsonl", rows[2:])
    space.write("exam.jsonl", ["zebra password is in the"])
    space.write("list.txt", f"{SECRET} too")
    train = {"files": "in/*", "decontaminate": {"files": "exam.jsonl", "words": 5}}
    options = {"where": "n::INT = 1", "on_bad_record": "skip", "drop": {"listed_in": "list.txt", "field": "text"}}
    space.configure({"train": train, "val": "val.jsonl"}, **options)
    # The second is compared with the first.
    for name in "ab":
        space.write(f"in/{name}.jsonl", [*rows, {"text": f"{SECRET} {name}", "n": "1"}])
        materialize(instance, "c/dataset")
    assert (space.latest / "report.html").read_text().count("zebra") > 5
    assert "previous build" in logged(instance) and "zebra" not in logged(instance)


@pytest.mark.slow
def test_the_command_shows_the_whole_error_also_when_it_runs_through_dagster(space):
    space.write("in/a.jsonl", [ROW])
    space.configure(where="n::INT = 1")
    (home := space.folder / "home").mkdir()
    space.environment = {"DAGSTER_HOME": str(home)}
    assert SECRET in space.command("corpus-assets", "build", status=1)
    assert not any(b"zebra" in path.read_bytes() for path in home.rglob("*.db*"))


def test_turning_examples_off_changes_only_the_version_of_dataset(corpus):
    before = code_versions(Project(load_config()), "c")
    corpus.configure({"train": "in/*", "val": "val.jsonl"}, report_examples=False)
    after = code_versions(Project(load_config()), "c")
    assert [step for step in before if before[step] != after[step]] == ["dataset"]
