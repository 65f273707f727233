"""Reads a policy, in any of its forms, as one probability per pair."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdpgrad.arrays import Floats, offsets
from mdpgrad.errors import ModelError
from mdpgrad.model.checks import as_floats
from mdpgrad.model.distributions import distributions
from mdpgrad.model.pairs import Pairs


def read_policy(pairs: Pairs, policy: Any) -> Floats:
    """From an `(S, A)` table, `(S,)` action indices, a dict by label, a result, or "uniform".

    Terminal states are ignored, and a state with a single action may be left out.
    """
    policy = getattr(policy, "policy", policy)
    if isinstance(policy, str) and policy == "uniform":
        return pairs.uniform
    table = _from_dict(pairs, policy) if isinstance(policy, Mapping) else _from_array(pairs, policy)
    if pairs.is_full:
        weights = table.flatten()
    else:
        weights = table.reshape(-1)[pairs.cells]
        stray = (table != 0) & ~pairs.terminal[:, None]
        stray[pairs.state, pairs.action] = False
        if stray.any():
            state, action = np.argwhere(stray)[0]
            raise ModelError(
                f"the policy uses {pairs.actions.name(action)} in {pairs.states.name(state)}, "
                "where it is not available"
            ).at(state, action)
    counts = np.diff(pairs.first)
    only = pairs.first[:-1][counts == 1]
    weights[only[weights[only] == 0]] = 1
    acting = np.flatnonzero(counts)

    def miss(row: int, total: float) -> ModelError:
        state = pairs.states.name(acting[row])
        if total == 0:
            return ModelError(
                f"the policy has no action for {state}: its probabilities sum to 0, not 1"
            )
        cause = f"the policy's probabilities in {state} sum to {total:.10g}, not 1"
        return ModelError(cause).at(acting[row])

    return distributions(
        weights,
        offsets(counts[acting]),
        lambda pair: f"the policy's probability of {pairs.name(pair)}",
        miss,
    )


def _from_array(pairs: Pairs, policy: Any) -> Floats:
    if isinstance(policy, str) or (
        isinstance(policy, list | tuple) and any(isinstance(entry, str) for entry in policy)
    ):
        raise ModelError("give a policy by label as a dict, such as dict(zip(mdp.states, actions))")
    given = as_floats(policy, "the policy")
    n_states, n_actions = pairs.shape
    if given.shape == pairs.shape:
        return given
    if given.shape != (n_states,):
        raise ModelError(
            f"the policy has shape {given.shape}, but must be an (S, A) = {pairs.shape} table, "
            f"({n_states},) action indices, or a dict by label"
        )
    acting = np.flatnonzero(~pairs.terminal & (given != -1))
    if (wrong := ~np.isin(given[acting], np.arange(n_actions))).any():
        state = acting[np.argmax(wrong)]
        raise ModelError(
            f"the policy picks action {given[state]:g} in {pairs.states.name(state)}, "
            f"but action indices run from 0 to {n_actions - 1}"
        )
    table = np.zeros(pairs.shape)
    table[acting, given[acting].astype(np.int64)] = 1
    return table


def _from_dict(pairs: Pairs, policy: Mapping[Any, Any]) -> Floats:
    table = np.zeros(pairs.shape)
    for label, choice in policy.items():
        state = pairs.states.index(label, "the policy")
        if pairs.terminal[state]:
            continue
        place = f"the policy in {pairs.states.name(state)}"
        actions = list(choice) if isinstance(choice, Mapping) else [choice]
        shares = as_floats(list(choice.values()), place) if isinstance(choice, Mapping) else 1
        table[state, [pairs.actions.index(action, place) for action in actions]] = shares
    return table
