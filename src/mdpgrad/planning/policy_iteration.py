"""Policy iteration, with sweeps between its exact evaluations."""

from functools import cached_property

import numpy as np

from mdpgrad.arrays import NONE, Floats, Indices, Mask
from mdpgrad.compiled import threads
from mdpgrad.evaluation.evaluator import Evaluator, evaluators, load, solve_values
from mdpgrad.evaluation.plan import Plan
from mdpgrad.model.dynamics import Dynamics
from mdpgrad.planning.problem import chosen
from mdpgrad.planning.sweeps import SWITCH, Change, Policy, follow, improve
from mdpgrad.structure.attractors import Inflow, attract
from mdpgrad.structure.graph import reachable, reverse, state_graph
from mdpgrad.structure.restriction import restrict

#: With more moves per state than this, a sweep over all pairs costs as much as an evaluation.
HEAVY = 100
_MOST_EVALUATIONS = 1000


class Trapped(Exception):
    """A policy never leaves `states`."""

    def __init__(self, choice: Indices, states: Mask) -> None:
        self.choice, self.states = choice, states


def plan_for(model: Dynamics, choice: Indices) -> Plan:
    """The plan for one policy, or `Trapped` unless it ends from everywhere."""
    plan = Plan.of(restrict(model, chosen(model, choice)))
    if (closed := plan.pinned & (choice != NONE)).any():
        raise Trapped(choice.copy(), closed)
    return plan


def made_to_end(model: Dynamics, choice: Indices) -> Indices:
    """The same policy, except that it heads for an end wherever it could not have reached one."""
    if model.discount < 1:
        return choice
    part, idle = restrict(model, chosen(model, choice)), model.terminal
    ends = idle.copy()
    ends[choice != NONE] = part.stop > 0
    fine = reachable(reverse(state_graph(part)), ends)
    if fine.all():
        return choice
    everything = np.ones(len(model.reward), dtype=bool)
    return np.where(fine, choice, attract(model, Inflow.of(model), everything, fine, stops=True))


class PolicyIteration:
    """A policy of `model` and its values. States without pairs are worth 0."""

    def __init__(self, model: Dynamics) -> None:
        self.model, self.policy = model, Policy.on(model)
        self.values = np.zeros(model.n_states)
        self.heavy = len(model.successor) > HEAVY * model.n_states
        #: What an iterated evaluation left of its equations.
        self.residual = 0.0
        #: Whether to eliminate even where iteration is cheaper.
        self.direct = False
        self._last: tuple[Mask, Plan] | None = None

    def adopt(self, choice: Indices, reward: Floats | None = None) -> None:
        """Go on from this policy, and with these rewards."""
        if reward is not None:
            self.model = self.model._replace(reward=reward)
        self.policy.adopt(self.model, choice)

    def improve(self, switch: float = SWITCH) -> Change:
        """One sweep over all pairs."""
        job = self.model, self.policy, (switch, 4 * self.residual), self.values
        if not self.heavy:
            return Change(*improve(*job, self.values, 0, len(self.values)))
        self.values = np.empty_like(self.values)
        work = len(self.model.successor)
        return Change.over(threads.in_shares(work, len(self.values), improve, *job, self.values))

    def advance(self, switch: float = SWITCH) -> Change:
        """Improve an evaluated policy. Further sweeps carry the gains far, at little cost."""
        first = change = self.improve(switch)
        for _ in range(0 if self.heavy else 5):
            if change.switched:
                follow(self.policy, self.values, 3, False)
                change = self.improve(switch)
        return first

    def evaluate(self) -> None:
        """Make `values` the policy's own, or raise `Trapped`."""
        mask, error = chosen(self.model, self.policy.choice), np.zeros(2)
        start, self.values = self.values, np.empty(self.model.n_states)
        if self._shared:
            load(mask.astype(float), self._shared)
        if not (self._shared and solve_values(self.model, self._shared, self.values, error)):
            self._evaluate_alone(mask, start, error)
        self.residual = float(error[1])

    def _evaluate_alone(self, mask: Mask, start: Floats, error: Floats) -> None:
        """With a plan for this policy only, which is kept while just the rewards change."""
        if self._last is None or not np.array_equal(mask, self._last[0]):
            self._last = mask, plan_for(self.model, self.policy.choice)
        plan = self._last[1]
        part = plan.model._replace(reward=self.model.reward[mask])
        for evaluator in evaluators(part, plan):
            if evaluator.iterates:
                if self.direct:
                    continue
                evaluator.values[evaluator.chain.pattern.row] = start
            load(np.ones(len(part.reward)), evaluator)
            if solve_values(part, evaluator, self.values, error):
                return

    def converge(self) -> None:
        """Evaluate and improve until no action changes. The values are then the policy's own."""
        for _ in range(_MOST_EVALUATIONS):
            self.evaluate()
            values = self.values.copy()
            if not self.advance().switched:
                self.values = values
                return
        self.evaluate()

    @cached_property
    def _shared(self) -> Evaluator | None:
        """One plan for all policies, where each would fill in nearly as much as all together."""
        model = self.model
        nearly_sure = len(model.successor) < 1.5 * len(model.reward)
        if self.heavy or (nearly_sure and len(model.reward) > 64):
            return None
        layout = Plan(model, model.terminal).cheapest
        return None if layout.fill is None else Evaluator.on(model, layout)
