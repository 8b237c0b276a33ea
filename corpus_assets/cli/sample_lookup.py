"""Works out from `sample`'s flags which samples are meant. It asks where Megatron's defaults leave doubt."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from corpus_assets.display import counted
from corpus_assets.errors import CorpusError
from corpus_assets.samples import Pair, Sample, TrainingSamples, open_pair
from corpus_assets.samples.order import PARTS, Flavor
from corpus_assets.samples.pairs import FlatFile
from corpus_assets.samples.trainer_cache import compare_with_cache
from corpus_assets.samples.training import DEFAULT_SURPLUS

LEGACY_SPLIT = "969,30,1"
_WHICH_TRAINER = (
    "Which trainer ran? Give --flavor core for NVIDIA's megatron-core, --flavor legacy for BigScience's "
    "Megatron-DeepSpeed, or --flavor neox for gpt-neox. They order samples differently."
)


@dataclass(frozen=True)
class Lookup:
    pairs: list[Pair]
    statements: list[str]
    """The settings that were used. A wrong one gives plausible but wrong text, so they are always shown."""
    noun: str
    samples: Iterable[tuple[int, Sample]]


def look_up(arguments: Namespace) -> Lookup:
    is_per_part = any(getattr(arguments, f"{part}_data_path") for part in PARTS)
    if is_per_part and (arguments.data_path or arguments.split):
        raise CorpusError("--train-data-path and its kin replace --data-path and --split. Give one kind.")
    words = getattr(arguments, f"{arguments.part}_data_path") if is_per_part else arguments.data_path
    if not words:
        raise CorpusError(f"Give {f'--{arguments.part}-data-path' if is_per_part else '--data-path'}.")
    weights, prefixes = _weights_and_prefixes(words)
    if arguments.token_offset:
        return _by_offset(arguments, prefixes)
    flavor, why = _flavor(arguments, is_per_part=is_per_part)
    split = None if is_per_part else arguments.split or (None if flavor == "core" else LEGACY_SPLIT)
    if split is None and not is_per_part:
        raise CorpusError("Give the run's --split: it decides which documents are trained on, and core has no default.")
    counts = _sample_counts(arguments)
    start, stop, step = _wanted_ids(arguments)
    surplus = DEFAULT_SURPLUS if arguments.mid_level_dataset_surplus is None else arguments.mid_level_dataset_surplus
    samples = TrainingSamples(
        prefixes,
        weights=weights,
        flavor=flavor,
        seed=arguments.seed,
        seq_length=arguments.seq_length,
        split=split,
        part=arguments.part,
        train_samples=counts["train"],
        valid_samples=counts["valid"],
        test_samples=counts["test"],
        surplus=surplus,
    )
    if flavor == "legacy" and not arguments.flavor and any(o.has_separate_last_epoch for o in samples.components):
        # gpt-neox has --data-impl too, and here its order differs. BigScience's script needs both of these flags,
        # and gpt-neox has no --train-samples.
        if arguments.train_samples is None or not arguments.tokenizer_type:
            raise CorpusError(_WHICH_TRAINER)
        why = " (told from --data-impl and --train-samples; for gpt-neox give --flavor neox)"
    found = samples.between(start, stop)
    statements = [
        f"Flavour {flavor}{why}, seed {arguments.seed}, sequence length {arguments.seq_length}, "
        f"split {split or 'none'}, part {arguments.part}, {counted(counts[arguments.part] or 0, 'sample')} asked for.",
        *(
            f"{order.pair.prefix}: {f'weight {weights[n]:g}, ' if weights else ''}"
            f"sequences {order.sequences.start:,} to {order.sequences.stop - 1:,}, "
            f"{counted(order.epochs, 'epoch')}, {counted(len(order), 'sample')}."
            for n, order in enumerate(samples.components)
        ),
        *_cache_statements(samples, start, stop, arguments.data_cache_path),
        f"{step}Samples {start:,} to {stop - 1:,} of {len(samples):,}.",
    ]
    if stop > (counts[arguments.part] or 0):
        statements.append("warning: this goes past the samples that the run asked for, so it never saw them all.")
    return Lookup(samples.pairs, statements, "sample", enumerate(found, start))


def _weights_and_prefixes(words: list[str]) -> tuple[list[float] | None, list[str]]:
    def is_weight(word: str) -> bool:
        try:
            float(word)
        except ValueError:
            return False
        return not Path(f"{word}.idx").exists()

    if not any(map(is_weight, words)):
        return None, words
    if len(words) % 2 or not all(map(is_weight, words[::2])):
        raise CorpusError("Put a weight before every prefix, or before none.")
    return [float(word) for word in words[::2]], words[1::2]


def _flavor(arguments: Namespace, *, is_per_part: bool) -> tuple[Flavor, str]:
    if arguments.flavor:
        return arguments.flavor, ""
    core_only = "--train-data-path" if is_per_part else "--data-cache-path" if arguments.data_cache_path else None
    if arguments.data_impl and not core_only:
        return "legacy", " (told from --data-impl)"
    if core_only and not arguments.data_impl:
        return "core", f" (told from {core_only})"
    raise CorpusError(_WHICH_TRAINER)


def _sample_counts(arguments: Namespace) -> dict[str, int | None]:
    counts: dict[str, int | None] = {part: getattr(arguments, f"{part}_samples") for part in PARTS}
    batch, iterations = arguments.global_batch_size, arguments.train_iters
    if iterations is not None:
        if counts["train"] is not None or batch is None or arguments.rampup_batch_size:
            raise CorpusError("--train-iters needs --global-batch-size, and rules out --train-samples and a ramp-up.")
        counts["train"] = iterations * batch
    elif batch and counts["train"] is not None and not arguments.rampup_batch_size:
        iterations = counts["train"] // batch
    if batch and arguments.eval_iters is not None:
        if counts["test"] is None:
            counts["test"] = arguments.eval_iters * batch
        if counts["valid"] is None and iterations is not None and arguments.eval_interval:
            counts["valid"] = (iterations // arguments.eval_interval + 1) * arguments.eval_iters * batch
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


def _wanted_ids(arguments: Namespace) -> tuple[int, int, str]:
    if arguments.sample_id_range:
        start, stop = arguments.sample_id_range
        if start > stop:
            raise CorpusError(f"The range is reversed. For the samples between those two counts, give {stop} {start}.")
        if start == stop:
            raise CorpusError(
                f"The range stops before its second number, so it is empty. For one sample, give {start} {start + 1}."
            )
        return start, stop, ""
    consumed, batch = arguments.consumed_samples, arguments.global_batch_size
    if batch is None:
        raise CorpusError("--consumed-samples needs the --global-batch-size that the same line of the log shows.")
    if arguments.part != "train":
        raise CorpusError("The log counts training samples only. For another part, give --sample-id-range.")
    if arguments.rampup_batch_size and consumed <= arguments.rampup_batch_size[2] + batch:
        raise CorpusError(
            "That step lies within the ramp-up, where batches are smaller. Leave out --rampup-batch-size, and give "
            "the --global-batch-size that the same line of the log shows."
        )
    if consumed < batch:
        raise CorpusError(
            f"No step logged {consumed:,}: the count is logged after the step, so it is at least {batch:,}."
        )
    return consumed - batch, consumed, f"The step that logged {consumed:,} consumed samples. "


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
    prefix = prefixes[0].removesuffix(".bin")
    is_flat = Path(f"{prefix}.bin").exists() and not Path(f"{prefix}.idx").exists()
    pair = FlatFile(Path(prefix), arguments.dtype) if is_flat else open_pair(prefix)
    if arguments.dtype not in (None, pair.dtype):
        raise CorpusError(f"{prefix}.bin has an index or a header that says {pair.dtype}. Leave out --dtype.")
    windows = [(offset, pair.window(offset, arguments.seq_length + 1)) for offset in arguments.token_offset]
    kind = pair.layout if isinstance(pair, FlatFile) else pair.dtype
    statement = f"{pair.prefix}.bin ({kind}): windows of {arguments.seq_length:,} + 1 tokens, of {len(pair.tokens):,}."
    return Lookup([pair], [statement], "offset", windows)
