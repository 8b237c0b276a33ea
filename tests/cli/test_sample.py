import json
import shlex
import shutil

import numpy as np
import pytest

from corpus_assets.reports.trainers import trainer_lines
from corpus_assets.samples import TrainingSamples, open_build

from support import references
from support.references import GPT2, model_file
from support.workspace import read_pair, sentences, write_pair

RUN = "--seq-length 16 --train-samples 40 --split 9,1 --flavor core"


@pytest.fixture
def foreign(space):
    write_pair("p", [[*references.gpt2().encode_ordinary(text), 50256] for text in sentences(100)])
    return f"--data-path p --vocab-file {model_file(GPT2, 'vocab.json')} --merge-file {model_file(GPT2, 'merges.txt')}"


def sample(space, line, status=0):
    return space.cli("sample", *shlex.split(line), status=status)


def objects(space, line):
    return [*map(json.loads, sample(space, f"{line} --json").out.splitlines())]


def test_the_bigscience_scripts_command_line_works_and_means_legacy(space, foreign):
    line = f"--print-text --sample-id-range 5 15 --seed 42 --train-samples 100 --seq-length 32 {foreign} "
    line += "--data-impl mmap --tokenizer-type GPT2BPETokenizer"
    before = set(space.folder.iterdir())
    settings = sample(space, line).out.splitlines()[0]
    assert settings.startswith("# Flavour legacy (told from --data-impl")
    assert "seed 42, sequence length 32, split 969,30,1" in settings
    expected = TrainingSamples(["p"], flavor="legacy", seed=42, seq_length=32, split="969,30,1", train_samples=100)
    found = objects(space, line)
    assert [(o["id"], o["tokens"]) for o in found] == [(id, expected[id].tokens.tolist()) for id in range(5, 15)]
    assert [o["text"] for o in found] == [references.gpt2().decode(o["tokens"]) for o in found]
    assert set(space.folder.iterdir()) == before


def test_consumed_samples_name_the_step_before_them(space, foreign):
    assert [o["id"] for o in objects(space, f"{foreign} {RUN} --consumed-samples 24 --global-batch-size 4")] == [
        20,
        21,
        22,
        23,
    ]


def test_tokens_are_shortened_unless_all_are_wanted_and_can_go_to_a_file(space, foreign):
    line = f"--data-path p {RUN} --seq-length 64 --sample-id-range 0 1 --print-tokens"
    assert "..." in sample(space, line).out
    assert sample(space, f"{line} --all-tokens --output-file out.txt").out == ""
    assert f"tokens: {objects(space, line)[0]['tokens']}" in (space.folder / "out.txt").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{RUN} --sample-id-range 9 3", "The range is reversed. For the samples between those two counts, give 3 9"),
        (f"{RUN} --sample-id-range 3 3", "give 3 4"),
        (f"{RUN} --sample-id-range 0 9999", "so there is no range from 0 up to 9,999"),
        (f"{RUN} --consumed-samples 3 --global-batch-size 4", "No step logged 3"),
        (f"{RUN} --consumed-samples 10 --global-batch-size 8 --rampup-batch-size 2 2 20", "within the ramp-up"),
        (f"{RUN} --consumed-samples 8 --global-batch-size 4 --part valid --valid-samples 9", "training samples only"),
        (f"{RUN} --consumed-samples 8", "needs the --global-batch-size"),
        (f"{RUN} --sample-id-range 0 1 --dataloader-type cyclic", "--dataloader-type cyclic changes the order"),
        (
            f"{RUN} --sample-id-range 0 1 --skip-train-iteration-range 1-5",
            "--skip-train-iteration-range changes the order",
        ),
        (f"{RUN} --sample-id-range 0 1 --sead 1", "Did you mean --seed?"),
        (f"{RUN} --sample-id-range 0 1 --part valid", "Give --valid-samples"),
        (f"{RUN} --sample-id-range 0 1 --part test --test-samples 1", "the test part of p has no tokens"),
        (f"{RUN} --sample-id-range 0 1 --split a,b", 'The split "a,b" should be up to three numbers'),
        (f"{RUN} --sample-id-range 0 1 --output-file p.bin", "would change the data"),
        (f"{RUN} --sample-id-range 0 1 --data-path 1 p p", "Put a weight before every prefix"),
        (f"{RUN} --sample-id-range 0 1 --data-path p.bin", "Leave the ending off the prefix"),
        ("--seq-length 16 --train-samples 4 --sample-id-range 0 1", "Which trainer ran? Give --flavor"),
        ("--seq-length 16 --train-samples 4 --sample-id-range 0 1 --flavor core", "Give the run's --split"),
        ("--seq-length 16 --token-offset 999999", "has no 17 from offset 999,999"),
    ],
)
def test_doubt_gets_a_question_and_a_wrong_request_an_answer(space, foreign, line, message):
    assert message in sample(space, f"{foreign} {line}", status=1).err


