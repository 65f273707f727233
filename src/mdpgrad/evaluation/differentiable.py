"""The value as a function that autodiff frameworks can wrap."""

from typing import Any

import numpy as np

from mdpgrad.arrays import Floats
from mdpgrad.errors import ModelError
from mdpgrad.evaluation.evaluate import evaluate
from mdpgrad.model.mdp import MDP, checked

#: A row may miss 1 by this much, as it does in half precision or in a gradient check.
_SLACK = 1e-2


def check_shape(mdp: MDP, shape: tuple[int, ...]) -> None:
    """Refuse all but a stack of `(S, A)` tables."""
    if tuple(shape[-2:]) != checked(mdp)._pairs.shape:
        raise ModelError(
            f"probabilities has shape {tuple(shape)}, but must end in (S, A) = {mdp._pairs.shape}"
        )


def value_and_gradient(mdp: MDP, probabilities: Any) -> tuple[Floats, Floats]:
    """For each table in a stack. Rows that miss 1 are normalised, and then enter to first order."""
    tables = np.asarray(probabilities, dtype=float)
    values, gradients = np.empty(tables.shape[:-2]), np.empty(tables.shape)
    for at in np.ndindex(values.shape):
        sums = np.where(mdp.terminal, 1, tables[at].sum(axis=1))
        if not (fine := abs(sums - 1) <= _SLACK).all():
            state = np.argmin(fine)
            raise ModelError(
                f"the probabilities in {mdp._pairs.states.name(state)} sum to {sums[state]:.6g}, "
                "not 1; apply a softmax"
            )
        found = evaluate(mdp, tables[at] / sums[:, None])
        if not np.isfinite(found.values).all():
            infinite = mdp._pairs.states.names(np.isinf(found.values))
            raise ModelError(f"the policy's value is infinite at {infinite}, so it has no gradient")
        values[at] = found.value + (found.visitation * found.values * (sums - 1)).sum()
        gradients[at] = found.gradient
    return values, gradients
