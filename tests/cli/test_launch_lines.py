import json
import shlex

import numpy as np
import pytest

from corpus_assets.samples import TrainingSamples

from support.references import T5, model_file
from support.workspace import write_pair

RUN = "--seq-length 4 --train-iters 10 --global-batch-size 4 --data-path p --split 1,0,0"
MODEL = "--num-layers 2 --lr=6e-5 --fp16 --moe-router-topk 2 --no-load-rng --eval-iters -1 --exit-interval -1"
NEOX = """{
  # As gpt-neox's own are written: with comments, either spelling, and a comma after the last entry.
  "seq-length": 4, "train_iters": 10, "fp16": {"enabled": True}, "data-impl": "mmap",
}"""


@pytest.fixture(autouse=True)
def pairs(space):
    """An epoch of `p` has 100 samples."""
    write_pair("p", [[*range(6 * n, 6 * n + 6)] for n in range(67)])
    write_pair("q", [[1000 + n] * 5 for n in range(30)])


def sample(space, line, status=0):
    return space.cli("sample", "--json", *shlex.split(line), status=status)


def drawn(space, line):
    return {found["id"]: found["tokens"] for found in map(json.loads, sample(space, line).out.splitlines())}


def expected(ids, prefixes="p", **options):
    defaults = {"flavor": "core", "seed": 1234, "seq_length": 4, "split": "1", "train_samples": 40}
    samples = TrainingSamples([*prefixes], **defaults | options)
    return {id: samples[id].tokens.tolist() for id in ids}


@pytest.mark.parametrize(
    "line",
    [
        f"--iteration 2 {RUN} {MODEL}",
        f"--iteration 2 torchrun --nproc_per_node 8 --nnodes=1 pretrain_gpt.py {MODEL} {RUN}",
        f"--consumed-samples 8 A=1 python3 -u -m torch.distributed.run --node_rank 0 m/pretrain_gpt.py {RUN}",
        f"--flavor deepspeed deepspeed --num_gpus 8 pretrain_gpt.py {RUN} --deepspeed --iteration 2",
        f"pretrain_gpt.py {RUN} --split \"'1,0,0'\" --rampup-batch-size 2 2 20 --sample-id-range 4 8",
        f"--iteration 2 {RUN} {MODEL} --full-validation --tokenizer-type NullTokenizer --vocab-size 500",
    ],
)
def test_a_launch_line_works_as_pasted(space, line):
    assert drawn(space, line) == expected(range(4, 8))
    assert "does not know" not in sample(space, line).err


def test_flags_that_are_not_known_are_listed(space):
    printed = sample(space, f"--iteration 1 {RUN} {MODEL} --our-own-loss 3 --with-frills").err
    assert "does not know, and that may matter: --our-own-loss --with-frills\n" in printed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        *((f"{typo} 7", "Did you mean --seed?") for typo in ("--sed", "--sede", "--SEED", "-seed", "\u2013seed")),
        ("--train_samples=7", "Did you mean --train-samples?"),
        ("--rampup 1 1 9", "Did you mean --rampup-batch-size?"),
        ("--flavour neox", "Did you mean --flavor?"),
        ("--mock_data", "Did you mean --mock-data?"),
        ("--fim-data", "--fim-data changes the order"),
        ("--train-data-exact-num-epochs=2", "--train-data-exact-num-epochs changes the order"),
        ("--part valid --full-validation", "For the valid part, --full-validation changes"),
        ("python pretrain_bert.py", "pretrain_bert.py does not draw GPT's samples"),
        ("torchrun --seed 1 pretrain_gpt.py", "--seed stands among the flags of torchrun"),
        ("--data-args-path gone.txt", "named both in gone.txt and on the line"),
        ("--data-impl mmap", "Which trainer ran?"),
        ("--vocab-file gone.json --merge-file gone.txt", "Or add --tokenizer to name another"),
    ],
)
def test_what_could_give_the_wrong_text_is_refused_by_name(space, words, message):
    assert message in sample(space, f"--iteration 1 {RUN} {MODEL} {words}", status=1).err


