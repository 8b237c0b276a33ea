"""A permutation that is worked out one place at a time. A table of it would take gigabytes in each loader's worker."""

import math
from collections.abc import Sequence

import numpy as np


class Shuffle:
    """Sets the numbers out in a square, and rotates each row and then each column by a random amount, twice over."""

    def __init__(self, count: int, seed: Sequence[int]) -> None:
        self._count, self._side = count, math.isqrt(count - 1) + 1
        # NumPy promises that RandomState, unlike its newer generators, gives the same numbers in every version.
        dice = np.random.RandomState(seed)
        self._turns: list[list[int]] = dice.randint(self._side, size=(4, self._side), dtype=np.int64).tolist()

    def at(self, place: int) -> int:
        side, (first, second, third, fourth) = self._side, self._turns
        while True:
            row, column = divmod(place, side)
            column = (column + first[row]) % side
            row = (row + second[column]) % side
            column = (column + third[row]) % side
            place = (row + fourth[column]) % side * side + column
            # The square has a few places too many. Going on from one of those keeps the mapping one to one.
            if place < self._count:
                return place
