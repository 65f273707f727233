"""Solves on a chain by BiCGSTAB with symmetric Gauss-Seidel sweeps, from the last solution.

Each row is divided by its outflow, so the matrix is I - L - U. By Eisenstat's trick, a product with
(I - L)^-1 (I - L - U) (I - U)^-1 takes one substitution each way, and so reads each entry once.
"""

from typing import NamedTuple, Self

import numpy as np

from mdpgrad.arrays import ROUNDOFF, Floats
from mdpgrad.compiled import count, helper, index, kernel, short, threads
from mdpgrad.compiled.vectors import dot, largest
from mdpgrad.evaluation.chain import Chain, Pattern

#: Residuals are driven down to this share of the solution's size.
_GOAL = 64 * ROUNDOFF
_ROUNDS, _STEPS_PER_ROUND = 50, 200


class System(NamedTuple):
    """The equations x = source + M x, where M is the chain or, if `transposed`, its transpose."""

    pattern: Pattern
    entry: Floats
    transposed: bool


class Iteration(NamedTuple):
    """Room for both solves, which may run at once. In the pattern, earlier rows are `outer`.

    `pull` keeps its source over the outflow in `scaled`. `push` solves for the flow that is
    `entering` each row from others, and starts from the last such solution.
    """

    outflow: Floats
    scaled: Floats
    entering: Floats
    pulling: Floats
    pushing: Floats
    terms: int

    @classmethod
    def on(cls, pattern: Pattern, longest_sum: int) -> Self:
        """`longest_sum` bounds the roundings in one entry of the chain."""
        size, terms = len(pattern.row), longest_sum + int(np.diff(pattern.bounds).max()) + 3
        return cls._make([*np.zeros((3, size)), *np.zeros((2, 6, size)), terms])

    def prepare(self, chain: Chain) -> None:
        """Divide each row by its outflow, which takes the place of 1 minus its diagonal."""
        _scale(self, chain, 0, len(self.outflow))

    def prepare_on_threads(self, chain: Chain) -> None:
        """The same, on every core."""
        threads.in_shares(len(chain.entry), len(self.outflow), _scale, self, chain)

    def pull(self, chain: Chain, source: Floats, x: Floats, enough: float) -> float:
        """Solve x = source + M x, and bound the largest residual, its rounding included."""
        scaled, residual = self.scaled, self.pulling[0]
        for row in count(len(x)):
            scaled[row] = source[row] / self.outflow[row]
        _solve(System(chain.pattern, chain.entry, False), scaled, x, self.pulling, enough)
        for row in count(len(x)):
            residual[row] *= self.outflow[row]
        return largest(residual) + 2 * self.terms * ROUNDOFF * largest(x)

    def push(self, chain: Chain, source: Floats, x: Floats) -> float:
        """Solve x = source + M' x, and return the sum of the residuals' sizes."""
        entering, total = self.entering, 0.0
        _solve(System(chain.pattern, chain.entry, True), source, entering, self.pushing, 0.0)
        for row in count(len(x)):
            total += abs(self.pushing[0, row])
            x[row] = max(entering[row] / self.outflow[row], source[row])
        return total


@kernel
def _scale(solver: Iteration, chain: Chain, first: int, stop: int) -> None:
    bounds = chain.pattern.bounds
    for row in short(first, stop):
        outflow = chain.stop[row]
        for entry in short(bounds[row] + 1, bounds[row + 1]):
            outflow += chain.entry[entry]
        solver.outflow[row], inverse = outflow, 1 / outflow
        for entry in short(bounds[row] + 1, bounds[row + 1]):
            chain.entry[entry] *= inverse


@helper
def _add_row(system: System, row: int, first: int, stop: int, x: Floats, sums: Floats) -> None:
    """sums += M x, for a range of the entries in one row of the chain."""
    column = system.pattern.column
    if system.transposed:
        here = x[row]
        for entry in short(first, stop):
            sums[column[entry]] += system.entry[entry] * here
    else:
        total = sums[row]
        for entry in short(first, stop):
            total += system.entry[entry] * x[column[entry]]
        sums[row] = total


@kernel
def _substitute(system: System, lower: bool, x: Floats) -> None:
    """x = (I - L)^-1 x if `lower`, and else (I - U)^-1 x."""
    bounds, outer = system.pattern.bounds, system.pattern.outer
    earlier = lower != system.transposed
    first, stop, skip = (outer, bounds[1:], 0) if earlier else (bounds[:-1], outer, 1)
    for turn in short(0, len(x)):
        row = turn if lower else index(len(x) - 1 - turn)
        _add_row(system, row, index(first[row] + skip), stop[row], x, x)


@helper
def _apply(system: System, y: Floats, x: Floats, result: Floats) -> None:
    """x = (I - U)^-1 y, and result = (I - L)^-1 (I - L - U) x."""
    for row in count(len(y)):
        x[row] = y[row]
    _substitute(system, False, x)
    for row in count(len(y)):
        result[row] = y[row] - x[row]
    _substitute(system, True, result)
    for row in count(len(y)):
        result[row] += x[row]


@kernel
def _solve(system: System, source: Floats, x: Floats, vectors: Floats, enough: float) -> None:
    """Improve x until its residual, left in the first vector, is `enough` or stops falling."""
    bounds, residual, before = system.pattern.bounds, vectors[0], np.inf
    if not largest(x) < np.inf:
        for row in count(len(x)):
            x[row] = 0.0
    for attempt in range(_ROUNDS + 1):
        for row in count(len(x)):
            residual[row] = source[row] - x[row]
        for row in short(0, len(x)):
            _add_row(system, row, index(bounds[row] + 1), bounds[row + 1], x, residual)
        size, rounding = largest(residual), _GOAL * largest(x)
        # The sum into a hub has too many terms to get as close as that.
        stalled = not size < before / 2 and size < 100 * rounding
        hopeless = attempt == _ROUNDS or (attempt > 3 and not size < before)
        if size <= max(enough, rounding) or stalled or hopeless:
            return
        before = size
        _correct(system, x, vectors, enough)


@helper
def _correct(system: System, x: Floats, vectors: Floats, enough: float) -> None:
    """One round of BiCGSTAB on the residual in the first vector."""
    r, shadow, p, v, t, move = (
        vectors[0],
        vectors[1],
        vectors[2],
        vectors[3],
        vectors[4],
        vectors[5],
    )
    _substitute(system, True, r)
    # Inner products of unscaled vectors would overflow or vanish at extreme reward scales.
    scale = largest(r)
    for row in count(len(x)):
        r[row] = shadow[row] = p[row] = r[row] / scale
    rho = dot(shadow, r)

    for _ in range(_STEPS_PER_ROUND):
        _apply(system, p, move, v)
        alpha = rho / dot(shadow, v)
        if not abs(alpha) < np.inf or _advance(x, move, r, v, alpha, scale, enough):
            return
        _apply(system, r, move, t)
        omega = dot(t, r) / dot(t, t)
        if not 0 < abs(omega) < np.inf or _advance(x, move, r, t, omega, scale, enough):
            return
        previous, rho = rho, dot(shadow, r)
        beta = rho / previous * alpha / omega
        for row in count(len(x)):
            p[row] = r[row] + beta * (p[row] - omega * v[row])


@helper
def _advance(
    x: Floats, move: Floats, r: Floats, effect: Floats, step: float, scale: float, enough: float
) -> bool:
    """Take a step, and say whether that was the last one needed."""
    for row in count(len(x)):
        x[row] += scale * step * move[row]
        r[row] -= step * effect[row]
    return 2 * scale * largest(r) <= max(enough, _GOAL * largest(x))
