"""Everything that knows Numba's internals: decorators, the disk cache and the element types."""

from mdpgrad.compiled.decorators import generic, helper, kernel
from mdpgrad.compiled.elements import exp, maximum, minimum, narrow, where
from mdpgrad.compiled.loops import count, index, short, span

__all__ = [
    "count",
    "exp",
    "generic",
    "helper",
    "index",
    "kernel",
    "maximum",
    "minimum",
    "narrow",
    "short",
    "span",
    "where",
]
