"""The ids that are put around each document."""

from dataclasses import dataclass

from corpus_assets.formats.manifest import MarkerIds, Tokens


@dataclass(frozen=True)
class Markers:
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    @classmethod
    def of(cls, tokens: Tokens) -> "Markers":
        return cls(tuple(tokens["markers"]["before"]), tuple(tokens["markers"]["after"]))

    @property
    def entry(self) -> MarkerIds:
        return {"before": [*self.before], "after": [*self.after]}

    @property
    def count(self) -> int:
        return len(self.before) + len(self.after)
