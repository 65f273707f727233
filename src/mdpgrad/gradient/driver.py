"""Drives the loop from Python in short chunks, so that Ctrl-C and progress bars get a turn."""

import time
from numbers import Real
from typing import Any

import numpy as np

from mdpgrad import progress
from mdpgrad.arrays import Floats, Integers
from mdpgrad.compiled import variant
from mdpgrad.compiled.cache import is_ours
from mdpgrad.errors import ModelError, PrecisionError
from mdpgrad.evaluation.evaluate import plan_of, positive_infinities
from mdpgrad.evaluation.evaluator import Measures, evaluators, is_large, measure_on_threads
from mdpgrad.gradient.fits import Regression
from mdpgrad.gradient.loop import (
    ANSWERED,
    ARRIVED,
    ASK,
    BAD_STEP,
    INSIDE,
    UNMEASURED,
    Log,
    Rules,
    advance,
)
from mdpgrad.gradient.methods import Method
from mdpgrad.gradient.pieces import Iterate, Step
from mdpgrad.gradient.spaces import LogLinear, Simplex, Softmax
from mdpgrad.gradient.steps import Constant, Normalized, Schedule
from mdpgrad.gradient.updates import Advantages, Shortfalls
from mdpgrad.model.mdp import MDP

_CHUNK_SECONDS = 0.02
#: The first chunk touches about this many transitions and parameters.
_FIRST_CHUNK = 100_000


class Driver:
    """One run under way."""

    def __init__(self, mdp: MDP, method: Method, start: Any, records: Integers, last: int) -> None:
        _refuse_infinite(mdp)
        update, space, default_step = method.recipe(mdp, start)
        step = default_step if method.step is None else read_step(method.step)
        self.rules = Rules(space, _piece(method.estimator, "estimator", "estimate"), update, step)
        self.model = model = mdp._dynamics
        self.measures = Measures.on(model, mdp.initial)
        shared = self.measures._asdict()
        del shared["error"]
        proposal, direction = np.zeros((2, len(model.reward)))
        self.at = Iterate(
            model.first, model.discount, **shared, proposal=proposal, direction=direction
        )
        value, step_sizes = np.zeros((2, len(records) + 1))
        self.log = Log(np.append(records, -1), value, step_sizes, np.zeros(2, np.int64), last)
        self._evaluators = evaluators(model, plan_of(mdp))
        self._evaluator = next(self._evaluators)
        self._loop = variant(advance, *self.rules)
        self._large = is_large(model)
        self._visitation = _needs_visitation(self.rules)
        self._chunk = 1 + _FIRST_CHUNK // (len(model.successor) + len(self.parameters) ** 2)

    @property
    def parameters(self) -> Floats:
        """Theta, or else the logits or probabilities by pair."""
        space = self.rules.space
        if isinstance(space, LogLinear):
            return space.theta
        assert isinstance(space, Softmax | Simplex)
        return space[0]

    def run(self, last: int, total: int | None) -> bool:
        """Go on until iterate `last` has been measured, and say whether the target came first."""
        while (k := int(self.log.position[0])) <= last:
            progress.report(k, total)
            stop = min(k + self._chunk, last + 1)
            began = time.perf_counter()
            status = self._step_on_threads(k) if self._large else self._advance(INSIDE, stop)
            speed_up = _CHUNK_SECONDS / (time.perf_counter() - began + 1e-9)
            self._chunk = max(1, int(min(self._chunk, last + 1) * min(speed_up, 16)))
            self._check(status)
            if status == ARRIVED:
                return True
        return False

    def _advance(self, mode: int, stop: int) -> int:
        state = self.model, self._evaluator, self.measures, self.rules, self.at, self.log
        return self._loop(*state, self._visitation, mode, stop)

    def _step_on_threads(self, k: int) -> int:
        self._advance(ASK, k + 1)
        trusted = measure_on_threads(self.model, self._evaluator, self.measures, self._visitation)
        return self._advance(ANSWERED, k + 1) if trusted else UNMEASURED

    def _check(self, status: int) -> None:
        k, row = self.log.position
        if not np.isfinite(self.parameters).all():
            raise PrecisionError(
                f"the parameters are no longer finite by iteration {k}; take smaller steps"
            )
        if status == BAD_STEP:
            raise ModelError(
                f"the step rule {self.rules.step!r} gave {self.log.step[row]} at iteration {k}, "
                "but a step must be finite and not negative"
            )
        if status == UNMEASURED:
            try:
                self._evaluator, self._chunk = next(self._evaluators), 1
            except PrecisionError as error:
                raise PrecisionError(f"at iteration {k}, {error}") from None


def read_step(step: Any) -> Step:
    """A number or a rule, as a rule."""
    rule: Step = Constant(float(step)) if isinstance(step, Real) else _piece(step, "step", "size")
    return rule


def _piece(piece: Any, role: str, method: str) -> Any:
    if isinstance(piece, type) or not (hasattr(piece, "_fields") and hasattr(piece, method)):
        raise ModelError(f"the {role} must be a NamedTuple with a method {method}, not {piece!r}")
    # An int where a float is declared would compile a second loop.
    for name, kind in type(piece).__annotations__.items():
        if kind is float and isinstance(getattr(piece, name), Real):
            piece = piece._replace(**{name: float(getattr(piece, name))})
    return piece


def _needs_visitation(rules: Rules) -> bool:
    """The natural steps that fit no regression can do without the second solve."""
    return not (
        isinstance(rules.update, Shortfalls | Advantages)
        and not isinstance(getattr(rules.space, "rule", None), Regression)
        and isinstance(rules.step, Schedule | Normalized)
        and is_ours(type(rules.estimator))
    )


def _refuse_infinite(mdp: MDP) -> None:
    if (found := positive_infinities(mdp)) is None:
        return
    states = mdp._pairs.states
    raise ModelError(
        f"policy gradient needs finite values, but every positive policy has an infinite or "
        f"undefined total reward at {states.names(found.values != 0)}, because the episode never "
        f"ends at {states.names(found.of_class != 0)}. Use solve, a discount below 1, or terminal="
    )
