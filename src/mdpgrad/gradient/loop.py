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
PAUSED, UNTRUSTED, BAD_STEP = range(3)


class Rules(NamedTuple):
    """The pieces of one run."""

    space: Space
    estimator: Estimator
    update: Update
    step: Step


class Log(NamedTuple):
    """The iterations to record, which end with the run's last, and what has been recorded.

    `position` holds the current iteration and the next row to fill.
    """

    iteration: Integers
    value: Floats
    step: Floats
    position: Integers


@kernel
def advance(
    model: Dynamics,
    evaluator: Evaluator,
    measures: Measures,
    rules: Rules,
    at: Iterate,
    log: Log,
    visitation: bool,
    stop: int,
) -> int:
    """Run up to iteration `stop`. `measures` and `at` are two views of the same arrays."""
    for k in range(log.position[0], stop):
        row = log.position[1]
        pieces.probabilities(rules.space, at, evaluator.policy)
        if not measure(model, evaluator, measures, visitation):
            return UNTRUSTED
        pieces.estimate(rules.estimator, k, at)
        pieces.propose(rules.update, at)
        pieces.fit(rules.space, at)
        log.step[row] = step = pieces.size(rules.step, k, at)
        if not 0 <= step < np.inf:
            return BAD_STEP
        if k == log.iteration[row]:
            value = 0.0
            for state in short(0, len(at.values)):
                value += at.initial[state] * at.values[state]
            log.value[row], log.position[1] = value, row + 1
        if k < log.iteration[-1]:
            pieces.move(rules.space, at, step)
        log.position[0] = k + 1
    return PAUSED
