"""Step rules. Iterations count from k = 0."""

from typing import NamedTuple

from mdpgrad.compiled import short, span
from mdpgrad.gradient.pieces import Iterate
from mdpgrad.model.checks import number

__all__ = ["Constant", "Geometric", "Normalized", "Polynomial"]

#: Growing steps stop here, short of overflow.
LARGEST = 1e300


class Schedule(NamedTuple):
    """scale * growth**k / (k + 1)**decay. The fixed schedules share it, so they compile once."""

    scale: float
    growth: float = 1.0
    decay: float = 0.0

    def size(self, k: int, at: Iterate) -> float:
        step = self.scale
        if self.growth != 1 and step > 0:
            step *= self.growth ** float(k)
        if self.decay != 0 and step > 0:
            step /= (k + 1.0) ** self.decay
        return min(step, LARGEST)

    def __repr__(self) -> str:
        if self.decay:
            return f"Polynomial({self.scale!r}, {self.decay!r})"
        if self.growth != 1:
            return f"Geometric({self.scale!r}, {self.growth!r})"
        return repr(self.scale)


def Constant(step: float) -> Schedule:
    """The same step every time. A plain number means this."""
    return Schedule(number(step, "the step", 0))


def Geometric(first: float, growth: float) -> Schedule:
    """first * growth**k, up to 1e300."""
    return Constant(first)._replace(growth=number(growth, "the step's growth", 0))


def Polynomial(first: float, decay: float) -> Schedule:
    """first / (k + 1)**decay. A negative decay makes the steps grow."""
    return Constant(first)._replace(decay=number(decay, "the step's decay"))


class Normalized(NamedTuple):
    """The step that moves no two logits of a state apart by more than length / (k + 1)**decay.

    It is the same at every reward scale.
    """

    length: float = 2.0
    decay: float = 0.5

    def size(self, k: int, at: Iterate) -> float:
        spread = 0.0
        for state in short(0, len(at.values)):
            low, high = LARGEST, -LARGEST
            for pair in span(at.first, state):
                low, high = min(low, at.direction[pair]), max(high, at.direction[pair])
            spread = max(spread, high - low)
        return min(self.length / (k + 1.0) ** self.decay / spread, LARGEST) if spread else 0.0
