"""Plays episodes. A key fixes one, so it can be played again instead of being stored."""

import math
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from mdpgrad.arrays import NONE, Floats, Indices, Mask, frozen, indices, owners
from mdpgrad.compiled import generic, helper, index, kernel, short, span
from mdpgrad.compiled.random import draw
from mdpgrad.model.mdp import MDP


class World(NamedTuple):
    """A model's outcomes, in rewards. `successor` is `NONE` where the episode ends.

    `share` and `starts` are cumulative probabilities. An episode that starts where it is already
    `over` has no step. After each step, it goes on with the chance `discount`.
    """

    first: Indices
    bounds: Indices
    share: Floats
    successor: Indices
    reward: Floats
    starts: Floats
    over: Mask
    discount: float
    max_steps: int

    @classmethod
    def of(cls, mdp: MDP, over: Mask, max_steps: int) -> Self:
        """Episodes end on entering a state that is `over`."""
        outcomes, share, starts = (
            mdp._outcomes,
            np.empty(len(mdp._outcomes.successor)),
            np.empty(mdp.n_states),
        )
        accumulate(outcomes.bounds, outcomes.probability, share)
        accumulate(indices(np.array([0, mdp.n_states])), mdp.initial.copy(), starts)
        ends = over[outcomes.successor] | (outcomes.terminated is not None and outcomes.terminated)
        reward = (
            outcomes.reward if outcomes.rewards_vary else outcomes.reward[owners(outcomes.bounds)]
        )
        parts: tuple[Any, ...] = (
            mdp._pairs.first,
            outcomes.bounds,
            share,
            np.where(ends, NONE, outcomes.successor),
            mdp._signed(reward),
            starts,
            over,
        )
        return cls._make([*map(frozen, parts), mdp.discount, max_steps])


class Witness(Protocol):
    """Sees each step of an episode."""

    def see(self, step: int, state: int, pair: int, outcome: int, before: float) -> None:
        """`before` is the reward gathered so far."""


see = generic(Witness.see)


class Nobody(NamedTuple):
    """For an episode of which only the total matters."""

    def see(self, step: int, state: int, pair: int, outcome: int, before: float) -> None:
        pass


@kernel
def accumulate(bounds: Indices, chances: Floats, shares: Floats) -> None:
    """Each row's running sums, scaled so that they end at exactly 1."""
    for row in short(0, len(bounds) - 1):
        total = 0.0
        for entry in span(bounds, row):
            shares[entry] = total = total + chances[entry]
        for entry in span(bounds, row):
            shares[entry] /= total


@helper
def pick(shares: Floats, first: int, stop: int, chance: float) -> int:
    """The first entry above `chance`, by a search with no branch to mispredict."""
    found, left = index(first), index(stop - first)
    while left > 1:
        half = left >> index(1)
        found += half * index(shares[found + half - index(1)] <= chance)
        left -= half
    return int(found)


@helper
def first_state(world: World, key: float) -> int:
    """Draw a start."""
    return pick(world.starts, 0, len(world.starts), draw(key, 0))


@helper
def play(
    world: World, policy: Floats, bonus: Floats, key: float, start: int, witness: Witness
) -> tuple[float, int]:
    """An episode's return and length, which is negative if it was cut at `max_steps`.

    `policy` is cumulative. Each pair also pays its `bonus`, unless that is empty.
    """
    total, state, horizon = 0.0, index(start), math.inf
    if world.over[state]:
        return total, 0
    if world.discount < 1:
        horizon = math.log1p(-draw(key, 1)) / math.log(world.discount) if world.discount else 0.0
    for step in range(world.max_steps):
        pair = index(
            pick(policy, world.first[state], world.first[state + index(1)], draw(key, 2 * step + 2))
        )
        outcome = index(
            pick(
                world.share,
                world.bounds[pair],
                world.bounds[pair + index(1)],
                draw(key, 2 * step + 3),
            )
        )
        see(witness, step, state, pair, outcome, total)
        total += world.reward[outcome] + (bonus[pair] if len(bonus) else 0.0)
        state = index(world.successor[outcome])
        if state == NONE or step + 1 > horizon:
            return total, step + 1
    return total, -world.max_steps
