"""What in a launch line rules an answer out, or calls for a warning beside it."""

import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from corpus_assets.cli.sampling.trainer_flags import REFUSED_IN_EVALUATION, refusal


def refuse_other_orders(arguments: Namespace) -> None:
    if arguments.dataloader_type not in (None, "single"):
        raise refusal(f"--dataloader-type {arguments.dataloader_type}")
    if arguments.part != "train" and (given := [f for f in REFUSED_IN_EVALUATION if f in arguments.line.flags]):
        raise refusal(f"For the {arguments.part} part, {given[0]}")


def caveats(arguments: Namespace, flavor: str | None) -> Iterator[str]:
    if unknown := arguments.line.unknown:
        yield f"warning: passed over flags that this command does not know, and that may matter: {' '.join(unknown)}"
    if arguments.rampup_batch_size and arguments.train_iters is not None:
        yield "warning: --rampup-batch-size is ignored: beside --train-iters, Megatron-LM ignores or refuses it."
    elif arguments.rampup_batch_size and flavor == "core" and not arguments.sample_id_range:
        yield "warning: Megatron-LM 0.19 ignores --rampup-batch-size. If your log shows no ramp-up, leave it out."
    if arguments.deepspeed_config:
        yield from _of_deepspeed(arguments.deepspeed_config, arguments.global_batch_size)


def _of_deepspeed(path: Path, batch: int | None) -> Iterator[str]:
    try:
        config = json.loads(path.read_bytes())
        enabled = [key for key in ("curriculum_learning", "data_efficiency") if config.get(key, {}).get("enabled")]
    except (OSError, ValueError, AttributeError):
        yield f"warning: {path} cannot be read as JSON. If it turned a curriculum on, the run saw other text."
        return
    if enabled:
        raise refusal(f"{enabled[0]} in {path}")
    if batch and config.get("train_batch_size", batch) != batch:
        yield f"warning: train_batch_size in {path} is not {batch:,}. Check the batch size in the run's log."
