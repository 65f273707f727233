"""The result of `optimize`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from mdpgrad.arrays import Floats
from mdpgrad.evaluation.results import PolicyResult
from mdpgrad.gradient.methods import Method

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Run(PolicyResult):
    """The last iterate of a run, and the way there.

    `parameters` is theta with features; otherwise it is the `(S, A)` table of logits or, for
    `DirectPG`, of probabilities. `history` maps each column's name to its recorded values.
    """

    method: Method
    iterations: int
    parameters: Floats
    history: Mapping[str, NDArray[Any]]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the learning curve."""
        from mdpgrad import plots

        return plots.curve(
            self.history["iteration"], self.history["value"], "value", repr(self.method), ax
        )

    def __repr__(self) -> str:
        return f"Run({self.method!r}: {self._headline()} after {self.iterations:,} iterations)"
