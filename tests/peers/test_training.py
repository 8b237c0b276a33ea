"""A model trains from the loader on two ranks, with the lines of docs/loader.md."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from corpus_assets.samples import open_build

from support.workspace import ROOT, sentences

pytestmark = pytest.mark.peers


def test_two_ranks_share_the_samples_and_resume_to_the_same_losses(space):
    space.write("in/a.jsonl", sentences(60))
    space.configure({"train": {"files": "in/*", "max_file_tokens": 2000}})
    space.build()
    space.write("batches.py", re.search(r"# batches.py\n(.*?)```", (ROOT / "docs/loader.md").read_text(), re.DOTALL)[1])
    settings = {"PYTHONPATH": f"{ROOT}:{space.folder}", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    words = os.environ["PEERS_PYTHON"], Path(__file__).with_name("train_with.py")
    processes = [subprocess.Popen([*words, rank], env=os.environ | settings) for rank in "01"]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    ranks, build = [json.loads(Path(f"{rank}.json").read_text()) for rank in "01"], open_build(space.latest)
    labels = [item["labels"].tolist() for item in build.dataset("train", seq_length=32, seed=7, epochs=2)]
    for rank, found in enumerate(ranks):
        whole = found["whole"]
        assert whole["seen"] == [labels[start + rank : start + 8 : 2] for start in range(0, len(labels) - 7, 8)]
        assert found["resumed"] == {key: values[5:] for key, values in whole.items()}
        assert whole["losses"][-1] < whole["losses"][0] / 2
    data, sampled = build.dataset("train", seq_length=32), dict(ranks[0]["sampled"] + ranks[1]["sampled"])
    assert len(sampled) == len(data) // 2 * 2
    assert sampled == {sample: data[sample]["labels"].tolist() for sample in sampled}
