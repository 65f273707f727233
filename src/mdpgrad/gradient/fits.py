"""The ways to turn a proposal for the logits into a change of theta."""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from mdpgrad.arrays import Floats, Indices, owners
from mdpgrad.compiled import count, generic, helper, short, span
from mdpgrad.compiled.lapack import LeastSquares, solve_least_squares
from mdpgrad.gradient.matrices import Matrix, column, packed, times
from mdpgrad.gradient.pieces import Iterate

#: Directions weaker than this share of the strongest count as absent.
_CUTOFF = 1e-10
_ENTRIES_AT_ONCE = 4_000_000


class Fit(Protocol):
    """Chooses the change of theta."""

    def solve(self, features: Matrix, at: Iterate, change: Floats) -> None:
        """Fill `change` from `at.proposal`. It may use `at.direction` as scratch."""


solve = generic(Fit.solve)


class Linear(NamedTuple):
    """A fixed matrix times the proposal: Phi' for the chain rule, or pinv(Phi) to project."""

    matrix: Matrix

    def solve(self, features: Matrix, at: Iterate, change: Floats) -> None:
        times(self.matrix, at.proposal, change)


class SparseProjection(NamedTuple):
    """pinv(Phi) u as B B' Phi' u, which spares sparse features a dense pseudo-inverse."""

    transpose: Matrix
    basis: Matrix
    basis_transpose: Matrix
    coordinates: Floats
    centered: bool

    def solve(self, features: Matrix, at: Iterate, change: Floats) -> None:
        for state in short(0, len(at.values)):
            mean = 0.0
            for pair in span(at.first, state):
                mean += at.proposal[pair] / (at.first[state + 1] - at.first[state])
            for pair in span(at.first, state):
                at.direction[pair] = at.proposal[pair] - (mean if self.centered else 0.0)
        times(self.transpose, at.direction, change)
        times(self.basis_transpose, change, self.coordinates)
        times(self.basis, self.coordinates, change)


def projection(phi: Any, first: Indices, centered: bool) -> Fit:
    """pinv(Phi) u, for any rank. If `centered`, each state's mean row is first taken out of Phi."""
    _, strength, directions = np.linalg.svd(_triangle(phi, first, centered), False)
    # What centring leaves of a state's constant is rounding, however it compares with the rest.
    kept = strength > max(_CUTOFF * strength[0], centered * 1e-14 * abs(phi).max())
    # Phi times this basis has orthonormal columns.
    basis = directions[kept].T / strength[kept] if kept.any() else np.zeros((phi.shape[1], 1))
    if isinstance(phi, np.ndarray):
        return Linear(packed(basis @ ((_center(phi, first) if centered else phi) @ basis).T))
    coordinates = np.zeros(basis.shape[1])
    return SparseProjection(packed(phi.T), packed(basis), packed(basis.T), coordinates, centered)


def _center(rows: Floats, bounds: Indices) -> Floats:
    bounds = np.unique(bounds - bounds[0])
    means = np.add.reduceat(rows, bounds[:-1]) / np.diff(bounds)[:, None]
    return np.asarray(rows - means[owners(bounds)])


def _triangle(phi: Any, first: Indices, centered: bool) -> Floats:
    """R of Phi = Q R, a few states at a time, so that sparse features are never dense at once."""
    n_states, width = len(first) - 1, phi.shape[1]
    stride = max(1, max(width, _ENTRIES_AT_ONCE // width) // int(np.diff(first).max()))
    triangle = np.zeros((1, width))
    for start in range(0, n_states, stride):
        bounds = first[start : start + stride + 1]
        rows = phi[bounds[0] : bounds[-1]]
        rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
        rows = _center(rows, bounds) if centered else rows
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, rows]), mode="r"))
    return triangle


class Regression(NamedTuple):
    """The shortest w that best fits X w = u, with each pair weighted by its occupancy.

    X is Phi or, with `scores`, the gradient of the log-policy; then w is the Fisher step.
    """

    problem: LeastSquares
    scores: bool

    @classmethod
    def on(cls, phi: Any, scores: bool) -> Self:
        """Room for features of this shape."""
        return cls(LeastSquares.of_shape(phi.shape[0], phi.shape[1], _CUTOFF), scores)

    def solve(self, features: Matrix, at: Iterate, change: Floats) -> None:
        weight, target = at.direction, self.problem.target
        for pair in count(len(weight)):
            weight[pair] = np.sqrt(at.occupancy[pair])
            target[pair] = weight[pair] * at.proposal[pair]
        for feature in short(0, len(change)):
            entries = self.problem.columns[feature]
            column(features, feature, entries)
            if self.scores:
                _subtract_policy_mean(at, entries)
            for pair in count(len(weight)):
                entries[pair] *= weight[pair]
        solve_least_squares(self.problem)
        for feature in count(len(change)):
            change[feature] = target[feature]


@helper
def _subtract_policy_mean(at: Iterate, entries: Floats) -> None:
    """Twice, as one pass leaves a rounding error that can dwarf a nearly certain action's score."""
    for state in short(0, len(at.values)):
        for _ in range(2):
            mean = 0.0
            for pair in span(at.first, state):
                mean += at.policy[pair] * entries[pair]
            for pair in span(at.first, state):
                entries[pair] -= mean
