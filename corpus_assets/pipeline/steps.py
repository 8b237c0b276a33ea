"""The stages as users see them. Each step is a row of `status` and a Dagster asset, by shard or by split."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from corpus_assets.config import CorpusConfig
from corpus_assets.outputs.stages import Export, Histogram, Origins, Pair
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.stages import Count, Tokenize
from corpus_assets.splits.selection import Selection
from corpus_assets.store.stage import Stage

Subject = TypeVar("Subject")


@dataclass(frozen=True)
class Step(Generic[Subject]):
    name: str
    after: str | None
    description: str
    stages: Callable[[Subject], Sequence[Stage[Any]]]


ShardStep = Step[Sequence[TokenizedShard]]

# Once a shard has its tokens, its download is needed no more.
RAW_SHARD: ShardStep = Step(
    "raw_shard", None, "One source file: downloaded and checked, or hashed where it lies if it is local.", lambda _: []
)
TOKENIZE: ShardStep = Step(
    "tokenized_shard",
    RAW_SHARD.name,
    "Token ids for one shard, with a row of facts per document.",
    lambda shards: [Tokenize(shard.encoding, shard.file, shard.content) for shard in shards],
)
COUNT: ShardStep = Step(
    "token_counts",
    TOKENIZE.name,
    "Tokens, documents and text bytes in one whole shard, by source label, and its dropped rows by reason.",
    lambda shards: [Count(shards)],
)
SHARD_STEPS = (RAW_SHARD, TOKENIZE, COUNT)
BY_SHARD = tuple(step.name for step in SHARD_STEPS)

HISTOGRAM: Step[Selection] = Step(
    "length_histogram",
    COUNT.name,
    "The lengths of what a split finally holds: plot, exact percentiles, and fit to context lengths.",
    lambda selection: [Histogram(selection)],
)
MERGE: Step[Selection] = Step(
    "merged_index",
    TOKENIZE.name,
    "A split as Megatron's .bin and .idx, with the source file and row of every document.",
    lambda selection: [*Pair.all_of(selection), Origins(selection)],
)


def export_step(layout: str) -> Step[Selection]:
    description = "A split in another trainer's layout, under the file names that it looks for."
    return Step(f"export_{layout}", MERGE.name, description, lambda selection: [Export(selection, layout)])


def split_steps(config: CorpusConfig) -> list[Step[Selection]]:
    return [HISTOGRAM, MERGE, *map(export_step, config.export)]
