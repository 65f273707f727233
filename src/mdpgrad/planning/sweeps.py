"""Modified policy iteration: sweeps over all pairs, and cheaper ones over the policy's own.

With `source` and `target` the same array, a sweep is Gauss-Seidel; with two, threads can share it.
"""

from typing import NamedTuple, Self

import numpy as np

from mdpgrad.arrays import NONE, Floats, Indices
from mdpgrad.compiled import helper, index, kernel, short, span
from mdpgrad.model.dynamics import Dynamics
from mdpgrad.structure.graph import blank

#: An action gives way only to one that is better by this share of the value, which rounding is not.
SWITCH = 1e-14


class Policy(NamedTuple):
    """Each state's `choice`, and a packed copy of its row, divided by its outflow."""

    choice: Indices
    start: Indices
    end: Indices
    successor: Indices
    weight: Floats
    reward: Floats

    @classmethod
    def on(cls, model: Dynamics) -> Self:
        """Room for any policy, with no choice made yet."""
        size = model.n_states
        start = np.empty(size, np.uint32)
        room = _reserve(model, start)
        rows = np.empty(room, np.uint32), np.empty(room)
        return cls(blank(size), start, start.copy(), *rows, np.zeros(size))


class Screen(NamedTuple):
    """Spares work on hopeless pairs: no Q-value exceeds its `ceiling` plus `rise`."""

    ceiling: Floats
    rise: float


NO_SCREEN = Screen(np.zeros(0), 0.0)


class Change(NamedTuple):
    """The least and the largest change of a value in a sweep, and how many actions changed."""

    low: float
    high: float
    switched: int

    @classmethod
    def over(cls, shares: list[tuple[float, float, int]]) -> Self:
        """From the results of a sweep's shares."""
        low, high, switched = zip(*shares, strict=True)
        return cls(min(low), max(high), sum(switched))


@kernel
def _reserve(model: Dynamics, start: Indices) -> int:
    total = 0
    for state in short(0, len(start)):
        longest = index(0)
        for pair in span(model.first, state):
            longest = max(longest, model.moves[pair + 1] - model.moves[pair])
        start[state] = total
        total += longest
    return total


@helper
def _q(model: Dynamics, pair: int, values: Floats) -> tuple[float, float]:
    """The value of repeating a pair until the state is left, and the chance of leaving."""
    ahead, flow = 0.0, model.stop[pair]
    for move in span(model.moves, pair):
        ahead += model.probability[move] * values[model.successor[move]]
        flow += model.probability[move]
    outflow = (1 - model.discount) + model.discount * flow
    return (model.reward[pair] + model.discount * ahead) / outflow, outflow


@helper
def _pack(model: Dynamics, policy: Policy, state: int, pair: int, outflow: float) -> None:
    slot = index(policy.start[state])
    for move in span(model.moves, pair):
        policy.successor[slot] = model.successor[move]
        policy.weight[slot] = model.probability[move] * (model.discount / outflow)
        slot = index(slot + 1)
    policy.choice[state], policy.end[state] = pair, slot
    policy.reward[state] = model.reward[pair] / outflow


@kernel
def adopt(model: Dynamics, policy: Policy, choice: Indices) -> None:
    """Make `choice` the policy, or take in new rewards."""
    for state in short(0, len(choice)):
        if choice[state] != NONE:
            _pack(model, policy, state, choice[state], _q(model, choice[state], policy.reward)[1])


@kernel
def improve(
    model: Dynamics,
    policy: Policy,
    screen: Screen,
    switch: tuple[float, float],
    source: Floats,
    target: Floats,
    first: int,
    stop: int,
) -> tuple[float, float, int]:
    """Back up a range of states. `switch` is the least gain that counts: relative, and absolute."""
    low, high, switched, screened = np.inf, -np.inf, 0, len(screen.ceiling) > 0
    for state in short(first, stop):
        held, best, outflow = index(policy.choice[state]), -np.inf, 1.0
        pick, value = held, 0.0
        if held != NONE:
            value = _follow(policy, state, source)
            best = value + switch[0] * (abs(value) + abs(policy.reward[state])) + switch[1]
            if screened:
                screen.ceiling[held] = value - screen.rise
        for pair in span(model.first, state):
            if pair == held or (screened and screen.ceiling[pair] + screen.rise <= best):
                continue
            q, flow = _q(model, pair, source)
            if screened:
                screen.ceiling[pair] = q - screen.rise
            if q > best:
                best, value, pick, outflow = q, q, pair, flow
        if pick != held:
            _pack(model, policy, state, pick, outflow)
            switched += 1
        low, high = min(low, value - source[state]), max(high, value - source[state])
        target[state] = value
    return low, high, switched


@helper
def _follow(policy: Policy, state: int, values: Floats) -> float:
    total = policy.reward[state]
    for slot in short(policy.start[state], policy.end[state]):
        total += policy.weight[slot] * values[policy.successor[slot]]
    return float(total)


@kernel
def follow(
    policy: Policy, source: Floats, target: Floats, first: int, stop: int
) -> tuple[float, float, int]:
    """Back up a range of states under the policy as it is."""
    low, high = np.inf, -np.inf
    for state in short(first, stop):
        value = _follow(policy, state, source)
        low, high = min(low, value - source[state]), max(high, value - source[state])
        target[state] = value
    return low, high, 0


@kernel
def guess(model: Dynamics, values: Floats) -> None:
    """Values to start from, which err on the low side so that sweeps follow the states' order."""
    for state in short(0, len(values)):
        best = -np.inf
        for pair in span(model.first, state):
            ahead, flow = 0.0, model.stop[pair]
            for move in span(model.moves, pair):
                share = model.probability[move] * (model.successor[move] < state)
                ahead, flow = ahead + share * values[model.successor[move]], flow + share
            outflow = (1 - model.discount) + model.discount * flow
            if outflow > 0:
                best = max(best, (model.reward[pair] + model.discount * ahead) / outflow)
        values[state] = best if abs(best) < 1e300 else 0.0
    for state in short(0, len(values)):
        values[state] -= abs(values[state])
