import os
import shutil

import dagster
import pytest

from corpus_assets.assets.code_versions import code_versions
from corpus_assets.config import load_config
from corpus_assets.pipeline.project import Project
from corpus_assets.shards import batching
from corpus_assets.workers import pool

from support.graph import materialize
from support.workspace import sentences


def set_up(space, code, rows=("a",), top=None, **transform):
    space.write("in/a.jsonl", [*rows])
    space.write("clean.py", code)
    space.configure(transform={"function": "clean.py:f"} | transform, top=top)


def built(space):
    space.build()
    return space.texts()


def test_an_edit_to_any_module_that_it_imports_gives_new_tokens(space, monkeypatch):
    monkeypatch.syspath_prepend(space.write("elsewhere/far.py", "X = '1'").parent)
    space.write("lib/words.py", "from .deep import X")
    space.write("lib/deep.py", "X = '1'")
    set_up(space, "import lib.words\ndef f(row):\n    from far import X\n    return row['text'] + lib.words.X + X")
    assert built(space) == ["a11"]
    version = code_versions(Project(load_config()), "c")["dataset"]
    space.write("unrelated.py", "")
    assert space.tokenized() == []
    space.write("lib/deep.py", "X = '2'")
    assert built(space) == ["a21"]
    assert code_versions(Project(load_config()), "c")["dataset"] != version
    space.write("elsewhere/far.py", "X = '2'")
    assert built(space) == ["a22"]
    space.configure(transform={"function": "clean.py:f", "version": 2})
    assert space.tokenized() == ["in/a.jsonl"]


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_the_row_has_every_field_or_just_the_columns(space, ending):
    space.write(f"in/a.{ending}", [{"body": "é", "meta": {"n": 1}}])
    space.write("clean.py", "import dataclasses\n@dataclasses.dataclass\nclass A:\n    a: 'int'\nf = repr")
    space.configure(transform="clean.py:f")
    assert built(space) == ["{'body': 'é', 'meta': {'n': 1}}"]
    space.configure(transform={"function": "clean.py:f", "columns": "meta.n"})
    assert built(space) == ["{'meta.n': 1}"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def f(row):\n    return str(int(row['text']))", "in/a.jsonl, line 2: transform raised ValueError"),
        ("def f(row):\n    return row['x']", "clean.py, line 2: `return row['x']`"),
        ("def f(row):\n    return row", "line 1: transform returned dict, not a string or None"),
        ("def g(row): pass", 'has no function "f"'),
        ("def f(:", "clean.py, line 1: "),
        ("import no_such_module", "loading it raised ModuleNotFoundError"),
        ("import sys\nsys.path.append('hidden')\nimport hidden_words", "would go unnoticed"),
    ],
)
def test_a_fault_names_the_row_and_the_users_line(space, monkeypatch, code, message):
    monkeypatch.syspath_prepend(space.folder)
    space.write("hidden/hidden_words.py", "")
    set_up(space, code, ["1", "x"])
    assert message in space.failure()


def test_a_transform_that_varies_is_not_published(space):
    set_up(space, "import uuid\ndef f(row):\n    return uuid.uuid4().hex")
    assert "A transform must give the same text" in space.failure()


def test_verify_runs_it_only_if_the_users_own_config_names_it(space, monkeypatch):
    set_up(space, f"def f(row):\n    open({str(space.folder / 'ran')!r}, 'w').close()\n    return 'b'")
    space.build()
    (space.folder / "ran").unlink()
    monkeypatch.chdir(space.folder / "in")
    assert "does not name this build's transform" in space.cli("verify", space.latest).out
    assert not (space.folder / "ran").exists()
    assert "gave the same ids" in space.cli("verify", space.latest, "--config", "../corpora.yaml").out
    space.write("clean.py", "def f(row):\n    return 'c'")
    assert "its code has changed" in space.cli("verify", space.latest, "--config", "../corpora.yaml").out


@pytest.mark.parametrize("workers", [2, pytest.param(9, marks=pytest.mark.slow)])
def test_much_work_runs_in_other_processes_and_gives_the_same_build(space, monkeypatch, workers):
    code = f"import os\ndef f(row):\n    open({str(space.folder)!r} + f'/pid{{os.getpid()}}', 'w').close()\n"
    set_up(space, code + "    return row['text'][::-1]", sentences(200), top={"workers": workers})
    space.build()
    alone = space.published()
    assert [path.name for path in space.folder.glob("pid*")] == [f"pid{os.getpid()}"]
    shutil.rmtree("data")
    monkeypatch.setattr(pool, "BYTES_PER_CORE", 100)
    monkeypatch.setattr(batching, "PART_BYTES", 30_000)
    space.build()
    assert space.published() == alone
    assert len([*space.folder.glob("pid*")]) > 1


@pytest.mark.slow
def test_a_worker_of_a_cluster_never_runs_code_that_was_edited(space):
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        set_up(space, "import words\ndef f(row):\n    return words.X", top={"cluster": cluster.scheduler_address})
        for text in ("x", "y"):
            space.write("words.py", f"X = {text!r}")
            assert built(space) == [text]


def test_a_function_that_changes_its_row_changes_no_id(space):
    space.write("in/a.jsonl", [{"meta": {"id": "x"}}])
    space.write("clean.py", "def f(row):\n    return row['meta'].pop('id')")
    space.configure(transform="clean.py:f", id_field="meta.id")
    assert (built(space), space.origins()[0]["id"]) == (["x"], "x")


@pytest.mark.slow
@pytest.mark.parametrize("shaping", [{"transform": "clean.py:f"}, {"text": "body"}, {"where": "body <> ''"}])
def test_text_that_is_not_utf8_is_a_bad_record(space, shaping):
    space.write("in/a.csv", b"text,body\na,a\nb,\xff\nc,c\n")
    space.write("clean.py", "def f(row):\n    return row['body']")
    space.configure(on_bad_record="skip", **shaping)
    assert (built(space), space.manifest()["splits"]["train"]["dropped"]) == (["a", "c"], {"bad_record": 1})


@pytest.mark.slow
def test_later_rules_see_the_made_text_and_dagster_shows_the_drops(space):
    words = " ".join(f"w{n}" for n in range(13))
    space.write("in/a.jsonl", [{"url": f"u{n}", "body": body} for n, body in enumerate(["a", "b", "c", "d", "e"])])
    space.write("clean.py", f"def f(row):\n    return {{'b': None, 'c': {words!r}}}.get(row['text'], row['text'])")
    space.write("evals.jsonl", [words])
    space.write("gone.txt", "u3\n")
    train = {"files": "in/*", "decontaminate": {"files": "evals.jsonl", "fields": ["text"]}}
    drop = {"listed_in": "gone.txt", "field": "url"}
    space.configure({"train": train}, where="body > 'a'", text="body", transform="clean.py:f", drop=drop)
    result = materialize(dagster.DagsterInstance.ephemeral(), "c/dataset")
    assert space.texts() == ["e"]
    reasons = "filtered", "transformed_away", "contaminated", "listed"
    assert space.manifest()["splits"]["train"]["dropped"] == dict.fromkeys(reasons, 1)
    assert "the transform returned None" in str([event.event_specific_data for event in result.all_events])
