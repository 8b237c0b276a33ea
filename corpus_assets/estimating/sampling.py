"""What a byte of each file gives, from cuts that are spread over all the files' bytes."""

import bisect
import itertools
import math
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, bytes_and_offsets, to_numpy
from corpus_assets.estimating.amounts import Amount, Bounds
from corpus_assets.estimating.cuts import SMALL_BYTES, WIDE_BYTES, Cut, Cutter
from corpus_assets.estimating.ranges import CannotSample, Ranges
from corpus_assets.readers.batches import Batch, Tally
from corpus_assets.readers.reading import refuse_textless
from corpus_assets.shards.encoding import Encoding
from corpus_assets.shards.tokenize import encode_block
from corpus_assets.sources.files import SourceFile
from corpus_assets.tokenization.encoder import shared_encoders


class Budget(NamedTuple):
    places: int
    read_bytes: int
    tokenized_bytes: int


LOCAL = Budget(256, 120_000_000, 16_000_000)
REMOTE = Budget(32, 48_000_000, 16_000_000)
LEAST_PLACES = 4
WIDE_EVERY = 24
# Of a batch, for the fast engine. The others get a quarter.
TOKENIZED_BYTES = 800_000
# Its multiples lie evenly between 0 and 1, however many are taken, and fall in step with no pattern in the files.
_GOLDEN = (math.sqrt(5) - 1) / 2
# A row of the origins, without its id.
_ORIGIN_BYTES = 4


@dataclass(eq=False)
class Sample:
    """Some documents, and what each stands for in one byte of a file."""

    lengths: Array
    amounts: Array
    """A row of documents, tokens, bytes of table and bytes of origins for each."""
    is_start: bool
    seconds: float = 0
    """Of one core."""
    trust: float = 0
    """The share of the amounts that is beyond doubt."""
    _within: dict[Bounds, Amount] = field(default_factory=dict)

    def within(self, bounds: Bounds) -> Amount:
        if bounds not in self._within:
            documents, tokens, table, origins = self.amounts[bounds.hold(self.lengths)].sum(0).tolist()
            # The less a rule keeps, the fewer documents speak for it.
            sure = tokens * self.trust * tokens / (self.amounts[:, 1].sum() or 1)
            self._within[bounds] = Amount(documents, tokens, table, origins, tokens, float(sure))
        return self._within[bounds]

    @classmethod
    def mean(cls, weighted: Sequence[tuple[float, "Sample"]]) -> "Sample":
        total = sum(weight for weight, _ in weighted)
        return cls(
            np.concatenate([sample.lengths for _, sample in weighted]),
            np.concatenate([sample.amounts * weight / total for weight, sample in weighted]),
            any(sample.is_start for _, sample in weighted),
        )


class _Probe(NamedTuple):
    place: float
    """Among the bytes of all the files."""
    file: int
    sample: Sample


