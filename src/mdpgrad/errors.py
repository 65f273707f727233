"""The errors that mdpgrad raises."""

from collections.abc import Hashable
from typing import Any


class Error(Exception):
    """The base of every error that mdpgrad raises."""


class ModelError(Error, ValueError):
    """A model, policy or setting is not valid. The message names the cause and the place."""

    #: The index of the state, or of the state and action, at fault, so a reader can find its line.
    place: tuple[int, ...] = ()

    def at(self, *place: Any) -> "ModelError":
        """The same error, with this `place`."""
        self.place = tuple(map(int, place))
        return self


class UndefinedValueError(Error):
    """A total reward has no value, not even an infinite one.

    `witness` lists the `(state, action)` pairs of the cycles that are to blame.
    """

    def __init__(self, message: str, witness: tuple[tuple[Hashable, Hashable], ...] = ()) -> None:
        super().__init__(message)
        self.witness = witness


class PrecisionError(Error):
    """The accuracy asked for is out of reach. `result` is the best sound result, if any."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result
