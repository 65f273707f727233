"""The values that a run is measured against."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpgrad.arrays import Floats
from mdpgrad.errors import PrecisionError
from mdpgrad.evaluation.evaluate import evaluate, plan_of
from mdpgrad.evaluation.results import PolicyResult, start_mean
from mdpgrad.gradient.regularizers import Regularizer, soft_optimum
from mdpgrad.model.mdp import MDP
from mdpgrad.planning.analyze import analyze
from mdpgrad.planning.solve import Solution, default_atol, read_tolerance, solve_to, sorted_ends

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
        if self._mean_width(limit) > tol / 4 * abs(limit.value):
            # A tiny mean lies within the default absolute tolerance.
            with suppress(PrecisionError):
                limit = self._solve(
                    not self.floor and limit is not self.optimum, self.floor, atol=0
                )
        upper = start_mean(self.mdp, sorted_ends(self.mdp, limit.lower, limit.upper)[1])
        resolved = self._mean_width(limit) < max(tol, 1e-6) * abs(limit.value)
        if plan_of(self.mdp).cheapest.fill is None:
            resolved &= abs(limit.value) > 1e-7 * abs(limit.values).max()
        # A limit that cannot be told from 0 has no size of its own, so the rewards lend it one.
        return upper - tol * (abs(limit.value) if resolved else 1e9 * default_atol(self.mdp))

    def _mean_width(self, found: Solution) -> float:
        starts = (self.mdp.initial > 0) & (found.lower != found.upper)
        return float(self.mdp.initial[starts] @ (found.upper[starts] - found.lower[starts]))

    def _solve(self, proper: bool = False, floor: float = 0, atol: float | None = None) -> Solution:
        tolerance = read_tolerance(self.mdp, self.rtol, atol)._replace(polish=True)
        return solve_to(self.mdp, tolerance, proper, floor)
