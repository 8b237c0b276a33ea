"""Mistral 7B's SentencePiece model, against the library that defines its ids."""

import filecmp
import subprocess
import sys
from collections.abc import Iterator

from building import BUILT
from measuring import BASELINES, BUILD, Case, Row, cold, measure, require
from setting import Setting


def sentencepiece(setting: Setting) -> Iterator[Row]:
    package = setting.inputs / "mistral"
    if not package.exists():
        pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", package
        subprocess.run([*pip, "mistral-common==1.13.1"], check=True)
    model = package / "mistral_common/data/tokenizer.model.v1"
    for name in ("prose", "multilingual", "code"):
        folder = setting.corpora / name / "parquet"
        bare = ["python", BASELINES / "bare_sentencepiece.py", model, "bare.bin", *sorted(folder.iterdir())]
        runs = measure({"ours": cold(BUILD, folder, str(model)), "bare": Case(bare, once=True)}, setting.repeats)
        require(filecmp.cmp(BUILT, "bare.bin", shallow=False), f"sentencepiece on {name}")
        ours, theirs = runs["ours"].cpu_seconds, runs["bare"].cpu_seconds
        measured = f"{theirs / ours:.1f}× ({ours:.1f} s against {theirs:.1f} s), {runs['ours'].megabytes:,.0f} MB"
        yield Row(f"`build` of `{name}` against `sentencepiece`, in CPU time", measured, "4×", theirs / ours >= 4)
