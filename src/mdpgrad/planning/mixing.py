"""The fast way for discounted models that forget their start within a few steps.

There, sweeps soon change every value by nearly the same amount, and the rest of that geometric
series can be added in one go. Progress is measured by the spread of the changes.
"""

import numpy as np

from mdpgrad.arrays import Floats, Indices
from mdpgrad.compiled import index, kernel, short, span, threads
from mdpgrad.model.dynamics import Dynamics
from mdpgrad.planning.certificate import around
from mdpgrad.planning.problem import Bounds, Problem, Tolerance
from mdpgrad.planning.sweeps import SWITCH, Change, Policy, Screen, adopt, follow, improve

#: Give up where a sweep keeps more than this of the spread, or two rounds more than that.
_SLOW_SWEEP, _SLOW_ROUNDS = 0.9, 0.4
_STRETCH = 4


def by_mixing(problem: Problem, tolerance: Tolerance) -> Bounds | None:
    """Bounds, unless the model turns out to mix slowly."""
    model, size = problem.model, problem.model.n_states
    greedy = np.empty(size, np.uint32)
    if model.discount == 1 or not _best_rewards(model, greedy):
        return None
    policy = Policy.on(model)
    adopt(model, policy, greedy)
    horizon, screen = 1 / (1 - model.discount), Screen(model.reward.copy(), 0.0)
    seen, values, spare = np.zeros(size), policy.reward.copy(), np.empty(size)
    spreads = [np.inf, float(np.ptp(values))]
    aim = spreads[-1] / 10
    while _settle(policy, values, spare, aim):
        rise = model.discount * float(np.subtract(values, seen, out=spare).max())
        screen, seen, values = Screen(screen.ceiling, screen.rise + rise), values, seen
        job = model, policy, screen, (SWITCH, 0.0), seen, values
        change = Change.over(threads.in_shares(len(model.successor) // 2, size, improve, *job))
        spread, shift = change.high - change.low, (change.low + change.high) / 2 * (horizon - 1)
        least = max(values.min() + shift, -values.max() - shift, 0)
        width = 0 if tolerance.polish else tolerance.atol + tolerance.rtol * least
        enough = max(0.9 * width / horizon, 4 * SWITCH * abs(values[0]))
        if spread <= enough:
            return around(problem, values + shift, policy.choice)
        if not spread < _SLOW_ROUNDS * spreads[-2]:
            break
        spreads.append(spread)
        # The policy's values are needed only as well as the next improvement will disturb them.
        aim = max(enough, spread * min(0.1, change.switched / size / 2))
    return None


def _settle(policy: Policy, values: Floats, spare: Floats, aim: float) -> bool:
    """Sweep under the policy until the spread is `aim`. False if it falls too slowly."""
    before, work = np.inf, len(policy.weight) // 3
    while True:
        for _ in range(_STRETCH // 2):
            threads.in_shares(work, len(values), follow, policy, values, spare)
            change = Change.over(
                threads.in_shares(work, len(values), follow, policy, spare, values)
            )
            if (spread := change.high - change.low) <= aim:
                return True
        if not spread < _SLOW_SWEEP**_STRETCH * before:
            return False
        before = spread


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