class Sampler:
    """For files of one format, which are read with the same options."""

    def __init__(
        self, files: Sequence[SourceFile], encoding: Encoding, path_of: Callable[[SourceFile], Path | None]
    ) -> None:
        self._files, self._encoding, self._path_of = files, encoding, path_of
        self._starts = [0, *itertools.accumulate(file.size or 1 for file in files)]
        budget, effort = LOCAL if path_of(files[0]) else REMOTE, encoding.reading.effort
        [self._encoder] = shared_encoders([encoding.tokenizer], uses_own_threads=False)
        self._slowness = 4 if self._encoder.why_not_fast else 1
        effort = max(effort, 4 if files[0].format.compression in ("xz", "bzip2") else 1)
        self._budget = Budget(budget.places, budget.read_bytes // effort, budget.tokenized_bytes // self._slowness)
        self._cutters: dict[int, Cutter] = {}
        self._samples: dict[tuple[int, object], Sample] = {}
        self._read = self._tokenized = 0
        self._tally = Tally()
        self._timings: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
        """Seconds and the files' bytes, for small cuts and for large ones."""

    def run(self) -> list[Sample]:
        """One for each file. A file that had no cut gets that of the nearest. Raises if none can be sampled."""
        probes = sorted(self._probes(), key=lambda probe: probe.place)
        if not any(len(probe.sample.lengths) for probe in probes):
            refuse_textless(self._files[probes[0].file], self._encoding.reading, self._tally)
        own = {file: self._mean([*some]) for file, some in itertools.groupby(probes, lambda probe: probe.file)}
        trust = _trust([probe.sample for probe in probes])
        # The first cuts find the tokenizer's caches cold.
        timings = self._timings[True] or self._timings[False]
        seconds, timed_bytes = np.sum(timings[len(timings) // 2 :], axis=0).tolist()
        for sample in own.values():
            sample.trust, sample.seconds = 0 if sample.is_start else trust, seconds / timed_bytes
        borders = [(one.place + other.place) / 2 for one, other in itertools.pairwise(probes)]
        return [
            own.get(number) or own[probes[bisect.bisect(borders, (start + stop) / 2)].file]
            for number, (start, stop) in enumerate(itertools.pairwise(self._starts))
        ]

    def _places(self) -> Iterator[float]:
        starts, budget = self._starts, self._budget
        if len(self._files) <= budget.places and starts[-1] <= 16 * SMALL_BYTES:
            yield from ((start + stop) / 2 for start, stop in itertools.pairwise(starts))
        for count in range(budget.places):
            if count >= LEAST_PLACES and (self._read >= budget.read_bytes or self._tokenized >= budget.tokenized_bytes):
                return
            yield (0.5 + count * _GOLDEN) % 1 * starts[-1]

    def _probes(self) -> Iterator[_Probe]:
        refusals, has_any = Counter[str](), False
        for count, place in enumerate(self._places(), 1):
            number = bisect.bisect(self._starts, place) - 1
            try:
                yield _Probe(place, number, self._sample_at(number, place, is_wide=count % WIDE_EVERY == 0))
                has_any = True
            except CannotSample as refusal:
                refusals[str(refusal)] += 1
                if refusals.total() == 2 and not has_any:
                    raise
        if not has_any:
            raise CannotSample(*refusals)

    def _sample_at(self, number: int, place: float, *, is_wide: bool) -> Sample:
        file = self._files[number]
        if number not in self._cutters:
            ranges = Ranges(file, self._path_of(file))
            self._cutters[number] = Cutter(ranges, self._encoding.reading, self._budget.read_bytes // len(self._files))
        cutter = self._cutters[number]
        key, make = cutter.at((place - self._starts[number]) / (file.size or 1), is_wide=is_wide)
        if (number, key) not in self._samples:
            started = time.thread_time()
            cut = make()
            self._samples[number, key] = self._measured(cut, cutter, time.thread_time() - started)
        return self._samples[number, key]

    def _measured(self, cut: Cut, cutter: Cutter, reading_seconds: float) -> Sample:
        self._read += cut.read_bytes
        file, lengths, amounts = cutter.ranges.file, [np.zeros(0, np.int64)], [np.zeros((0, 4))]
        # A download that was sent compressed is larger than its listing says.
        listed_bytes = cut.file_bytes * file.size / (cutter.ranges.size or 1) or 1
        seconds = reading_seconds * (1 if cut.row_weights is None else cut.file_bytes / cut.read_bytes)
        for batch in cut.batches:
            self._tally.add(batch.tally)
            if len(batch.rows):
                weights = np.ones(len(batch.rows)) if cut.row_weights is None else cut.row_weights[batch.rows]
                some_lengths, some_amounts, some_seconds = self._tokenize(batch, weights, file)
                lengths.append(some_lengths)
                amounts.append(some_amounts)
                seconds += some_seconds
        self._timings[cut.read_bytes >= WIDE_BYTES].append((seconds, listed_bytes))
        return Sample(np.concatenate(lengths), np.concatenate(amounts) / listed_bytes, cut.is_start)

    def _tokenize(self, batch: Batch, weights: Array, file: SourceFile) -> tuple[Array, Array, float]:
        """Some documents' lengths and amounts, and the time that all would take."""
        sizes = np.diff(bytes_and_offsets(batch.texts)[1]) + 1
        # The markup of conversations is of a whole batch.
        stands_for = weights if batch.markup else _thinned(sizes, weights, TOKENIZED_BYTES // self._slowness)
        chosen, started = stands_for > 0, time.thread_time()
        table = encode_block(self._encoder, self._encoding, file, batch.without(np.flatnonzero(~chosen))).table
        seconds = (time.thread_time() - started) * (sizes @ weights) / sizes[chosen].sum()
        self._tokenized += int(sizes[chosen].sum())
        lengths, kept = to_numpy(table["length"]), stands_for[np.isin(batch.rows, to_numpy(table["row"]))]
        # The numbers of documents and of bytes are known, and the chosen ones only share them out.
        documents = kept * weights.sum() / stands_for.sum()
        tokens = kept * lengths * (sizes @ weights) / (sizes @ stands_for) + documents * self._encoding.markers.count
        ids = bytes_and_offsets(batch.ids.cast(pa.large_binary()))[0]
        origins = _ORIGIN_BYTES + len(pa.compress(ids.tobytes(), "zstd")) / len(sizes)
        facts = table.nbytes / (len(table) or 1)
        return lengths, np.column_stack([documents, tokens, documents * facts, documents * origins]), seconds

    def _mean(self, probes: list[_Probe]) -> Sample:
        """Each speaks for the bytes of their file that are nearest to it."""
        start, stop = self._starts[probes[0].file : probes[0].file + 2]
        edges = [start, *((one.place + other.place) / 2 for one, other in itertools.pairwise(probes)), stop]
        weights = defaultdict[Sample, float](float)
        for probe, width in zip(probes, np.diff(edges).tolist(), strict=True):
            weights[probe.sample] += width
        return Sample.mean([(weight, sample) for sample, weight in weights.items()])


def _thinned(sizes: Array, weights: Array, most_bytes: int) -> Array:
    """How many documents each stands for. The chosen ones are evenly spaced when all are in the order of size."""
    if sizes.sum() <= most_bytes:
        return weights
    # Long documents decide the tokens, and short ones the number that a rule on lengths keeps.
    chances = sizes + 2 * sizes.mean()
    order = np.argsort(sizes, kind="stable")
    ends = np.cumsum((chances * weights)[order])
    count = max(2, int(most_bytes * ends[-1] / (sizes @ (chances * weights))))
    # With the same first place in every batch, the same percentiles would always be left out.
    places = (np.arange(count) + int(sizes.sum()) * _GOLDEN % 1) * ends[-1] / count
    hits = np.bincount(order[np.searchsorted(ends, places)], minlength=len(sizes))
    return np.asarray(hits * ends[-1] / count / chances)


def _trust(samples: list[Sample]) -> float:
    """Four fifths, less three standard errors."""
    rates = [float(sample.amounts[:, 1].sum()) for sample in samples]
    if len(rates) < LEAST_PLACES or not any(rates):
        return 0
    return max(0, 0.8 - 3 * statistics.stdev(rates) / statistics.mean(rates) / math.sqrt(len(rates)))
