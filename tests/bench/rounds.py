"""The same work on us and on a peer, in alternating rounds."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

from .figures import is_more_better
from .servers import Lab

Measure = Callable[[Lab], float]
T = TypeVar("T")


def take_turns(one: Callable[[], T], other: Callable[[], T], rounds: int) -> list[list[T]]:
    """Gives the results of each side. The side that goes first changes with every round."""
    results: list[list[T]] = [[], []]
    sides = list(zip((one, other), results, strict=True))
    for _ in range(rounds):
        for measure, measured in sides:
            measured.append(measure())
        sides.reverse()
    return results


@dataclass(frozen=True)
class Comparison:
    work: str
    unit: str
    ours: Measure
    peer: str
    theirs: Measure
    # A row with no goal is only reported.
    goal: float | None

    @property
    def is_latency(self) -> bool:
        return not is_more_better(self.unit)

    def run(self, lab: Lab, rounds: int) -> "Outcome":
        return Outcome(self, *take_turns(lambda: self.ours(lab), lambda: self.theirs(lab), rounds))


@dataclass(frozen=True)
class Outcome:
    comparison: Comparison
    ours: list[float]
    theirs: list[float]

    @property
    def ratio(self) -> float:
        return median(self.ours) / median(self.theirs)

    @property
    def is_met(self) -> bool:
        goal = self.comparison.goal
        if goal is None:
            return True
        return self.ratio <= goal if self.comparison.is_latency else self.ratio >= goal
