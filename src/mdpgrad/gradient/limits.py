"""The values that a run is measured against."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpgrad.arrays import Floats
from mdpgrad.evaluation.evaluate import evaluate
from mdpgrad.evaluation.results import PolicyResult, start_mean
from mdpgrad.gradient.regularizers import Regularizer, soft_optimum
from mdpgrad.model.mdp import MDP
from mdpgrad.planning.analyze import analyze
from mdpgrad.planning.problem import Tolerance
from mdpgrad.planning.solve import Solution, default_atol, solve_to, sorted_ends

#: Two means that differ by less than this share of the largest value are the same.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Limits:
    """The optimum of `mdp`, and the best that positive policies above `floor` can approach."""

    mdp: MDP
    floor: float = 0.0
    rtol: float = 1e-6
    regularizer: Regularizer | None = None

    def __post_init__(self) -> None:
        if self.regularizer and self.mdp.discount == 1:
            _ = self._soft  # It raises if the objective has no maximum.

    @cached_property
    def _soft(self) -> tuple[Floats, Floats]:
        assert self.regularizer
        return soft_optimum(self.mdp, self.regularizer)

    @cached_property
    def optimum(self) -> Solution:
        """V*, to the last digit."""
        return self._solve()

    @cached_property
    def limit(self) -> PolicyResult:
        """The regularised or floored optimum, or else V+*: `optimum` itself, if in reach."""
        if self.regularizer:
            return evaluate(self.mdp, self.mdp._pairs.table(self._soft[1]))
        if self.floor:
            return self._solve(floor=self.floor)
        return self._solve(proper=True) if analyze(self.mdp)._may_idle else self.optimum

    def gaps(self, values: Any) -> Floats:
        """How far these means fall short of the optimum."""
        return np.asarray(np.maximum(self.mdp._signed(self.optimum.value - values), 0))

    def objective_gaps(self, objectives: Any) -> Floats:
        """How far these regularised means fall short of their optimum."""
        best = start_mean(self.mdp, self._soft[0])
        return np.asarray(np.maximum(best - self.mdp._signed(objectives), 0))

    def shortfall(self) -> tuple[str, float] | None:
        """The name and the gap of the limit, if that is not the optimum."""
        gap = float(self.gaps(self.limit.value)) if self.limit is not self.optimum else 0
        if gap <= _ROUNDING * abs(self.limit.values).max():
            return None
        if self.regularizer:
            return "regularised optimum", gap
        return (f"best with floor {self.floor:g}" if self.floor else "best proper policy"), gap

    def target(self, tol: float) -> float:
        """The mean, in rewards, from which a value is certainly within `tol` of the limit."""
        if self.regularizer:
            best = start_mean(self.mdp, self._soft[0])
            return best - tol * max(abs(best), self.regularizer.weight)
        limit = self.limit
        assert isinstance(limit, Solution)
        upper = start_mean(self.mdp, sorted_ends(self.mdp, limit.lower, limit.upper)[1])
        # A limit of 0 has no size of its own, so the rewards lend it one.
        scale = abs(limit.value) if abs(limit.value) > limit.width else 1e9 * default_atol(self.mdp)
        return upper - tol * scale

    def _solve(self, proper: bool = False, floor: float = 0) -> Solution:
        tolerance = Tolerance(default_atol(self.mdp), self.rtol, polish=True)
        return solve_to(self.mdp, tolerance, proper, floor)
