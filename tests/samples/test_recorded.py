"""Against what the real megatron-core drew. tests/fixtures/megatron/record.py says how it was recorded."""

import hashlib
import itertools
import json

import numpy as np
import pytest

from corpus_assets.samples import TrainingSamples

from support.workspace import ROOT, write_pair

RECORDED = json.loads((ROOT / "tests/fixtures/megatron/samples.json").read_text())
CASES = {case["name"]: case for case in RECORDED["cases"]}


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("pairs"), itertools.count(1)
    return {
        name: write_pair(folder / name, [[*itertools.islice(numbers, size)] for size in sizes])
        for name, sizes in RECORDED["sizes"].items()
    }


def assert_as_recorded(samples, case):
    assert len(samples) == case["length"]
    assert [sample[0] for sample in samples[:8]] == case["starts"]
    assert hashlib.sha256(np.array(samples, "<i8").tobytes()).hexdigest() == case["sha256"]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_samples_equal_those_that_megatron_core_drew(pairs, case):
    samples = TrainingSamples([pairs[name] for name in case["pairs"]], flavor="core", **case["options"])
    assert_as_recorded([sample.tokens.tolist() for sample in samples], case)


@pytest.mark.parametrize("name", ["split-test", "blend-valid", "one-pair-with-a-weight", "blend-without-weights"])
def test_the_command_prints_the_samples_that_megatron_core_drew(space, pairs, name):
    case = CASES[name]
    options = dict(case["options"])
    data = [pairs[name] for name in case["pairs"]]
    if weights := options.pop("weights"):
        data = itertools.chain(*zip(weights, data, strict=True))
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    everything = "--sample-id-range", 0, case["length"]
    printed = space.cli("sample", "--flavor", "core", "--data-path", *data, *flags, *everything, "--json").out
    assert_as_recorded([json.loads(line)["tokens"] for line in printed.splitlines()], case)
