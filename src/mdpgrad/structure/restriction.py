"""A model with only some of its pairs."""

import numpy as np

from mdpgrad.arrays import Integers, Mask, offsets
from mdpgrad.compiled import index, kernel, short, span
from mdpgrad.model.dynamics import Dynamics


def restrict(model: Dynamics, keep: Mask) -> Dynamics:
    """The model with the same states and only the `keep` pairs."""
    if keep.all():
        return model
    pairs = np.flatnonzero(keep)
    moves = offsets(model.moves[pairs + 1] - model.moves[pairs])
    part = Dynamics(
        offsets(keep).take(model.first),
        moves,
        np.empty(moves[-1], np.uint32),
        np.empty(moves[-1]),
        model.stop[pairs],
        model.reward[pairs],
        model.discount,
    )
    _copy_moves(model, pairs, part)
    return part


@kernel
def _copy_moves(model: Dynamics, pairs: Integers, part: Dynamics) -> None:
    end = index(0)
    for kept in short(0, len(pairs)):
        for move in span(model.moves, pairs[kept]):
            part.successor[end], part.probability[end] = (
                model.successor[move],
                model.probability[move],
            )
            end = index(end + 1)
