"""The trainers' flags that `sample` does not use, sorted by what they do to the tokens that a step sees.

Sorted from the argument parsers of Megatron-LM 0.19 and of Microsoft's and BigScience's Megatron-DeepSpeed.
"""

from pathlib import Path

from corpus_assets.errors import CorpusError
from corpus_assets.samples.order import Flavor

# These change the samples, or which step gets them, in ways that are not reproduced.
REFUSED = (
    "--aml-data-download-path",
    "--batch-size",
    "--curriculum-learning",
    "--data-efficiency-curriculum-learning",
    "--decoder-seq-length",
    "--decrease-batch-size-if-needed",
    "--fim-data",
    "--iterations-to-skip",
    "--mock-data",
    "--override-ckpt-iteration",
    "--perform-rl-step",
    "--phase-transition-iterations",
    "--retro-add-retriever",
    "--retro-cyclic-train-iters",
    "--sft",
    "--skip-train-iteration-range",
    "--train-data-exact-num-epochs",
    "--train-desc-path",
    "--train-doc-idx-path",
    "--train-idx-path",
    "--train-sample-idx-path",
    "--train-shuffle-idx-path",
    "--train-weighted-split-paths",
    "--train-weighted-split-paths-path",
    "--vision-pretraining",
    "--yaml-cfg",
)
# The same, for the valid and test parts alone.
REFUSED_IN_EVALUATION = (
    "--eval-global-batch-size",
    "--full-validation",
    "--multiple-validation-sets",
    "--skip-train",
    "--start-eval-at-iter",
    "--test-weighted-split-paths",
    "--valid-weighted-split-paths",
)
# Flags that only some trainers have. One that Megatron-LM had before its core datasets does not tell `core`.
ONLY_IN: dict[tuple[Flavor, ...], tuple[str, ...]] = {
    ("core",): (
        "--attention-backend",
        "--ckpt-format",
        "--data-args-path",
        "--mid-level-dataset-surplus",
        "--moe-router-topk",
        "--moe-token-dispatcher-type",
        "--no-create-attention-mask-in-dataloader",
        "--no-mmap-bin-files",
        "--num-dataset-builder-threads",
        "--per-split-data-args-path",
        "--step-batch-size-schedule",
    ),
    ("deepspeed",): (
        "--create-moe-param-group",
        "--ds-sequence-parallel-size",
        "--moe-expert-parallel-size",
        "--no-pipeline-parallel",
        "--num-key-value-heads",
        "--use-flash-attn-triton",
        "--use-flash-attn-v2",
    ),
    ("legacy",): ("--codecarbon-dir", "--embed-layernorm", "--glu-activation", "--log-level-replica"),
    ("core", "deepspeed"): (
        "--data-cache-path",
        "--override-opt_param-scheduler",
        "--sequence-parallel",
        "--swiglu",
        "--use-distributed-optimizer",
        "--use-flash-attn",
    ),
    ("core", "deepspeed", "neox"): ("--train-data-path", "--valid-data-path", "--test-data-path"),
    ("legacy", "deepspeed"): ("--deepspeed", "--deepspeed_config", "--zero-stage"),
    ("legacy", "deepspeed", "neox"): ("--data-impl",),
}
_LISTED = Path(__file__).with_name("passed_over.txt").read_text().partition("\n\n")[2].split()
_FAMILIES = tuple(name.removesuffix("*") for name in _LISTED if name.endswith("*"))


def is_harmless(flag: str) -> bool:
    name = flag.removeprefix("--").removeprefix("no-").removeprefix("disable-")
    return name in _LISTED or name.startswith(_FAMILIES)


def refusal(what: str) -> CorpusError:
    return CorpusError(
        f"{what} changes the order of samples in a way that this command cannot reproduce. "
        "If it had no bearing on the step that you want, leave it out."
    )
