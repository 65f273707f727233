"""Least squares by SciPy's LAPACK, called from kernels in a way that survives the disk cache."""

from typing import Any, NamedTuple, Self

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic
from numpy.typing import NDArray

from mdpgrad.arrays import Floats
from mdpgrad.compiled.decorators import helper
from mdpgrad.compiled.loops import count, short
from mdpgrad.compiled.vectors import add_multiple, dot

_ROUTINES = ("blas", "dsyrk"), *(("lapack", f"d{n}") for n in ("potrf", "trcon", "potrs", "gelsy"))
#: The normal equations serve up to this condition number. Each of two solves gains six digits.
_WELL_POSED = 1e5


class LeastSquares(NamedTuple):
    """Room for one least-squares problem. Solving it overwrites `columns` and `target`.

    Fortran takes every argument by address, so even numbers and letters are kept in arrays.
    """

    columns: Floats
    target: Floats
    gram: Floats
    guess: Floats
    numbers: Floats
    sizes: NDArray[np.int32]
    letters: NDArray[np.uint8]
    pivots: NDArray[np.int32]
    work: Floats
    routines: tuple[int, ...]

    @classmethod
    def of_shape(cls, rows: int, columns: int, cutoff: float) -> Self:
        """Directions weaker than `cutoff` times the strongest will count as absent."""
        from scipy.linalg.lapack import dgelsy_lwork

        longest = max(rows, columns)
        work = max(int(dgelsy_lwork(rows, columns, 1, cutoff)[0]), 3 * columns)
        return cls(
            np.zeros((columns, rows)),
            np.zeros(longest),
            np.zeros(columns**2 * (columns <= rows)),
            np.zeros(columns),
            np.array([cutoff, 1, 0, 0]),
            np.array([rows, columns, 1, longest, work, 0, 0, columns <= rows], np.int32),
            np.array(list(b"LT1N"), np.uint8),
            np.zeros(columns, np.int32),
            np.zeros(work),
            tuple(get_cython_function_address(f"scipy.linalg.cython_{p}", n) for p, n in _ROUTINES),
        )


@intrinsic
def _call(typing: Any, address: Any, arrays: Any) -> Any:
    """Call a Fortran routine, passing a pointer to the start of each array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = cgutils.unpack_tuple(builder, arguments[1])
        pointers = [
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(arrays, values, strict=True)
        ]
        routine = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(arguments[0], routine.as_pointer()), pointers)

    return types.void(address, arrays), emit


@helper
def solve_least_squares(problem: LeastSquares, solution: Floats) -> None:
    """The solution of least norm: by Cholesky's method if that is safe, else by a pivoted QR."""
    # Problems seldom get better as a run goes on, so the first failure ends the attempts.
    hopeful = problem.sizes[7:]
    hopeful[0] = hopeful[0] != 0 and _factor_gram(problem)
    if hopeful[0]:
        _refine(problem, solution)
        return
    columns, target, _, _, cutoff, sizes, _, pivots, work, routines = problem
    for column in count(len(pivots)):
        pivots[column] = 0
    m, n, one, ldb, lwork, rank, info = (
        sizes[0:], sizes[1:], sizes[2:], sizes[3:], sizes[4:], sizes[5:], sizes[6:]
    )  # fmt: skip
    _call(
        routines[4], (m, n, one, columns, m, target, ldb, pivots, cutoff, rank, work, lwork, info)
    )
    for column in count(len(solution)):
        solution[column] = target[column]


@helper
def _factor_gram(problem: LeastSquares) -> bool:
    """Factor X'X, and say whether X is well-posed."""
    columns, _, gram, _, numbers, sizes, letters, pivots, work, routines = problem
    m, n, info, lower, inverse_condition = sizes, sizes[1:], sizes[6:], letters, numbers[3:]
    _call(routines[0], (lower, letters[1:], n, m, numbers[1:], columns, m, numbers[2:], gram, n))
    _call(routines[1], (lower, n, gram, n, info))
    if info[0] != 0:
        return False
    norm, general = letters[2:], letters[3:]
    _call(routines[2], (norm, lower, general, n, gram, n, inverse_condition, work, pivots, info))
    return bool(inverse_condition[0] * _WELL_POSED > 1)


@helper
def _refine(problem: LeastSquares, solution: Floats) -> None:
    """Solve the normal equations, and again for what is left of the target."""
    columns, left, gram, guess, _, sizes, lower, _, _, routines = problem
    n = sizes[1:]
    for turn in range(2):
        for column in short(0, len(guess)):
            guess[column] = dot(columns[column], left)
        _call(routines[3], (lower, n, sizes[2:], gram, n, guess, n, sizes[6:]))
        for column in short(0, len(guess)):
            solution[column] = guess[column] + (solution[column] if turn else 0.0)
            add_multiple(left, -guess[column], columns[column])
