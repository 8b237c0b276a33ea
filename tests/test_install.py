"""The package as users get it, away from the checkout."""

import importlib.util
import shutil
import subprocess
import sys

import pytest

from support.references import GPT2, NEOX, SMOL
from support.workspace import ROOT, read_pair


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_a_fresh_install_builds_the_demo(space, kind):
    def run(*words, cwd=None):
        subprocess.run(words, cwd=cwd, check=True)

    # A copy, so that the test covers the files as they are and not only as last committed.
    shutil.copytree(ROOT / "corpus_assets", "source/corpus_assets", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, "source")
    run(sys.executable, "-m", "venv", "fresh")
    pip = "fresh/bin/python", "-m", "pip", "--quiet"
    if kind == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", "dist", "./source")
        [target] = space.folder.glob("dist/*.whl")
    else:
        identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
        for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
            run("git", *words, cwd="source")
        target = f"git+{(space.folder / 'source').as_uri()}"
    run(*pip, "install", "--constraint", ROOT / "constraints.txt", target)
    shutil.rmtree("source")
    run("fresh/bin/dagster", "asset", "materialize", "-m", "corpus_assets.definitions", "--select", "demo/dataset")
    run("fresh/bin/corpus-assets", "verify")
    run("fresh/bin/corpus-assets", "init", "dclm")
    assert (space.folder / "data/demo/latest/DONE").read_text().startswith("train=")
    if kind == "wheel":
        run(*pip, "install", "transformers==5.27.1")
        run(*pip, "check")
        assert_tokens_are_redone_only_where_the_lines_differ(space, run)


def assert_tokens_are_redone_only_where_the_lines_differ(space, run):
    space.write("in/a.jsonl", ["Hello, world"])
    corpora = {"agrees": SMOL, "normalizes": NEOX}
    space.configure_all(
        {name: {"tokenizer": repo, "splits": {"t": {"files": "in/*"}}} for name, repo in corpora.items()}
    )
    first = {name: space.build(name).plan.id for name in corpora}
    run("fresh/bin/corpus-assets", "build")
    assert [space.manifest(name)["id"] == first[name] for name in corpora] == [True, False]
    assert read_pair("data/normalizes/latest/t") == read_pair(f"data/normalizes/builds/{first['normalizes']}/t")


READ = """
from corpus_assets.samples import TrainingSamples, open_build
pair = open_build("data/c/latest").pair("train")
samples = TrainingSamples([pair], flavor="core", seed=1, seq_length=2, split=None, train_samples=1)
assert samples[0].text
window = pair.window(offset=0, length=3)
print(window.tokens.tolist(), pair.origins([0])[0].file, window.text)
"""


@pytest.mark.parametrize(
    ("tokenizer", "libraries", "expected"),
    [
        ("bytes", [], "[97, 98, 256] in/a.jsonl ab<|eod|>"),
        pytest.param(
            "gpt2",
            ["tiktoken", "tiktoken_ext"],
            "[397, 50256, 397] in/a.jsonl ab<|endoftext|>ab",
            marks=pytest.mark.slow,
        ),
        pytest.param(GPT2, ["tokenizers"], "[397, 50256, 397] in/a.jsonl ab<|endoftext|>ab", marks=pytest.mark.slow),
    ],
    ids=["bytes", "tiktoken", "tokenizers"],
)
def test_the_reader_needs_only_numpy_arrow_and_the_tokenizers_library(space, tokenizer, libraries, expected):
    space.write("in/a.jsonl", ["ab"] * 3)
    space.configure(tokenizer=tokenizer)
    space.build()
    (little := space.folder / "little").mkdir()
    (little / "corpus_assets").symlink_to(ROOT / "corpus_assets")
    for name in ("numpy", "pyarrow", *libraries):
        (little / name).symlink_to(importlib.util.find_spec(name).submodule_search_locations[0])
    space.environment = {"PYTHONPATH": str(little)}
    # Without the site module, nothing else that is installed can be imported.
    assert space.command("python", "-S", "-c", READ).strip() == expected
