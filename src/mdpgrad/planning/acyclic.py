"""Backward induction with a running error bound, for models without cycles."""

import numpy as np

from mdpgrad.arrays import Floats, Indices, Numbers
from mdpgrad.compiled import helper, index, kernel, short, span
from mdpgrad.planning.problem import UNDERFLOW, Bounds, Problem
from mdpgrad.structure.graph import blank

_NEW, _OPEN, _DONE = range(3)
_FIRST_SEARCHES = 8


def induction(problem: Problem) -> Bounds | None:
    """The optimum, unless there is a cycle other than waiting for free."""
    size = problem.model.n_states
    values, error, choice = np.zeros(size), np.zeros(size), blank(size)
    status, stack = np.zeros(size, np.uint8), np.empty((size, 2), np.uint32)
    if not _search(problem, values, error, choice, status, stack):
        return None
    return Bounds(values, values - error, values + error, choice)


@kernel
def _search(
    problem: Problem,
    values: Floats,
    error: Floats,
    choice: Indices,
    status: Numbers,
    stack: Indices,
) -> bool:
    """Depth first. A state is backed up once all of its successors are."""
    model, size = problem.model, len(values)
    for turn in short(0, 2 * size):
        # Jumping about in memory is slow, so after a few searches, which find most cycles at once,
        # the first pass takes only the states that are ready. Successors tend to come later.
        state, depth = index(2 * size - 1 - turn if turn >= size else size - 1 - turn), 0
        start = index(model.moves[model.first[state]])
        ready = True
        while ready and status[state] != _DONE:
            status[state] = _OPEN
            for move in short(start, model.moves[model.first[state + 1]]):
                successor = index(model.successor[move])
                if status[successor] != _DONE and successor != state:
                    if status[successor] == _OPEN:
                        return False
                    if _FIRST_SEARCHES <= turn < size:
                        status[state], ready = _NEW, False
                        break
                    stack[depth, 0], stack[depth, 1] = state, move
                    state, start = successor, index(model.moves[model.first[successor]])
                    depth += 1
                    break
            else:
                if not _back_up(problem, state, values, error, choice):
                    return False
                status[state] = _DONE
                if depth:
                    depth -= 1
                    state, start = index(stack[depth, 0]), index(stack[depth, 1])
    return True


@helper
def _back_up(problem: Problem, state: int, values: Floats, error: Floats, choice: Indices) -> bool:
    """A state's `error` includes the rounding of the sums that its value will enter."""
    model, best, top, touched, pick = problem.model, -np.inf, -np.inf, 0.0, index(choice[state])
    for pair in span(model.first, state):
        reward, ahead, blur = model.reward[pair], 0.0, 0.0
        for move in span(model.moves, pair):
            successor = model.successor[move]
            if successor == state and (
                reward != 0 or model.moves[pair + 1] > model.moves[pair] + 1
            ):
                return False
            ahead += model.probability[move] * values[successor]
            blur += model.probability[move] * error[successor]
            touched += error[successor]
        q = reward + model.discount * ahead
        blur = model.discount * blur + problem.slack * abs(reward)
        top = max(top, q + blur + (problem.doubt[pair] if len(problem.doubt) else 0.0))
        best, pick = max(best, q), pair if q > best else pick
    if best > -np.inf:
        values[state], choice[state] = best, pick
        floor = UNDERFLOW if touched > 0 or best != 0 else 0.0
        error[state] = (top - best + problem.slack * abs(best)) * (1 + problem.slack) + floor
    return bool(abs(values[state]) + error[state] < np.inf)
