"""`optimize`: run one method on one model."""

from typing import Any

import numpy as np

from mdpgrad.arrays import Integers, frozen
from mdpgrad.errors import ModelError
from mdpgrad.evaluation.evaluate import checked
from mdpgrad.gradient.driver import Driver
from mdpgrad.gradient.methods import Method, NaturalPG
from mdpgrad.gradient.run import Run
from mdpgrad.gradient.spaces import LogLinear, Softmax
from mdpgrad.model.checks import whole
from mdpgrad.model.mdp import MDP

_MOST_RECORDS = 10_000


def optimize(
    mdp: MDP,
    method: Method | None = None,
    iterations: int | None = None,
    *,
    start: Any = None,
    record: Any = None,
) -> Run:
    """Improve a policy by a policy gradient method."""
    method = NaturalPG() if method is None else method
    if not isinstance(method, Method):
        raise ModelError(f"method must be one such as NaturalPG(step=0.1), not {method!r}")
    last = whole(iterations, "iterations")
    driver = Driver(checked(mdp), method, start, read_record(record, last), last)
    driver.run(last, last)
    log, space, parameters = driver.log, driver.rules.space, driver.parameters
    if not isinstance(space, LogLinear):
        parameters = mdp._pairs.table(parameters, -np.inf if isinstance(space, Softmax) else 0)
    history = {"iteration": log.iteration, "value": mdp._signed(log.value), "step": log.step}
    history = {name: frozen(column[:-1]) for name, column in history.items()}
    values, policy = mdp._signed(driver.at.values), driver.at.policy
    return Run(mdp, values, policy, method, last, parameters, history)


def read_record(record: Any, last: int) -> Integers:
    """The iterations to record, from a list or a count."""
    if record is None and last <= _MOST_RECORDS:
        return np.arange(last + 1)
    if np.iterable(record):
        chosen = np.unique([whole(k, "a recorded iteration") for k in record]).astype(np.int64)
        if len(chosen) == 0 or chosen[-1] > last:
            raise ModelError(f"record must list iterations from 0 to {last}")
        return chosen
    total = min(whole(_MOST_RECORDS // 10 if record is None else record, "record", 2), last + 1)
    # Log-spaced, but where that would repeat an iteration, the next one is taken.
    spaced = np.rint(np.geomspace(1, max(last, 1), max(total - 1, 1))[:-1]).astype(np.int64)
    order = np.arange(1, len(spaced) + 1)
    return np.unique(np.concatenate([[0, last], np.maximum(spaced, order)]))
