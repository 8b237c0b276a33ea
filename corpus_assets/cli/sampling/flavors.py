"""Tells from a line's flags which trainer ran. Where that stays open and matters, it asks."""

from argparse import Namespace
from collections.abc import Callable

from corpus_assets.cli.sampling.launch_line import LaunchLine
from corpus_assets.cli.sampling.trainer_flags import ONLY_IN
from corpus_assets.errors import CorpusError
from corpus_assets.samples import TrainingSamples
from corpus_assets.samples.order import FLAVORS, Flavor

_TRAINERS: dict[Flavor, str] = {
    "core": "NVIDIA's Megatron-LM",
    "legacy": "BigScience's Megatron-DeepSpeed",
    "deepspeed": "Microsoft's Megatron-DeepSpeed, or Megatron-LM without megatron/core/datasets",
    "neox": "gpt-neox",
}
# These come along when only the flags about data are picked from a line.
_BESIDE_DATA = {"--micro-batch-size", "--mmap-warmup", "--num-workers"}


def samples_of_trainer(arguments: Namespace, drawn: Callable[[Flavor], TrainingSamples]) -> tuple[TrainingSamples, str]:
    """Also returns how the flavour was told."""
    if arguments.flavor:
        return drawn(arguments.flavor), ""
    flavors, evidence = _possible(arguments, arguments.line)
    found, errors = [], []
    for flavor in flavors:
        try:
            found.append(drawn(flavor))
        except CorpusError as error:
            # A trainer that refuses these settings is not the one that ran.
            errors.append(error)
    if not found:
        raise errors[0]
    if any(other.order_key != found[0].order_key for other in found):
        raise _question(flavors)
    notes = [f"told from {', '.join(evidence)}"] if evidence else []
    if len(found) > 1:
        notes.append(f"the order is the same for {' and '.join(other.flavor for other in found[1:])}")
    return found[0], f" ({'; '.join(notes)})" if notes else ""


def _possible(arguments: Namespace, line: LaunchLine) -> tuple[list[Flavor], list[str]]:
    if line.is_neox:
        return ["neox"], ["deepy.py"]
    is_pasted = line.is_whole or not _BESIDE_DATA.issuperset(line.passed_over)
    flavors, evidence = [flavor for flavor in FLAVORS if flavor != "neox" or not is_pasted], []
    for having, flags in ONLY_IN.items():
        if (given := [flag for flag in flags if flag in line.flags]) and set(flavors) - set(having):
            flavors = [flavor for flavor in flavors if flavor in having]
            evidence.append(given[0])
    if not flavors or not (evidence or line.is_whole):
        raise _question([*FLAVORS])
    if not is_pasted:
        # The lines that our reports print, and those of BigScience's sample_idxs_to_text.py.
        if "core" in flavors:
            return ["core"], evidence
        if "legacy" in flavors and arguments.train_samples is not None and arguments.tokenizer_type:
            return ["legacy"], [*evidence, "--train-samples and --tokenizer-type"]
    return flavors, evidence


def _question(flavors: list[Flavor]) -> CorpusError:
    choices = "; ".join(f"--flavor {flavor} for {_TRAINERS[flavor]}" for flavor in flavors)
    return CorpusError(f"Which trainer ran? Give {choices}. They order samples differently.")
