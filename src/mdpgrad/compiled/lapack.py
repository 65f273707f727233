"""Calls SciPy's LAPACK from kernels, in a way that survives the disk cache."""

from typing import Any, NamedTuple, Self

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic
from numpy.typing import NDArray

from mdpgrad.arrays import Floats
from mdpgrad.compiled.decorators import helper


class LeastSquares(NamedTuple):
    """Room for one least-squares problem. Solving it overwrites `columns` and `target`."""

    columns: Floats
    target: Floats
    cutoff: Floats
    sizes: NDArray[np.int32]
    pivots: NDArray[np.int32]
    work: Floats
    address: int

    @classmethod
    def of_shape(cls, rows: int, columns: int, cutoff: float) -> Self:
        """Directions weaker than `cutoff` times the strongest will count as absent."""
        from scipy.linalg.lapack import dgelsy_lwork

        longest, work = max(rows, columns), int(dgelsy_lwork(rows, columns, 1, cutoff)[0])
        return cls(
            np.zeros((columns, rows)),
            np.zeros(longest),
            np.array([cutoff]),
            np.array([rows, columns, 1, longest, work, 0, 0], np.int32),
            np.zeros(columns, np.int32),
            np.zeros(work),
            get_cython_function_address("scipy.linalg.cython_lapack", "dgelsy"),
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
def solve_least_squares(problem: LeastSquares) -> None:
    """Leave the minimum-norm solution at the start of `target`, by a pivoted QR."""
    columns, target, cutoff, sizes, pivots, work, address = problem
    for column in range(len(pivots)):
        pivots[column] = 0
    m, n, one, ldb, lwork = sizes[0:], sizes[1:], sizes[2:], sizes[3:], sizes[4:]
    rank, info = sizes[5:], sizes[6:]
    _call(address, (m, n, one, columns, m, target, ldb, pivots, cutoff, rank, work, lwork, info))
