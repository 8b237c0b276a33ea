"""import-linter holds the layers; its contracts are in pyproject.toml."""

from collections import Counter

from support.workspace import ROOT


def test_no_folder_outgrows_one_screen():
    modules = Counter(path.parent.name for path in ROOT.glob("corpus_assets/**/*.py") if path.stem != "__init__")
    assert {folder: count for folder, count in modules.items() if count > 15 or folder == "build"} == {}
