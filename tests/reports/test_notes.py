import pytest

from corpus_assets.reports.trainers import trainer_lines


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "id 256, after each document"),
        ({"tokenizer": "gpt2", "eod": "before"}, '"<|endoftext|>" (id 50256), before each document'),
        ({"tokenizer": "gpt2", "eod": "none", "bos": True}, "none"),
        ({"tokenizer": "openai-community/gpt2"}, '"<|endoftext|>" (id 50256), after each document'),
    ],
)
def test_build_says_which_eod_it_chose(space, options, expected):
    space.write("in/a.jsonl", ["a"])
    space.configure(**options)
    assert f"  EOD: {expected}\n" in space.cli("build").out
    assert f"{expected.rpartition(',')[2]}.</p>" in (space.latest / "report.html").read_text()


def test_a_mixture_has_the_eod_of_its_sources(space):
    space.write("a.jsonl", ["a"])
    source = {"tokenizer": "bytes", "eod": "before", "splits": {"train": {"files": "a.jsonl"}}}
    mix = {"splits": {"train": {"mix": [{"from": "a/train", "weight": 1}], "max_tokens": 2}}}
    space.configure_all({"a": source, "c": mix})
    assert "EOD: id 256, before each document" in space.cli("build", "c").out


@pytest.mark.parametrize(
    ("caps", "expected"),
    [
        ({"max_tokens": 1000}, "train did not reach max_tokens: it has 6 of 1,000."),
        ({"max_documents": 3}, "train did not reach max_documents: it has 2 of 3."),
        ({"max_tokens": 6}, None),
        ({"max_tokens": 1000, "max_documents": 1}, None),
        ({}, None),
    ],
)
def test_build_says_when_a_cap_is_not_reached(space, caps, expected):
    space.write("in/a.jsonl", ["ab", "cd"])
    space.configure({"train": {"files": "in/*"} | caps})
    for text in (space.cli("build").err, space.cli("build").err, (space.latest / "report.html").read_text()):
        assert expected in text if expected else "did not reach" not in text


@pytest.mark.parametrize("names", [["train"], ["train", "test"], ["train", "val"], ["val", "other"]])
def test_a_megatron_line_has_validation_data_or_turns_evaluation_off(space, names):
    space.configure({name: space.write(f"{name}.jsonl", [name]).name for name in names})
    dataset = space.build()
    lines = trainer_lines(dataset.manifest, dataset.plan.folder)
    megatron = [line for caption, line in lines.items() if caption.startswith("Megatron")]
    assert megatron
    for line in megatron:
        assert ("--valid-data-path" in line) != line.endswith(" --split 100,0,0 --eval-iters 0")
