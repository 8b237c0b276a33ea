"""Prints the seconds that one of the builder's stages takes on c/train, without imports. STAGE [LAYOUT]"""

import importlib
import sys
import time

from corpus_assets.config import load_config
from corpus_assets.machine import tune_interpreter
from corpus_assets.outputs.stages import Pair
from corpus_assets.pipeline.builder import open_builder
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.steps import Step, export_step
from corpus_assets.workers.progress import Progress

tune_interpreter()
for module in ("outputs.pairs", "outputs.export", "splits.selecting"):
    importlib.import_module(f"corpus_assets.{module}")
pairs = Step("pairs", None, "", Pair.all_of)
with open_builder(Project(load_config()), Progress()) as builder:
    started = time.perf_counter()
    if sys.argv[1] == "selection":
        builder.selection("c", "train")
    else:
        builder.split_step(pairs if sys.argv[1] == "pairs" else export_step(sys.argv[2]), "c", "train")
    print(time.perf_counter() - started)
