"""Estimators: what an update knows of the Q-values."""

from typing import NamedTuple

from mdpgrad.gradient.pieces import Iterate

__all__ = ["Exact"]


class Exact(NamedTuple):
    """The true Q-values."""

    def estimate(self, k: int, at: Iterate) -> None:
        """They are in place already."""
