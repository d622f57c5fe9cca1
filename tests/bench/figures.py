"""One measured number, with its goal."""

from dataclasses import dataclass

from .servers import Anabranch

MIB = 1 << 20
MEMORY_MIB = 512
# Two medians on a shared machine count as the same within this factor.
FLAT = 1.5


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    # What a ratio was made from. Builds are compared by this, since a ratio also grows when its
    # divisor gets faster.
    absolute: "Figure | None" = None

    @property
    def is_met(self) -> bool:
        return (self.at_least or 0) <= self.value <= (self.at_most or float("inf"))

    def relative_to(self, divisor: float, words: str, at_most: float) -> "Figure":
        return Figure(f"{self.what}, {words}", self.value / divisor, "times", at_most, None, self)


def is_more_better(unit: str) -> bool:
    return unit.endswith("/s")


def peak_memory(server: Anabranch, when: str) -> Figure:
    return Figure(f"Peak memory {when}", server.memory("VmHWM") / MIB, "MiB", at_most=MEMORY_MIB)
