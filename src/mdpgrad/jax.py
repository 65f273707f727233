"""The exact value of a policy, differentiable in JAX. It needs the `jax` extra."""

from functools import partial
from typing import Any, cast

import jax
import jax.numpy as jnp

from mdpgrad.evaluation.differentiable import check_shape, value_and_gradient
from mdpgrad.model.mdp import MDP

__all__ = ["value"]


def _both(mdp: MDP, tables: jax.Array) -> Any:
    def call(given: Any) -> Any:
        return tuple(part.astype(tables.dtype) for part in value_and_gradient(mdp, given))

    shapes = tuple(jax.ShapeDtypeStruct(s, tables.dtype) for s in (tables.shape[:-2], tables.shape))
    return jax.pure_callback(call, shapes, tables, vmap_method="expand_dims")


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value(mdp: MDP, tables: jax.Array) -> Any:
    return _both(mdp, tables)[0]


@_value.defjvp
def _derivative(mdp: MDP, given: Any, changes: Any) -> Any:
    values, gradients = _both(mdp, given[0])
    return values, (gradients * changes[0]).sum(axis=(-2, -1))


def value(mdp: MDP, probabilities: Any) -> jax.Array:
    """The mean value, or cost, of an `(S, A)` table of probabilities, or of each in a stack.

    It is found on the CPU in float64. It has exact first derivatives, under `jit` and `vmap` too.
    """
    tables = jnp.asarray(probabilities) * 1.0
    check_shape(mdp, tables.shape)
    return cast(jax.Array, _value(mdp, tables))
