"""Works out from `sample`'s flags which samples are meant. It asks where Megatron's defaults leave doubt."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from corpus_assets.cli.sampling.batches import Batches, batches_of
from corpus_assets.cli.sampling.caveats import caveats, refuse_other_orders
from corpus_assets.cli.sampling.data_paths import data_paths
from corpus_assets.cli.sampling.flavors import samples_of_trainer
from corpus_assets.display import counted
from corpus_assets.errors import CorpusError
from corpus_assets.samples import Pair, Sample, TrainingSamples, open_pair
from corpus_assets.samples.flat import FlatFile, open_tokens
from corpus_assets.samples.order import PARTS, Flavor
from corpus_assets.samples.trainer_cache import compare_with_cache
from corpus_assets.samples.training import DEFAULT_SURPLUS

DEFAULT_SPLIT = "969,30,1"
_GIVE_BATCH = "needs the --global-batch-size that the run's log shows; gpt-neox calls it train_batch_size."


@dataclass(frozen=True)
class Lookup:
    pairs: list[Pair]
    statements: list[str]
    """The settings that were used. A wrong one gives plausible but wrong text, so they are always shown."""
    noun: str
    samples: Iterable[tuple[int, Sample]]


def look_up(arguments: Namespace) -> Lookup:
    refuse_other_orders(arguments)
    data = data_paths(arguments)
    if arguments.token_offset:
        return _by_offset(arguments, data.prefixes)
    batches = batches_of(arguments)
    counts = _sample_counts(arguments, batches)
    wanted, step = _wanted_ids(arguments, batches)
    pairs = [*map(open_pair, data.prefixes)]

    def drawn(flavor: Flavor) -> TrainingSamples:
        if flavor == "core" and not (data.is_per_part or arguments.split or arguments.line.is_whole):
            raise CorpusError("Give the run's --split: it decides which documents are trained on.")
        return TrainingSamples(
            pairs,
            weights=data.weights,
            flavor=flavor,
            seed=arguments.seed,
            seq_length=arguments.seq_length,
            split=None if data.is_per_part else arguments.split or DEFAULT_SPLIT,
            part=arguments.part,
            train_samples=counts["train"],
            valid_samples=counts["valid"],
            test_samples=counts["test"],
            surplus=DEFAULT_SURPLUS if arguments.surplus is None else arguments.surplus,
        )

    samples, why = samples_of_trainer(arguments, drawn)
    start, stop, asked = wanted.start, wanted.stop, counts[arguments.part] or 0
    found = samples.between(start, stop)
    statements = [
        f"Flavour {samples.flavor}{why}, seed {arguments.seed}, sequence length {arguments.seq_length}, "
        f"split {samples.split or 'none'}, part {arguments.part}, {counted(asked, 'sample')} asked for.",
        *(
            f"{order.pair.prefix}: {f'weight {data.weights[n]:g}, ' if data.weights else ''}"
            f"sequences {order.sequences.start:,} to {order.sequences.stop - 1:,}, "
            f"{counted(order.epochs, 'epoch')}, {counted(len(order), 'sample')}."
            for n, order in enumerate(samples.components)
        ),
        *caveats(arguments, samples.flavor),
        *_cache_statements(samples, start, stop, arguments.data_cache_path),
        f"{step}Samples {start:,} to {stop - 1:,} of {len(samples):,}.",
    ]
    if stop > asked:
        statements.append("warning: this goes past the samples that the run asked for, so it never saw them all.")
    return Lookup(pairs, statements, "sample", enumerate(found, start))


def _sample_counts(arguments: Namespace, batches: Batches | None) -> dict[str, int | None]:
    counts: dict[str, int | None] = {part: getattr(arguments, f"{part}_samples") for part in PARTS}
    batch, iterations = arguments.global_batch_size, arguments.train_iters
    if iterations is not None:
        if counts["train"] is not None or arguments.step_batch_size_schedule:
            raise CorpusError("--train-iters rules out --train-samples and --step-batch-size-schedule. Leave it out.")
        if batch is None:
            raise CorpusError(f"--train-iters {_GIVE_BATCH}")
        counts["train"] = iterations * batch
    elif batch and batches and counts["train"] is not None and not batches.constant_from:
        iterations = counts["train"] // batch
    if batch and arguments.eval_iters is not None:
        # Scripts turn evaluation off with -1.
        evaluated = max(arguments.eval_iters, 0) * batch
        if counts["test"] is None:
            counts["test"] = evaluated
        if counts["valid"] is None and iterations is not None and (arguments.eval_interval or 0) > 0:
            counts["valid"] = (iterations // arguments.eval_interval + 1) * evaluated
    if counts[arguments.part] is None:
        others = {
            "train": "--train-iters",
            "valid": "--train-iters, --eval-interval, --eval-iters",
            "test": "--eval-iters",
        }
        raise CorpusError(
            f"The order depends on how many samples the run asked for. Give --{arguments.part}-samples, "
            f"or {others[arguments.part]} and --global-batch-size."
        )
    return counts


def _wanted_ids(arguments: Namespace, batches: Batches | None) -> tuple[range, str]:
    if arguments.sample_id_range:
        start, stop = arguments.sample_id_range
        if start > stop:
            raise CorpusError(f"The range is reversed. For the samples between those two counts, give {stop} {start}.")
        if start == stop:
            raise CorpusError(
                f"The range stops before its second number, so it is empty. For one sample, give {start} {start + 1}."
            )
        return range(start, stop), ""
    if batches is None:
        raise CorpusError(f"{'--iteration' if arguments.iteration else '--consumed-samples'} {_GIVE_BATCH}")
    if arguments.part != "train":
        raise CorpusError("The log counts training samples only. For another part, give --sample-id-range.")
    if arguments.iteration:
        step = batches.of_iteration(arguments.iteration)
        return step, f"Iteration {arguments.iteration:,}, which logged {step.stop:,} consumed samples. "
    step = batches.ending_at(arguments.consumed_samples)
    return step, f"The step that logged {step.stop:,} consumed samples. "


def _cache_statements(samples: TrainingSamples, start: int, stop: int, folder: Path | None) -> list[str]:
    verdicts = {
        True: "The trainer's cached index agrees: {}",
        False: "warning: the trainer's cached index DISAGREES, so the run may have seen other text. Check the flavour, "
        "the split and whether the data has changed: {}",
        None: "warning: the trainer's cached index files are for other settings or another flavour, such as {}",
    }
    found = [verdicts[each.agrees].format(each.files) for each in compare_with_cache(samples, start, stop, folder)]
    if folder and not found:
        return [f"warning: {folder} holds no cached index for these pairs to compare with."]
    return found


def _by_offset(arguments: Namespace, prefixes: list[str]) -> Lookup:
    if len(prefixes) > 1:
        raise CorpusError("--token-offset looks into one file. Give one prefix.")
    pair = open_tokens(prefixes[0], arguments.dtype)
    windows = [(offset, pair.window(offset, arguments.seq_length + 1)) for offset in arguments.token_offset]
    name = pair.description if isinstance(pair, FlatFile) else f"{pair.prefix}.bin ({pair.dtype})"
    statement = f"{name}: windows of {arguments.seq_length:,} + 1 tokens, of {len(pair.tokens):,}."
    return Lookup([pair], [statement, *caveats(arguments, None)], "offset", windows)
