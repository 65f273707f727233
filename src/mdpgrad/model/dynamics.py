"""The arrays that the engine computes on."""

from typing import NamedTuple

import numpy as np

from mdpgrad.arrays import Floats, Indices, Mask


class Dynamics(NamedTuple):
    """A model as one sparse matrix with a row per state-action pair. Rewards are maximised.

    State s owns the pairs `first[s]:first[s + 1]`; pair p owns the moves `moves[p]:moves[p + 1]`.
    A pair ends the episode with probability `stop`, and its moves share the rest. No move has
    probability 0, but two may have the same successor.
    """

    first: Indices
    moves: Indices
    successor: Indices
    probability: Floats
    stop: Floats
    reward: Floats
    discount: float

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.first) - 1

    @property
    def terminal(self) -> Mask:
        """The states that have no pair."""
        return np.asarray(self.first[1:] == self.first[:-1])