def test_text_needs_the_right_tokenizer(space, foreign):
    line = f"--data-path p {RUN} --sample-id-range 0 1"
    assert "does not say which tokenizer made it" in sample(space, line, status=1).err
    assert "It is not their tokenizer" in sample(space, f"{line} --tokenizer bytes", status=1).err


def test_a_window_shows_origins_boundaries_and_no_control_codes_after_the_store_is_gone(space):
    space.write(
        "in/a.jsonl", [{"text": "é\x1b[2J\n--- document 9", "id": "\x1b]0;x"}, {"text": "数据", "source": "web"}]
    )
    space.configure()
    space.build()
    shutil.rmtree(space.store)
    shutil.rmtree("in")
    assert sample(space, "--data-path data/c/latest/train.bin --token-offset 1 --seq-length 24").out.splitlines()[
        2:
    ] == [
        "=== offset 1",
        "--- document 0, tokens 1 to 21: in/a.jsonl, row 0, id \\x1b]0;x",
        "  | \ufffd\\x1b[2J",
        "  | --- document 9<|eod|>",
        "--- document 1, tokens 0 to 3: in/a.jsonl, row 1, source web",
        "  | 数\ufffd",
    ]
    pair = open_build(space.latest).pair("train")
    assert (pair.decode(pair[1]), pair.origins([1])[0].source) == ("数据<|eod|>", "web")


def test_a_nanogpt_file_without_an_index_is_looked_up_by_offset(space):
    np.array([15496, 995, 50256, 13], np.uint16).tofile("train.bin")
    [found] = objects(space, "--data-path train.bin --token-offset 0 --seq-length 2 --tokenizer gpt2")
    assert found["text"] == "Hello world<|endoftext|>"


@pytest.mark.parametrize("dtype", ["uint32", "int32", "int64"])
@pytest.mark.parametrize("ids", [[15496, 995, 13], [128000, 9906, 200018]])
def test_a_flat_file_of_wide_ids_is_not_read_as_uint16(space, dtype, ids):
    np.array(ids, dtype).tofile("train.bin")
    line = "--data-path train.bin --token-offset 1 --seq-length 1"
    assert "Give --dtype uint32" in sample(space, f"{line} --print-tokens", status=1).err
    assert objects(space, f"{line} --dtype {dtype}")[0]["tokens"] == ids[1:]


def test_a_dtype_that_the_file_contradicts_is_refused(space):
    write_pair("p", [[1, 2, 3]])
    shutil.copy("p.bin", "flat.bin")
    line = "--token-offset 0 --seq-length 1 --print-tokens --dtype uint32 --data-path"
    assert "says uint16. Leave out --dtype" in sample(space, f"{line} p", status=1).err
    assert "not a whole number of uint32 ids" in sample(space, f"{line} flat", status=1).err


def test_gpt_neox_shuffles_all_epochs_together_and_is_not_taken_for_legacy(space):
    documents = [[100 * n + k for k in range(3 + n % 5)] for n in range(20)]
    write_pair("p", documents)
    dice = np.random.RandomState(1234)
    tokens = [id for n in dice.permutation([*range(20)] * 2) for id in documents[n]]
    expected = [tokens[4 * window :][:5] for window in dice.permutation(49)]
    line = "--data-path p --data-impl mmap --split 100,0,0 --seq-length 4 --sample-id-range 0 20"
    two_epochs = f"{line} --train-samples 30"
    assert [o["tokens"] for o in objects(space, f"{two_epochs} --flavor neox")] == expected[:20]
    for doubtful in (two_epochs, f"{line} --train-iters 15 --global-batch-size 2"):
        assert "Which trainer ran?" in sample(space, f"{doubtful} --print-tokens", status=1).err
    assert "only one data_path" in sample(space, f"{two_epochs} --flavor neox --data-path 1 p 1 p", status=1).err
    one_epoch = f"{line} --train-samples 20"
    assert objects(space, one_epoch) == objects(space, f"{one_epoch} --flavor neox")
    bigscience = f"{two_epochs} --tokenizer-type GPT2BPETokenizer --print-tokens"
    assert "# Flavour legacy" in sample(space, bigscience).out


@pytest.mark.parametrize("wanted", [f"{RUN} --sample-id-range 0 1", "--seq-length 2 --token-offset 0"])
def test_documents_are_not_numbered_from_an_index_that_verify_rejects(space, wanted):
    write_pair("p", [[n] * 9 for n in range(20)], boundaries=[0, 1, 2])
    error = sample(space, f"--data-path p --print-tokens {wanted}", status=1).err
    assert "p.idx: its document boundaries do not rise from 0 to 20" in error


