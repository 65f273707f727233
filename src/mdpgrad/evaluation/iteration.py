"""Solves on a chain by Gauss-Seidel sweeps, accelerated by BiCGSTAB, from the last solution."""

from typing import NamedTuple, Self

import numpy as np

from mdpgrad.arrays import ROUNDOFF, Floats, Indices
from mdpgrad.compiled import count, helper, index, kernel, short, span, threads
from mdpgrad.compiled.vectors import dot, largest
from mdpgrad.evaluation.chain import Chain, Pattern
from mdpgrad.structure.graph import Graph, reverse_with_edges

#: Residuals are driven down to this share of the solution's size.
_GOAL = 64 * ROUNDOFF
_ROUNDS, _STEPS_PER_ROUND = 50, 200


class System(NamedTuple):
    """The equations x = (source + M x) * `inverse_outflow`, where M's diagonal is zero."""

    graph: Graph
    entry: Floats
    inverse_outflow: Floats
    backwards: bool


class Iteration(NamedTuple):
    """The chain's transpose, the entry that each of its entries copies, and room for vectors."""

    transpose: Graph
    origin: Indices
    entry: Floats
    inverse_outflow: Floats
    vectors: Floats
    terms: int

    @classmethod
    def on(cls, pattern: Pattern, longest_sum: int) -> Self:
        """`longest_sum` bounds the roundings in one entry of the chain."""
        size = len(pattern.row)
        transpose, origin = reverse_with_edges(Graph(pattern.bounds, pattern.column), size)
        terms = longest_sum + int(np.diff(pattern.bounds).max())
        vectors = np.zeros((2, 7, size))
        return cls(transpose, origin, np.zeros(len(origin)), np.zeros(size), vectors, terms)

    def prepare(self, chain: Chain) -> None:
        """Sum each row's outflow, which takes the place of 1 minus its diagonal."""
        _sum_outflows(self, chain, 0, len(self.inverse_outflow))

    def prepare_on_threads(self, chain: Chain) -> None:
        """The same, on every core."""
        threads.in_shares(len(self.entry), len(self.inverse_outflow), _sum_outflows, self, chain)

    def pull(self, chain: Chain, source: Floats, x: Floats) -> float:
        """Solve x = source + M x, and bound the largest residual, its rounding included."""
        graph = Graph(chain.pattern.bounds, chain.pattern.column)
        system = System(graph, chain.entry, self.inverse_outflow, False)
        residual = _solve(system, source, x, self.vectors[0])
        return residual + 2 * self.terms * ROUNDOFF * largest(x)

    def push(self, chain: Chain, source: Floats, x: Floats) -> float:
        """Solve x = source + M' x, and return the sum of the residuals' sizes."""
        for entry in short(0, len(self.entry)):
            self.entry[entry] = chain.entry[self.origin[entry]]
        system = System(self.transpose, self.entry, self.inverse_outflow, True)
        _solve(system, source, x, self.vectors[1])
        total = 0.0
        for row in count(len(x)):
            total += abs(self.vectors[1, 0, row])
            x[row] = max(x[row], source[row])
        return total


@kernel
def _sum_outflows(solver: Iteration, chain: Chain, first: int, stop: int) -> None:
    bounds = chain.pattern.bounds
    for row in short(first, stop):
        chain.entry[bounds[row]], outflow = 0.0, chain.stop[row]
        for entry in span(bounds, row):
            outflow += chain.entry[entry]
        solver.inverse_outflow[row] = 1 / outflow


@helper
def _row_sum(system: System, row: int, x: Floats) -> float:
    total = 0.0
    for entry in span(system.graph.bounds, row):
        total += system.entry[entry] * x[system.graph.target[entry]]
    return total


@kernel
def _sweep(system: System, source: Floats, x: Floats, change: Floats) -> None:
    """Sweep over x in place, successors first, and note how far each entry fell."""
    for turn in short(0, len(x)):
        row = index(len(x) - 1 - turn) if system.backwards else turn
        new = (source[row] + _row_sum(system, row, x)) * system.inverse_outflow[row]
        x[row], change[row] = new, x[row] - new


@helper
def _apply(system: System, nothing: Floats, x: Floats, scratch: Floats, result: Floats) -> None:
    """result = (I - G) x, where G is a sweep with no source."""
    for row in count(len(x)):
        scratch[row] = x[row]
    _sweep(system, nothing, scratch, result)


@kernel
def _solve(system: System, source: Floats, x: Floats, vectors: Floats) -> float:
    """Improve x until its residual, left in the first vector, is rounding or stops falling."""
    residual, before = vectors[0], np.inf
    if not largest(x) < np.inf:
        for row in count(len(x)):
            x[row] = 0.0
    for attempt in range(_ROUNDS):
        _correct(system, source, x, vectors)
        for row in short(0, len(x)):
            inflow = source[row] + _row_sum(system, row, x)
            residual[row] = inflow - x[row] / system.inverse_outflow[row]
        size = largest(residual)
        if size <= _GOAL * largest(x) or (attempt > 2 and not size < before):
            break
        before = size
    return size


@helper
def _correct(system: System, source: Floats, x: Floats, vectors: Floats) -> None:
    """One round of BiCGSTAB toward the sweep's fixed point."""
    r, shadow, p, v, t = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    scratch, nothing = vectors[5], vectors[6]
    for row in count(len(x)):
        scratch[row] = x[row]
    _sweep(system, source, scratch, r)
    scale = largest(r)
    if scale == 0:
        return
    # Inner products of unscaled vectors would overflow or vanish at extreme reward scales.
    for row in count(len(x)):
        r[row] = shadow[row] = p[row] = -r[row] / scale
    rho = dot(shadow, r)
    for _ in range(_STEPS_PER_ROUND):
        if scale * largest(r) <= _GOAL / 4 * largest(x):
            break
        _apply(system, nothing, p, scratch, v)
        alpha = rho / dot(shadow, v)
        if not abs(alpha) < np.inf:
            break
        for row in count(len(x)):
            x[row] += scale * alpha * p[row]
            r[row] -= alpha * v[row]
        _apply(system, nothing, r, scratch, t)
        omega = dot(t, r) / dot(t, t)
        if not 0 < abs(omega) < np.inf:
            break
        for row in count(len(x)):
            x[row] += scale * omega * r[row]
            r[row] -= omega * t[row]
        previous, rho = rho, dot(shadow, r)
        beta = rho / previous * alpha / omega
        for row in count(len(x)):
            p[row] = r[row] + beta * (p[row] - omega * v[row])
