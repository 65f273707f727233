"""Where a policy can be made to go, and where it can be kept."""

from typing import NamedTuple, Self

import numpy as np

from mdpgrad.arrays import NONE, Indices, Mask, Numbers, owners
from mdpgrad.compiled import helper, kernel, short, span
from mdpgrad.model.dynamics import Dynamics
from mdpgrad.structure.graph import Graph, blank, reverse

_UNSEEN, _QUEUED, _SETTLED = range(3)


class Inflow(NamedTuple):
    """For each state the `pairs` that can lead to it, and the `owner` state of every pair."""

    pairs: Graph
    owner: Indices

    @classmethod
    def of(cls, model: Dynamics) -> Self:
        """Turn the model's moves round."""
        return cls(
            reverse(Graph(model.moves, model.successor), model.n_states), owners(model.first)
        )


def states_with(model: Dynamics, pairs: Mask) -> Mask:
    """The states that own one of these pairs."""
    found = np.empty(model.n_states, dtype=bool)
    _any(model.first, pairs, found)
    return found


@kernel
def _any(first: Indices, pairs: Mask, found: Mask) -> None:
    for state in short(0, len(found)):
        found[state] = False
        for pair in span(first, state):
            found[state] |= pairs[pair]


def attract(
    model: Dynamics, inflow: Inflow, allowed: Mask, target: Mask, stops: bool = False
) -> Indices:
    """For each state that `allowed` pairs can bring to `target`, the pair likeliest to get closer.

    With `stops`, ending the episode counts as arriving. Other states, and the target's, get `NONE`.
    """
    status = np.where(target, np.uint8(_SETTLED), np.uint8(_UNSEEN))
    if stops:
        status[states_with(model, allowed & (model.stop > 0)) & ~target] = _QUEUED
    start = np.concatenate([np.flatnonzero(status == mark) for mark in (_SETTLED, _QUEUED)])
    queue, choice = blank(len(status)), blank(len(status))
    queue[: len(start)] = start
    _attract(model, inflow, allowed, stops, status, queue, len(start), choice)
    return choice


@kernel
def _attract(
    model: Dynamics,
    inflow: Inflow,
    allowed: Mask,
    stops: bool,
    status: Numbers,
    queue: Indices,
    tail: int,
    choice: Indices,
) -> None:
    head = 0
    while head < tail:
        state, best = queue[head], 0.0
        head += 1
        if status[state] == _QUEUED:
            for pair in span(model.first, state):
                closer = model.stop[pair] * stops
                for move in span(model.moves, pair):
                    closer += model.probability[move] * (status[model.successor[move]] == _SETTLED)
                if allowed[pair] and closer > best:
                    choice[state], best = pair, closer
            status[state] = _SETTLED
        for edge in span(inflow.pairs.bounds, state):
            pair = inflow.pairs.target[edge]
            if allowed[pair] and status[inflow.owner[pair]] == _UNSEEN:
                status[inflow.owner[pair]], queue[tail] = _QUEUED, inflow.owner[pair]
                tail += 1


def avoid(
    model: Dynamics, inflow: Inflow, allowed: Mask, lost: Mask, safe: Mask, waiting: bool
) -> None:
    """Drop from `allowed` what can enter a `lost` state, and add to `lost` who has no pair left.

    `safe` states are never lost. A pair that only stays put counts as left if `waiting` is true,
    and is never dropped.
    """
    left = np.zeros(len(lost), np.uint32)
    _avoid(model, inflow, allowed, lost, safe, waiting, left, np.empty_like(left))


@kernel
def _avoid(
    model: Dynamics,
    inflow: Inflow,
    allowed: Mask,
    lost: Mask,
    safe: Mask,
    waiting: bool,
    left: Indices,
    stack: Indices,
) -> None:
    size = 0
    for state in short(0, len(lost)):
        for pair in span(model.first, state):
            left[state] += allowed[pair] and (waiting or not _stays(model, pair, state))
        lost[state] |= left[state] == 0 and not safe[state]
        if lost[state]:
            stack[size] = state
            size += 1
    while size:
        size -= 1
        state = stack[size]
        for edge in span(inflow.pairs.bounds, state):
            pair = inflow.pairs.target[edge]
            owner = inflow.owner[pair]
            if allowed[pair] and owner != state:
                allowed[pair] = False
                left[owner] -= 1
                if left[owner] == 0 and not (lost[owner] or safe[owner]):
                    lost[owner], stack[size] = True, owner
                    size += 1


@helper
def _stays(model: Dynamics, pair: int, state: int) -> bool:
    return bool(model.stop[pair] == 0) and leads_only_to(model, pair, state)


@helper
def leads_only_to(model: Dynamics, pair: int, state: int) -> bool:
    """Whether the pair has no move to any other state."""
    only = True
    for move in span(model.moves, pair):
        only &= model.successor[move] == state
    return only


def almost_surely(model: Dynamics, inflow: Inflow, target: Mask) -> tuple[Mask, Mask]:
    """The states that can reach `target` or stop with probability 1, and the pairs that keep so."""
    allowed, lost = np.ones(len(model.reward), dtype=bool), np.zeros_like(target)
    while True:
        stranded = ~target & (attract(model, inflow, allowed, target, stops=True) == NONE)
        if not (stranded & ~lost).any():
            return ~lost, allowed
        lost |= stranded
        avoid(model, inflow, allowed, lost, target, waiting=False)
        allowed &= ~lost[inflow.owner]