@pytest.mark.parametrize(
    ("words", "flavor"),
    [
        ("--attention-backend auto", "core"),
        ("--deepspeed --no-pipeline-parallel", "deepspeed"),
        ("--data-impl mmap --data-cache-path cache", "deepspeed"),
        ("--deepspeed --glu-activation swiglu", "legacy"),
        ("--data-impl mmap --tokenizer-type NullTokenizer", None),
        ("", None),
    ],
)
def test_the_trainer_is_told_from_its_flags_or_asked_for_where_it_matters(space, words, flavor):
    """Nine tenths of a last epoch get a shuffle of their own from BigScience's trainer alone."""
    line = f"--num-layers 2 --data-path p --split 1 --seq-length 4 --sample-id-range 0 3 {words} --train-samples"
    if flavor:
        assert drawn(space, f"{line} 190") == expected(range(3), flavor=flavor, train_samples=190)
        assert f"Flavour {flavor} (told from" in sample(space, f"{line} 190").err
    else:
        assert "Which trainer ran?" in sample(space, f"{line} 190", status=1).err
        assert "the order is the same for" in sample(space, f"{line} 150").err


@pytest.mark.parametrize(
    ("growth", "ends"),
    [
        ("--global-batch-size 8 --rampup-batch-size 2 2 20", [2, 4, 6, 8, 12, 16, 22, 30, 38]),
        ("--step-batch-size-schedule '0:2 20:3, 0.04K:5'", [2, 4, 6, 9, 12, 17, 22]),
    ],
)
def test_steps_follow_a_growing_batch(space, growth, ends):
    line = f"--flavor core --data-path p --split 1 --seq-length 4 --train-samples 40 {growth}"
    for iteration, (start, stop) in enumerate(zip([0, *ends], ends, strict=False), 1):
        for step in (f"--iteration {iteration}", f"--consumed-samples {stop}"):
            assert [*drawn(space, f"{line} {step}")] == [*range(start, stop)]


@pytest.mark.parametrize(
    ("growth", "message"),
    [
        ("--global-batch-size 8 --rampup-batch-size 2 4 20", "does not get from 2 to 8 in steps of 4"),
        ("--step-batch-size-schedule 8:2", "should be TOKENS:BATCH from 0 up"),
        ("--step-batch-size-schedule '0:2 soon'", "should be TOKENS:BATCH from 0 up"),
    ],
)
def test_a_growth_that_no_trainer_takes_is_refused(space, growth, message):
    line = f"--flavor core --data-path p --split 1 --seq-length 4 --train-samples 40 --iteration 1 {growth}"
    assert message in sample(space, line, status=1).err


def test_a_blend_can_be_listed_in_a_file(space):
    space.write("blend.txt", "0.7 p\n0.3 q\n")
    space.write("parts.json", json.dumps({"train": [0.7, "p", 0.3, "q"], "valid": "q", "test": None}))
    line = "--seq-length 4 --train-samples 40 --valid-samples 5 --sample-id-range 0 5"
    blend = expected(range(5), "pq", weights=[0.7, 0.3])
    assert drawn(space, f"{line} --data-args-path blend.txt --split 1") == blend
    line += " --per-split-data-args-path parts.json"
    assert drawn(space, line) == blend
    assert drawn(space, f"{line} --part valid") == expected(range(5), "q", train_samples=5)
    assert "parts.json names no data" in sample(space, f"{line} --part test", status=1).err


def test_deepspeeds_config_is_searched_for_a_curriculum(space):
    line = f"--iteration 1 {RUN} --num-layers 2 --deepspeed_config=ds.json"
    assert "ds.json cannot be read" in sample(space, line).err
    space.write("ds.json", json.dumps({"curriculum_learning": {"enabled": False}, "train_batch_size": 8}))
    assert "train_batch_size in ds.json is not 4" in sample(space, line).err
    space.write("ds.json", json.dumps({"curriculum_learning": {"enabled": True}}))
    assert "curriculum_learning in ds.json changes the order" in sample(space, line, status=1).err


