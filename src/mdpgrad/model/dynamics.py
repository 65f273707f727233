"""The arrays that the engine computes on."""

from typing import NamedTuple

import numpy as np

from mdpgrad.arrays import Floats, Indices, Mask, entries_of, offsets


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

    def restrict(self, keep: Mask) -> "Dynamics":
        """The model with the same states and only the `keep` pairs."""
        pairs = np.flatnonzero(keep)
        moves, source = entries_of(self.moves, pairs)
        return Dynamics(
            offsets(keep)[self.first],
            moves,
            self.successor[source],
            self.probability[source],
            self.stop[pairs],
            self.reward[pairs],
            self.discount,
        )
