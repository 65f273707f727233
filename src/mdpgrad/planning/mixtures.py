"""Problems in which a policy's own coin tosses have become part of the model."""

import numpy as np

from mdpgrad.arrays import Floats, Mask, indices, offsets, owners, per_row
from mdpgrad.errors import PrecisionError
from mdpgrad.model.dynamics import Dynamics
from mdpgrad.planning.problem import Problem
from mdpgrad.structure.restriction import restrict


def mixed(problem: Problem, weights: Floats) -> Problem:
    """One pair for each state that has weights: their mixture."""
    used = weights > 0
    part, weights = restrict(problem.model, used), weights[used]
    acting: Mask = ~part.terminal
    bounds = offsets(np.diff(part.first)[acting])
    probability = part.probability * np.repeat(weights, np.diff(part.moves))
    if (
        probability.min(initial=1) < 1e-300
        or (weights * part.stop)[part.stop > 0].min(initial=1) < 1e-300
    ):
        raise PrecisionError("the policy has probabilities too small to prove bounds with")
    stop, reward, doubt = (
        per_row(np.add, weights * entries, bounds)
        for entries in (part.stop, part.reward, problem.margin(problem.slack)[used])
    )
    moves = part.moves[bounds]
    model = Dynamics(
        offsets(acting), moves, part.successor, probability, stop, reward, part.discount
    )
    widest = int(np.diff(bounds).max(initial=1))
    return Problem(model, problem.slack * (widest + 1), doubt * (widest + 1))


def floored(problem: Problem, floor: float) -> Problem:
    """An undiscounted problem whose pairs are: take this action as often as the floor allows.

    With A actions, such a pair acts as the old one with chance 1 - A * floor. Otherwise it moves to
    a new state, a twin of its own, which takes a uniformly random action.
    """
    model, size = problem.model, problem.model.n_states
    counts, owner = np.diff(model.first), owners(model.first)
    twins = mixed(problem, 1 / counts[owner])
    noise = np.minimum(counts[owner] * floor, 1)
    # The rounding of 1 - noise is a change of the floor by an ulp, except where nothing is left.
    own = np.append(1 - noise, np.ones(len(twins.model.reward)))
    lengths = np.append(np.diff(model.moves), np.diff(twins.model.moves))
    probability = np.append(model.probability, twins.model.probability)
    probability *= np.repeat(own * model.discount, lengths)
    row_ends = model.moves[1:].astype(np.int64)
    probability = np.insert(probability, row_ends, noise)
    successor = np.insert(np.append(model.successor, twins.model.successor), row_ends, size + owner)
    lengths[: len(noise)] += 1
    possible = probability > 0
    stop = (1 - model.discount) + model.discount * np.append(model.stop, twins.model.stop)
    new = Dynamics(
        np.append(model.first, twins.model.first[1:] + model.first[-1]),
        offsets(possible)[offsets(lengths)],
        indices(successor[possible]),
        probability[possible],
        own * stop,
        own * np.append(model.reward, twins.model.reward),
        1.0,
    )
    return Problem(new, 2 * twins.slack, own * np.append(problem.margin(0), twins.doubt))
