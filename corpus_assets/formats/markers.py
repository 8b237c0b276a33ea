"""The ids that are put around each document."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Markers:
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    @property
    def count(self) -> int:
        return len(self.before) + len(self.after)
