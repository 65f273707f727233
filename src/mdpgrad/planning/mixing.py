"""The fast way for discounted models that forget their start within a few steps.

There, sweeps soon change every value by nearly the same amount, and the rest of that geometric
series can be added in one go. Progress is measured by the spread of the changes.
"""

import numpy as np

from mdpgrad.arrays import NONE, Floats, Indices
from mdpgrad.compiled import index, kernel, short, span, threads
from mdpgrad.model.dynamics import Dynamics
from mdpgrad.planning.certificate import around
from mdpgrad.planning.problem import Bounds, Problem, Tolerance
from mdpgrad.planning.sweeps import NO_SCREEN, SWITCH, Change, Policy, Screen, follow, improve
from mdpgrad.structure.graph import Graph, blank

_MOST_SWEEPS, _SWEEPS_PER_ROUND = 1500, 30
#: On a model that mixes fast, a state can reach this many others within that many steps.
_BALL, _RADIUS = 2000, 14
#: On shorter rows, a mispredicted branch costs more than the sum that it would spare.
_WORTH_SCREENING = 8


def by_mixing(problem: Problem, tolerance: Tolerance) -> Bounds | None:
    """Bounds, unless the model mixes slowly."""
    model, size = problem.model, problem.model.n_states
    greedy = np.empty(size, np.uint32)
    if model.discount == 1 or not (_expands(model) and _best_rewards(model, greedy)):
        return None
    policy, horizon = Policy.on(model), 1 / (1 - model.discount)
    policy.adopt(model, greedy)
    screened = len(model.successor) >= _WORTH_SCREENING * len(model.reward)
    screen = Screen(model.reward.copy(), 0.0) if screened else NO_SCREEN
    seen, values, spare = np.zeros(size), policy.reward.copy(), np.empty(size)
    aim = float(np.ptp(values)) / 10
    for _ in range(_MOST_SWEEPS // _SWEEPS_PER_ROUND):
        _settle(policy, values, spare, aim)
        if screened:
            rise = model.discount * float(np.subtract(values, seen, out=spare).max())
            screen = Screen(screen.ceiling, screen.rise + rise)
        seen, values = values, seen
        job = model, policy, screen, (SWITCH, 0.0), seen, values
        change = Change.over(threads.in_shares(len(model.successor), size, improve, *job))
        spread, shift = change.high - change.low, (change.low + change.high) / 2 * (horizon - 1)
        least = max(values.min() + shift, -values.max() - shift, 0) if tolerance.rtol else 0
        width = 0 if tolerance.polish else tolerance.atol + tolerance.rtol * least
        enough = max(0.9 * width / horizon, 4 * SWITCH * abs(values[0]))
        if spread <= enough:
            return around(problem, values + shift, policy.choice)
        # The policy's values are needed only as well as the next improvement will disturb them.
        aim = max(enough, spread * min(0.1, change.switched / size / 2))
    return None


def _settle(policy: Policy, values: Floats, spare: Floats, aim: float) -> None:
    """Sweep under the policy until the spread is `aim`, or it is time to improve again."""
    job = len(policy.weight) // 2, len(values), follow, policy
    for _ in range(_SWEEPS_PER_ROUND // 2):
        threads.in_shares(*job, values, spare)
        change = Change.over(threads.in_shares(*job, spare, values))
        if change.high - change.low <= aim:
            return


def _expands(model: Dynamics) -> bool:
    """Whether the states near one state multiply, as they do not on a grid or a band."""
    by_state = Graph(model.moves[model.first], model.successor)
    queue, depth = np.empty(model.n_states, np.uint32), blank(model.n_states)
    queue[0], wanted = model.n_states // 2, min(_BALL, model.n_states // 2)
    return _ball(by_state, queue, depth, wanted) <= _RADIUS


@kernel
def _ball(graph: Graph, queue: Indices, depth: Indices, wanted: int) -> int:
    """How many steps from `queue[0]` it takes to reach `wanted` states; `NONE` for too many."""
    head, tail, depth[queue[0]] = 0, 1, 0
    while head < tail < wanted and depth[queue[head]] <= _RADIUS:
        for edge in span(graph.bounds, queue[head]):
            if depth[graph.target[edge]] == NONE:
                depth[graph.target[edge]], queue[tail] = depth[queue[head]] + 1, graph.target[edge]
                tail += 1
        head += 1
    return int(depth[queue[tail - 1]] if tail >= wanted else NONE)


@kernel
def _best_rewards(model: Dynamics, choice: Indices) -> bool:
    """Choose by reward alone. False if an episode can end, which breaks the series."""
    for state in short(0, len(choice)):
        best, pick, ends = -np.inf, index(0), 0.0
        for pair in span(model.first, state):
            best, pick = max(best, model.reward[pair]), pair if model.reward[pair] > best else pick
            ends += model.stop[pair]
        if best == -np.inf or ends > 0:
            return False
        choice[state] = pick
    return True
