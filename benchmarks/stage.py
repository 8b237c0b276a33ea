"""Prints the seconds that one of the builder's stages takes on c/train, without imports. STAGE [LAYOUT]"""

import importlib
import sys
import time

from corpus_assets.config import load_config
from corpus_assets.machine import tune_interpreter
from corpus_assets.pipeline.builder import open_builder
from corpus_assets.pipeline.project import Project
from corpus_assets.workers.progress import Progress

tune_interpreter()
for module in ("merge", "export", "select"):
    importlib.import_module(f"corpus_assets.build.{module}")
with open_builder(Project(load_config()), Progress()) as builder:
    started = time.perf_counter()
    getattr(builder, sys.argv[1])("c", "train", *sys.argv[2:])
    print(time.perf_counter() - started)
