"""Policy iteration in rational arithmetic, for small models that floats cannot settle."""

import math
from typing import Any

import numpy as np

from mdpgrad.arrays import NONE, Floats, Indices
from mdpgrad.errors import PrecisionError
from mdpgrad.model.dynamics import Dynamics
from mdpgrad.planning.policy_iteration import plan_for
from mdpgrad.planning.problem import Bounds, Problem, Tolerance

MOST_STATES, _MOST_MOVES = 500, 50_000


def is_small(model: Dynamics) -> bool:
    """Whether exact arithmetic takes no more than seconds."""
    return model.n_states <= MOST_STATES and len(model.successor) <= _MOST_MOVES


class ExactModel:
    """A model's floats, read as the rationals that they are."""

    def __init__(self, model: Dynamics) -> None:
        self.model, discount = model, _rational(model.discount)
        self.rows, self.outflow = [], []
        for pair, stop in enumerate(model.stop):
            moves = range(model.moves[pair], model.moves[pair + 1])
            row = [
                (int(model.successor[m]), discount * _rational(model.probability[m])) for m in moves
            ]
            self.rows.append(row)
            self.outflow.append(1 - discount + discount * _rational(stop) + sum(p for _, p in row))

    def rewards(self, change: Floats) -> list[Any]:
        """The rewards plus `change`."""
        return [_rational(r) + _rational(c) for r, c in zip(self.model.reward, change, strict=True)]

    def evaluate(self, choice: Indices, rewards: list[Any]) -> list[Any]:
        """The values of a policy, or `Trapped`."""
        from flint import fmpq_mat

        plan_for(self.model, choice)
        system, source = fmpq_mat(len(choice), len(choice)), fmpq_mat(len(choice), 1)
        for state, pair in enumerate(choice.tolist()):
            system[state, state] = 1
            if pair != NONE:
                system[state, state], source[state, 0] = self.outflow[pair], rewards[pair]
                for successor, probability in self.rows[pair]:
                    system[state, successor] -= probability
        return list(system.solve(source).entries())

    def optimize(self, choice: Indices, rewards: list[Any]) -> list[Any]:
        """Improve `choice` in place, and return the optimum; or raise `Trapped`."""
        while True:
            values, before = self.evaluate(choice, rewards), choice.copy()
            for state, best in enumerate(values):
                for pair in range(self.model.first[state], self.model.first[state + 1]):
                    ahead = sum(p * values[successor] for successor, p in self.rows[pair])
                    if (q := (rewards[pair] + ahead) / self.outflow[pair]) > best:
                        best, choice[state] = q, pair
            if (choice == before).all():
                return values


def exact_bounds(problem: Problem, choice: Indices, tolerance: Tolerance) -> Bounds:
    """Bounds whose only width comes from the rounding of the model's own numbers."""
    exact, margin = ExactModel(problem.model), problem.margin(2 * problem.slack)
    choice, worse = choice.copy(), exact.rewards(-margin)
    lower = _floats(exact.optimize(choice, worse))
    values = _floats(exact.evaluate(choice, exact.rewards(0 * margin)))
    upper = _floats(exact.optimize(choice.copy(), exact.rewards(margin)))
    # Decimals such as 0.7 are rounded too. Where the tolerance has room, cover that as well.
    room = np.minimum(tolerance.width(values) / 4, problem.slack * len(values) * abs(values))
    return Bounds(values, _outward(lower, -room), _outward(upper, room), choice)


def _rational(number: float) -> Any:
    from flint import fmpq

    return fmpq(*float(number).as_integer_ratio())


def _floats(rationals: list[Any]) -> Floats:
    """The nearest floats, but never 0 for a number that is not."""
    nearest = [int(x.p) / int(x.q) if abs(x) < 10**308 else math.inf for x in rationals]
    if math.inf in nearest:
        raise PrecisionError("the values overflow a float")
    return np.array(
        [y or math.ulp(0) * ((x > 0) - (x < 0)) for x, y in zip(rationals, nearest, strict=True)]
    )


def _outward(ends: Floats, room: Floats) -> Floats:
    return np.where(ends == 0, room, np.nextafter(ends + room, np.copysign(np.inf, room)))
