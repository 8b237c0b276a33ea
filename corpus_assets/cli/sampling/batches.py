"""Which samples each step of a run took, while its batch grew and afterwards."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from corpus_assets.errors import CorpusError

_STAGE = r"(\d*\.?\d+)([KMBT]?)"
_UNITS = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}


@dataclass(frozen=True)
class Batches:
    size_after: Callable[[int], int]
    """The size of the batch that follows so many consumed samples."""
    constant_from: int = 0

    def of_iteration(self, iteration: int) -> range:
        """Iterations count from 1, as in the log."""
        done = consumed = 0
        for done, step in enumerate(self._growing(), 1):
            if done == iteration:
                return step
            consumed = step.stop
        size = self.size_after(consumed)
        return range(consumed + (iteration - done - 1) * size, consumed + (iteration - done) * size)

    def ending_at(self, consumed: int) -> range:
        for step in self._growing():
            if step.stop == consumed:
                return step
            if step.stop > consumed:
                raise CorpusError(
                    f"No step logged {consumed:,}: within the ramp-up, the counts go from {step.start:,} to "
                    f"{step.stop:,}. Check the count and the batch sizes."
                )
        if consumed < (size := self.size_after(self.constant_from)):
            raise CorpusError(
                f"No step logged {consumed:,}: the count is logged after the step, so it is at least {size:,}."
            )
        return range(consumed - size, consumed)

    def _growing(self) -> Iterator[range]:
        step = range(0)
        while step.stop < self.constant_from:
            yield (step := range(step.stop, step.stop + self.size_after(step.stop)))


def batches_of(arguments: Namespace) -> Batches | None:
    if arguments.step_batch_size_schedule:
        return _scheduled(arguments.step_batch_size_schedule, arguments.seq_length)
    if (size := arguments.global_batch_size) is None:
        return None
    # Beside --train-iters, a trainer either refuses a ramp-up or ignores it.
    if arguments.rampup_batch_size and arguments.train_iters is None:
        return _ramped(size, *arguments.rampup_batch_size)
    return Batches(lambda _: size)


def _ramped(size: int, first: int, increment: int, samples: int) -> Batches:
    if not (0 < first <= size and increment) or (size - first) % increment:
        raise CorpusError(
            f"--rampup-batch-size does not get from {first} to {size} in steps of {increment}. "
            "Give the run's own --global-batch-size with it."
        )
    if first == size or not samples:
        return Batches(lambda _: size)
    # In floats, as Megatron does it: the rounding decides where the batch grows.
    stretch = samples / ((size - first) // increment)
    return Batches(lambda done: size if done > samples else first + int(done / stretch) * increment, samples + 1)


def _scheduled(schedule: str, seq_length: int) -> Batches:
    sizes = {}
    for stage in schedule.upper().replace(",", " ").split():
        if found := re.fullmatch(f"{_STAGE}:{_STAGE}", stage):
            tokens, size = (int(float(found[n]) * _UNITS[found[n + 1]]) for n in (1, 3))
            sizes[tokens // seq_length] = size
        else:
            sizes[0] = 0
            break
    if 0 not in sizes or 0 in sizes.values():
        raise CorpusError('--step-batch-size-schedule should be TOKENS:BATCH from 0 up, such as "0:768 250B:1536".')
    return Batches(lambda done: sizes[max(start for start in sizes if start <= done)], max(sizes))