@pytest.mark.parametrize(
    "words",
    [
        "--tokenizer-type Llama2Tokenizer --tokenizer-model {} --vocab-file unused --merge-file unused",
        "--tokenizer-type AForksOwnTokenizer --tokenizer-model {}",
        "--tokenizer-type SPMTokenizer --vocab-file {}",
        "--tokenizer-type GPT2BPETokenizer --vocab-file gone --merge-file gone --tokenizer {}",
    ],
)
def test_each_type_finds_its_tokenizer(space, words):
    write_pair("hello", [[8774, 296]])
    line = f"--data-path hello --token-offset 0 --seq-length 1 {words.format(model_file(T5, 'spiece.model'))}"
    assert json.loads(sample(space, line).out)["text"] == "Hello world"


def neox(space, settings, status=0, words="--global-batch-size 4"):
    space.write("configs/model.yml", NEOX)
    space.write("configs/data.yml", json.dumps({"tokenizer-type": "CharLevelTokenizer"} | settings))
    line = f"--iteration 3 python ./deepy.py train.py -d configs model.yml data --tokenizer gpt2 {words}"
    return sample(space, line, status).err if status else drawn(space, line)


def test_gpt_neoxs_line_is_read_from_its_configs(space):
    split = {"data-path": "p", "split": "3,1,0", "seed": 7, "train_batch_size": 4}
    assert neox(space, split, words="") == expected(range(8, 12), flavor="neox", split="3,1,0", seed=7)
    blend = {"train-data-paths": ["p", "q"], "train-data-weights": [1, 3], "valid-data-paths": ["q"], "split": "1,1"}
    assert neox(space, blend) == expected(range(8, 12), "pq", flavor="neox", split=None, weights=[1, 3])
    moved = neox(space, {"train_data_paths": ["/gone"]}, words="--global-batch-size 4 --train-data-path q")
    assert moved == expected(range(8, 12), "q", flavor="neox", split=None)
    assert "gpt-neox calls it train_batch_size" in neox(space, blend, 1, "")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pack_impl": "unpacked"}, "pack_impl: unpacked changes the order"),
        ({"train-epochs": 2}, "train_epochs: 2 changes the order"),
        ({"curriculum_learning": {"enabled": True}}, "curriculum_learning changes the order"),
        ({"weight_by_num_documents": True}, "weight_by_num_documents changes the order"),
        ({"train_data_weights": [1]}, "must be lists of one length"),
        ({"seq_length": 8}, "data.yml sets seq_length again"),
    ],
)
def test_gpt_neoxs_other_orders_are_refused_by_name(space, settings, message):
    assert message in neox(space, {"train_data_paths": ["p", "q"]} | settings, 1)


@pytest.mark.parametrize(
    ("flavor", "stem"), [("neox", "p_train_0_indexmap_41ns_4sl_1234s_packedpi_ac_"), ("deepspeed", "index-cache/0a_")]
)
def test_the_caches_of_gpt_neoxs_blends_and_of_microsofts_trainer_are_compared(space, flavor, stem):
    settings = "Data prefix p", "Dataset name train", "Number of samples 40", "Sequence length 4", "Random seed 1234"
    space.write("index-cache/0a.dsc", "\n".join(["GPT Dataset", "", *settings]))
    dice = np.random.RandomState(1234)
    np.save(f"{stem}doc_idx.npy", dice.permutation(67))
    np.save(f"{stem}sample_idx.npy", [divmod(4 * n, 6) for n in range(101)])
    np.save(f"{stem}shuffle_idx.npy", dice.permutation(100))
    line = f"--flavor {flavor} --train-data-path p --seq-length 4 --train-samples 40 --sample-id-range 0 1"
    assert "cached index agrees" in sample(space, line).err
