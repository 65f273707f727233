"""Dense and sparse matrices for kernels, and the reading of a user's features."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from mdpgrad.arrays import Floats, Indices, frozen, indices
from mdpgrad.compiled import count, generic, index, lanes, short, span
from mdpgrad.compiled.elements import for_floats_only
from mdpgrad.errors import ModelError
from mdpgrad.model.checks import as_floats
from mdpgrad.model.pairs import Pairs


class Matrix(Protocol):
    """A fixed matrix."""

    def times(self, vector: Floats, result: Floats) -> None:
        """result = matrix @ vector."""

    def column(self, number: int, result: Floats) -> None:
        """result = matrix[:, number]."""


times, column = generic(Matrix.times), generic(Matrix.column)


class Dense(NamedTuple):
    """Stored by columns of `height`, so that products vectorise without reordering their sums."""

    entries: Floats
    height: int

    def times(self, vector: Floats, result: Floats) -> None:
        if _times_in_registers(self, vector, result):
            return
        # Three rows at a time, so that no sum waits for its own last term.
        last = index(len(result) - 1)
        for group in short(0, (len(result) + 2) // 3):
            top = index(3 * group)
            middle, bottom = min(index(top + 1), last), min(index(top + 2), last)
            a = b = c = 0.0
            for number in short(0, len(vector)):
                weight, start = vector[number], index(number * self.height)
                a += weight * self.entries[start + top]
                b += weight * self.entries[start + middle]
                c += weight * self.entries[start + bottom]
            result[top], result[middle], result[bottom] = a, b, c

    def column(self, number: int, result: Floats) -> None:
        for row in count(len(result)):
            result[row] = self.entries[index(number * self.height) + row]


@for_floats_only(lambda matrix, vector, result: result.dtype)
def _times_in_registers(matrix: Dense, vector: Floats, result: Floats) -> bool:
    """The same sums for 32 rows at a time."""
    width = lanes.WIDTH
    for group in short(0, (len(result) + 4 * width - 1) // (4 * width)):
        top = 4 * width * np.int64(group)
        left = len(result) - top
        n0, n1, n2, n3 = (
            left,
            max(left - width, 0),
            max(left - 2 * width, 0),
            max(left - 3 * width, 0),
        )
        a = b = c = d = 0.0
        for number in short(0, len(vector)):
            weight, at = vector[number], number * matrix.height + top
            a += weight * lanes.load(matrix.entries, at, n0)
            b += weight * lanes.load(matrix.entries, at + width, n1)
            c += weight * lanes.load(matrix.entries, at + 2 * width, n2)
            d += weight * lanes.load(matrix.entries, at + 3 * width, n3)
        lanes.store(result, top, n0, a)
        lanes.store(result, top + width, n1, b)
        lanes.store(result, top + 2 * width, n2, c)
        lanes.store(result, top + 3 * width, n3, d)
    return True


class Sparse(NamedTuple):
    """Stored by columns."""

    bounds: Indices
    row: Indices
    entry: Floats

    def times(self, vector: Floats, result: Floats) -> None:
        for row in count(len(result)):
            result[row] = 0.0
        for number in short(0, len(vector)):
            for entry in span(self.bounds, number):
                result[self.row[entry]] += vector[number] * self.entry[entry]

    def column(self, number: int, result: Floats) -> None:
        for row in count(len(result)):
            result[row] = 0.0
        for entry in span(self.bounds, number):
            result[self.row[entry]] += self.entry[entry]


def packed(matrix: Any) -> Matrix:
    """A NumPy or SciPy matrix, for kernels."""
    if isinstance(matrix, np.ndarray):
        rows, columns = matrix.shape
        height = rows + -rows % lanes.WIDTH * (rows > 4 * lanes.WIDTH)
        entries = lanes.aligned(height * columns)
        entries.reshape(-1, height)[:, :rows] = matrix.T
        return Dense(frozen(entries), height)
    matrix = matrix.tocsc()
    parts = indices(matrix.indptr), indices(matrix.indices), matrix.data.astype(float)
    return Sparse._make(map(frozen, parts))


def read_features(pairs: Pairs, features: Any) -> Any:
    """The available pairs' rows of `(S*A, d)` or `(S, A, d)` features. Sparse ones stay sparse."""
    sparse = hasattr(features, "tocsr")
    phi: Any = features if sparse else as_floats(features, "features")
    n_states, n_actions = pairs.shape
    if phi.shape[:-1] not in ((n_states * n_actions,), pairs.shape) or phi.shape[-1] == 0:
        raise ModelError(
            f"features have shape {phi.shape}, but must be (S*A, d) = ({n_states * n_actions}, d) "
            f"or (S, A, d) = ({n_states}, {n_actions}, d)"
        )
    phi = phi.reshape((n_states * n_actions, phi.shape[-1]))
    phi = (phi.tocsr().astype(float) if sparse else phi)[pairs.cells]
    if not (finite := np.isfinite(abs(phi).sum(axis=1)).ravel()).all():
        raise ModelError(f"the features of {pairs.name(np.argmin(finite))} are not finite")
    return phi
