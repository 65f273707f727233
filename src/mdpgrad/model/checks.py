"""Checks that models, policies and settings share."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np

from mdpgrad.arrays import Floats
from mdpgrad.errors import ModelError


def as_floats(given: Any, name: str) -> Floats:
    """`given` as an array of floats, which may share its memory."""
    try:
        if np.iscomplexobj(given):
            raise TypeError("they are complex")
        return np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{name} must be an array of real numbers: {error}") from None


def number(given: Any, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    """`given` as a finite float from `low` to `high`."""
    if isinstance(given, Real) and math.isfinite(given) and low <= float(given) <= high:
        return float(given)
    if high < math.inf:
        raise ModelError(f"{name} must be a number from {low:g} to {high:g}, not {given!r}")
    least = f" of at least {low:g}" if low > -math.inf else ""
    raise ModelError(f"{name} must be a finite number{least}, not {given!r}")


def real(given: Any, name: str) -> float:
    """`given` as a float, which may be infinite."""
    return float(given) if isinstance(given, Real) and math.isinf(given) else number(given, name)


def whole(given: Any, name: str, low: int = 0) -> int:
    """`given` as an integer of at least `low`. A float such as 1e6 will do."""
    integral = isinstance(given, Integral) or (isinstance(given, float) and given.is_integer())
    if integral and int(given) >= low:
        return int(given)
    raise ModelError(f"{name} must be a whole number of at least {low}, not {given!r}")


def folded(name: Any) -> str:
    """A name without case, hyphens and underscores."""
    return str(name).lower().replace("-", "").replace("_", "")


def suggestion(typed: Any, names: Iterable[str]) -> str:
    """For messages: the name that was probably meant, or else all of them."""
    known = list(names)
    close = get_close_matches(folded(typed), spelled := {folded(n): n for n in known}, n=1)
    if close:
        return f"did you mean {spelled[close[0]]}?"
    return f"choose from {', '.join(known) or 'none'}"


def one_of(given: Any, name: str, choices: Iterable[str]) -> str:
    """`given`, if it is among the `choices`."""
    if isinstance(given, str) and given in choices:
        return given
    raise ModelError(f"unknown {name} {given!r}; {suggestion(given, choices)}")