@pytest.mark.parametrize("options", [{}, {"max_file_tokens": 3000}], ids=["one-pair", "several"])
def test_the_reports_megatron_lines_work(space, options):
    texts = {"train": sentences(100), "val": sentences(30, 1)}
    space.configure({split: {"files": space.write(f"{split}.jsonl", texts[split])} | options for split in texts})
    dataset = space.build()
    lines = trainer_lines(dataset.manifest, dataset.plan.folder)
    run = (
        "--seq-length 32 --train-iters 10 --global-batch-size 4 --eval-iters 2 --eval-interval 5 --sample-id-range 0 24"
    )
    for line, split in (
        (lines["Megatron"], "train"),
        (f"{lines['Megatron']} --part valid", "val"),
        (f"{lines['Megatron, train only']} --flavor legacy", "train"),
    ):
        for found in objects(space, f"{line} {run}"):
            for piece in found["documents"]:
                ids = found["tokens"][piece["start"] : piece["stop"]]
                assert [*texts[split][piece["row"]].encode(), 256][piece["offset"] :][: len(ids)] == ids
    assert lines["Megatron"] in (space.latest / "report.html").read_text()


@pytest.mark.parametrize("flavor", ["core", "legacy"])
def test_the_trainers_cache_is_compared(space, foreign, flavor):
    sizes, dice = np.array([len(sequence) for sequence in read_pair("p")]), np.random.RandomState(1234)
    order = dice.permutation(90)
    ends = np.cumsum(sizes[order])
    positions = np.arange((ends[-1] - 1) // 16 + 1) * 16
    places = np.searchsorted(ends, positions, "right")
    arrays = [
        order,
        np.column_stack((places, positions - (ends - sizes[order])[places])),
        dice.permutation(len(positions) - 1),
    ]
    if flavor == "legacy":
        names = [f"p_train_indexmap_40ns_16sl_1234s_{name}_idx.npy" for name in ("doc", "sample", "shuffle")]
    else:
        stem = "p/cache/GPTDataset_indices/0a-GPTDataset-train-"
        described = {"dataset_path": "p", "num_samples": 40, "random_seed": 1234, "sequence_length": 16, "split": "9,1"}
        space.write(f"{stem}description.txt", json.dumps(described))
        names = [f"{stem}{name}_index.npy" for name in ("document", "sample", "shuffle")]
    for name, array in zip(names, arrays, strict=True):
        np.save(name, array)
    line = f"--data-path p {RUN} --flavor {flavor} --sample-id-range 0 1 --print-tokens"
    assert "cached index agrees" in sample(space, line).out
    assert "are for other settings" in sample(space, f"{line} --seed 1").out
    write_pair("p", read_pair("p")[::-1])
    assert "cached index DISAGREES" in sample(space, line).out


@pytest.mark.parametrize("dtype", ["<u2", "<u4", ">i8"])
@pytest.mark.parametrize("shape", [(4,), (2, 2)])
def test_a_npy_shard_says_its_own_width(space, dtype, shape):
    np.save("shard.npy", np.array([15496, 995, 50256, 13], dtype).reshape(shape))
    [found] = objects(space, "--data-path shard.npy --token-offset 0 --seq-length 2 --tokenizer gpt2")
    assert found["text"] == "Hello world<|endoftext|>"


def test_a_npy_shard_without_a_header_is_bare_ids(space):
    line = "--data-path part.npy --token-offset 1 --seq-length 1"
    np.array([15496, 995, 13], np.uint16).tofile("part.npy")
    assert objects(space, line)[0]["tokens"] == [995, 13]
    np.array([15496, 995, 100_257], np.uint32).tofile("part.npy")
    assert "Give --dtype uint32" in sample(space, f"{line} --json", status=1).err
    assert objects(space, f"{line} --dtype uint32")[0]["tokens"] == [995, 100_257]


def test_a_npy_file_that_is_not_a_whole_shard_is_refused(space):
    np.save("floats.npy", np.zeros(9))
    np.save("cut.npy", np.arange(9))
    space.write("cut.npy", (space.folder / "cut.npy").read_bytes()[:-8])
    for name, message in {"floats": "holds float64", "cut": "not a whole array", "gone": "no file gone.npy."}.items():
        assert message in sample(space, f"--data-path {name}.npy --token-offset 0 --seq-length 1", status=1).err
    assert "give --token-offset" in sample(space, f"--data-path cut.npy {RUN} --sample-id-range 0 1", status=1).err


def test_our_npy_export_shows_its_text_and_origins(space):
    space.write("in/a.jsonl", ["abc", "def", "ghi"])
    space.configure({"train": {"files": "in/*", "max_file_tokens": 8}}, export=["olmo"])
    space.build()
    path = space.latest / "olmo/train/part-001-00000.npy"
    [found] = objects(space, f"--data-path {path} --token-offset 1 --seq-length 2")
    assert found["tokens"] == np.fromfile(path, np.uint16)[1:4].tolist()
    assert (found["text"], found["documents"][0]["row"]) == ("hi<|eod|>", 2)
