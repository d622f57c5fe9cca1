"""The same work on two builds of Anabranch, each with its own client, in alternating rounds."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from statistics import median

from .figures import Figure, is_more_better
from .rounds import Comparison, take_turns
from .servers import Lab


@dataclass(frozen=True)
class Change:
    what: str
    unit: str
    is_more_better: bool
    new: list[float]
    old: list[float]

    @property
    def is_worse(self) -> bool:
        return self._is_worse(median(self.new), median(self.old))

    @property
    def is_worse_in_every_round(self) -> bool:
        return all(self._is_worse(new, old) for new in self.new for old in self.old)

    def _is_worse(self, new: float, old: float) -> bool:
        return new < old if self.is_more_better else new > old


def our_side(comparison: Comparison) -> Callable[[Lab], list[Figure]]:
    return lambda lab: [Figure(comparison.work, comparison.ours(lab), comparison.unit)]


def compare(measure: Callable[[Lab], Iterable[Figure]], lab: Lab, rounds: int) -> Iterator[Change]:
    assert lab.baseline
    old_lab = replace(lab, binary=lab.baseline)

    def figures(side: Lab) -> list[Figure]:
        return [figure.absolute or figure for figure in measure(side)]

    new, old = take_turns(lambda: figures(lab), lambda: figures(old_lab), rounds)
    for index, figure in enumerate(new[0]):
        values = ([each_round[index].value for each_round in side] for side in (new, old))
        wants_more = is_more_better(figure.unit) or figure.at_least is not None
        yield Change(figure.what, figure.unit, wants_more, *values)
