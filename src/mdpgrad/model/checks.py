"""Checks that models, policies and settings share."""

import math
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np

from mdpgrad.arrays import ROUNDOFF, Floats, Indices, per_row
from mdpgrad.errors import ModelError

_SLACK_PER_ENTRY, _SLACK_PER_ROW = 1e-6, 1e-4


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


def distributions(
    entries: Floats,
    bounds: Indices,
    name_entry: Callable[[int], str],
    miss: Callable[[int, float], ModelError],
) -> Floats:
    """Check that each row is a distribution up to typed decimals, and normalise it.

    `name_entry` words an entry's place, and `miss` gives the error for a row with the wrong sum.
    """
    if not (entries.min(initial=0) >= 0 and entries.max(initial=0) < math.inf):
        bad = int(np.argmin((entries >= 0) & (entries < math.inf)))
        cause = "negative" if entries[bad] < 0 else "not finite"
        shown = "NaN" if math.isnan(entries[bad]) else f"{entries[bad]:g}"
        raise ModelError(f"{name_entry(bad)} is {cause} ({shown})")
    sums, lengths = per_row(np.add, entries, bounds), np.diff(bounds)
    misses = abs(sums - 1)
    rescale = misses > 2 * ROUNDOFF * lengths
    if not rescale.any():
        return entries
    slack = np.minimum(_SLACK_PER_ENTRY * per_row(np.add, np.sign(entries), bounds), _SLACK_PER_ROW)
    if (wrong := misses > slack * (1 + 1e-6)).any():
        row = int(np.argmax(wrong))
        raise miss(row, sums[row])
    return np.asarray(entries / np.repeat(np.where(rescale, sums, 1.0), lengths))


def suggestion(typed: Any, names: Iterable[str]) -> str:
    """For messages: the name that was probably meant, or else all of them."""
    known = list(names)
    close = get_close_matches(str(typed), known, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(known) or 'none'}"


def one_of(given: Any, name: str, choices: Iterable[str]) -> str:
    """`given`, if it is among the `choices`."""
    if isinstance(given, str) and given in choices:
        return given
    raise ModelError(f"unknown {name} {given!r}; {suggestion(given, choices)}")
