"""`optimize`: run one method on one model."""

from functools import partial
from typing import Any

import numpy as np

from mdpgrad.arrays import Integers
from mdpgrad.errors import ModelError, PrecisionError
from mdpgrad.evaluation.evaluate import checked
from mdpgrad.gradient.driver import Driver
from mdpgrad.gradient.limits import Limits
from mdpgrad.gradient.methods import Method, NaturalPG
from mdpgrad.gradient.run import History, Run
from mdpgrad.gradient.spaces import LogLinear, Softmax
from mdpgrad.model.checks import number, whole
from mdpgrad.model.mdp import MDP

_MOST_RECORDS = 10_000
#: A run to a tolerance is checked for progress at each of these iterations, and ends at the last.
_CHECKPOINTS = 2 ** np.arange(10, 25)
_LEAST_PROGRESS = 1e-4


def optimize(
    mdp: MDP,
    method: Method | None = None,
    iterations: int | None = None,
    *,
    tol: float = 1e-6,
    start: Any = None,
    record: Any = None,
) -> Run:
    """Improve a policy by a policy gradient method.

    Args:
        mdp: The model.
        method: By default tabular natural PG, with steps that need no tuning.
        iterations: Make exactly this many updates, with no claim about convergence. Without it,
            run until the value is certainly within a relative `tol` of the method's limit.
        tol: See `iterations`.
        start: A positive policy or, with features, theta. By default the uniform policy.
        record: The iterations to record, or a number of log-spaced ones. By default every one of
            up to 10,000 iterations, and else 1,000 of them.

    Raises:
        PrecisionError: If the run overflows, or stalls short of `tol`.
    """
    method, tol = checked_method(method), number(tol, "tol", 0)
    limits = Limits(checked(mdp), getattr(method, "floor", 0), min(1e-6, max(tol / 10, 1e-9)))
    if iterations is not None:
        last = whole(iterations, "iterations")
        driver = Driver(mdp, method, start, read_record(record, last), last)
        driver.run(last, last)
        return _result(driver, method, limits)
    last = int(_CHECKPOINTS[-1])
    records = np.union1d(np.arange(_MOST_RECORDS), read_record(None, last))
    driver = Driver(mdp, method, start, records, last)
    _run_to(driver, method, limits, tol)
    if record is None:
        return _result(driver, method, limits)
    # Which iterations `record` means depends on how many there were.
    last = int(driver.log.position[0]) - 1
    record = [k for k in record if k < last] + [last] if np.iterable(record) else record
    return optimize(mdp, method, last, start=start, record=record)


def checked_method(method: Any) -> Method:
    """`method`, or the default one."""
    if method is None or isinstance(method, Method):
        return method or NaturalPG()
    raise ModelError(f"method must be one such as NaturalPG(step=0.1), not {method!r}")


def _run_to(driver: Driver, method: Method, limits: Limits, tol: float) -> None:
    target, missing = limits.target(tol), np.inf
    if not np.isfinite(target):
        raise ModelError("the optimum is infinite, so no run comes close; give iterations")
    driver.log = driver.log._replace(target=target)
    for checkpoint in _CHECKPOINTS:
        if driver.run(int(checkpoint), None):
            return
        before, missing = missing, target - float(driver.at.initial @ driver.at.values)
        if not missing < (1 - _LEAST_PROGRESS) * before:
            break
    raise PrecisionError(
        f"after {checkpoint:,} iterations, {method!r} is still {missing:.3g} short of tol={tol:g} "
        f"around the limit {limits.limit.value:.10g}; change the step or the features, or give "
        "iterations"
    )


def _result(driver: Driver, method: Method, limits: Limits) -> Run:
    mdp, log, space, parameters = limits.mdp, driver.log, driver.rules.space, driver.parameters
    if not isinstance(space, LogLinear):
        parameters = mdp._pairs.table(parameters, -np.inf if isinstance(space, Softmax) else 0)
    columns = {"iteration": log.iteration, "value": mdp._signed(log.value), "step": log.step}
    columns = {name: column[: log.position[1]].copy() for name, column in columns.items()}
    history = History(columns, partial(limits.gaps, columns["value"]))
    values, last = mdp._signed(driver.at.values), int(log.position[0]) - 1
    return Run(mdp, values, driver.at.policy, method, last, parameters, history, limits)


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
