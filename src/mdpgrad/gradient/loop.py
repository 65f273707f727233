"""The one loop."""

from typing import NamedTuple

import numpy as np

from mdpgrad.arrays import Floats, Integers
from mdpgrad.compiled import kernel, short
from mdpgrad.evaluation.evaluator import Evaluator, Measures, measure
from mdpgrad.gradient import pieces
from mdpgrad.gradient.pieces import Estimator, Iterate, Space, Step, Update
from mdpgrad.model.dynamics import Dynamics

#: Why the loop returned.
PAUSED, UNMEASURED, BAD_STEP, ARRIVED = range(4)
#: Who measures: the loop; or its caller, who is to be asked, or has just answered.
INSIDE, ASK, ANSWERED = range(3)


class Rules(NamedTuple):
    """The pieces of one run."""

    space: Space
    estimator: Estimator
    update: Update
    step: Step


class Log(NamedTuple):
    """The iterations to record, and what has been recorded. Each column has one spare row.

    `position` holds the current iteration and the next row to fill. No step follows `last`, or a
    value that reaches `target`.
    """

    iteration: Integers
    value: Floats
    step: Floats
    position: Integers
    last: int
    target: float = np.inf


@kernel
def advance(
    model: Dynamics,
    evaluator: Evaluator,
    measures: Measures,
    rules: Rules,
    at: Iterate,
    log: Log,
    visitation: bool,
    mode: int,
    stop: int,
) -> int:
    """Run up to iteration `stop`. `measures` and `at` are two views of the same arrays."""
    for k in range(log.position[0], stop):
        row = log.position[1]
        if mode == ANSWERED:
            mode = ASK
        else:
            pieces.probabilities(rules.space, at, evaluator.policy)
            if mode == ASK or not measure(model, evaluator, measures, visitation):
                return UNMEASURED
        pieces.estimate(rules.estimator, k, at)
        pieces.propose(rules.update, at)
        pieces.fit(rules.space, at)
        log.step[row] = step = pieces.size(rules.step, k, at)
        if not 0 <= step < np.inf:
            return BAD_STEP
        value = 0.0
        for state in short(0, len(at.values)):
            value += at.initial[state] * at.values[state]
        log.value[row], log.position[0] = value, k + 1
        if value >= log.target:
            log.iteration[row], log.position[1] = k, row + 1
            return ARRIVED
        log.position[1] += k == log.iteration[row]
        if k < log.last:
            pieces.move(rules.space, at, step)
    return PAUSED
