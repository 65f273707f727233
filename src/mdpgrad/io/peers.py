"""Arrays as other Python libraries lay them out."""

from typing import Any

import numpy as np

from mdpgrad.errors import ModelError
from mdpgrad.model.checks import as_floats
from mdpgrad.model.from_arrays import reward_table
from mdpgrad.model.from_rows import Columns, group
from mdpgrad.model.labels import Labels
from mdpgrad.model.mdp import MDP, assemble


def from_mdptoolbox(
    transitions: Any, rewards: Any, discount: float, *, initial: Any = None, minimize: bool = False
) -> MDP:
    """From pymdptoolbox's layout: an `(A, S, S)` array, or a dense or sparse matrix per action.

    `rewards` is `(S,)`, `(S, A)`, or laid out like `transitions`.
    """
    moves = _stacked(transitions, "transitions").tocoo()
    n_states, (action, state) = (
        moves.shape[1],
        np.divmod(moves.row.astype(np.int64), moves.shape[1]),
    )
    shape = n_states, moves.shape[0] // n_states
    if (
        not hasattr(rewards, "tocsr")
        and np.iterable(rewards)
        and np.ndim(next(iter(rewards), 0)) == 2
    ):
        if (paid := _stacked(rewards, "rewards")).shape != moves.shape:
            raise ModelError("rewards by transition must be laid out like the transitions")
        reward = paid[moves.row, moves.col]
    else:
        reward = reward_table(rewards, shape)[state, action]
    if not (filled := np.bincount(moves.row, minlength=moves.shape[0]) > 0).all():
        missing, where = divmod(int(np.argmin(filled)), n_states)
        raise ModelError(f"probabilities of state {where}, action {missing} sum to 0, not 1")
    return _built(shape, state, action, moves, reward, discount, initial, minimize)


def from_quantecon(problem: Any, *, initial: Any = None) -> MDP:
    """From either form of a QuantEcon `DiscreteDP`.

    A reward of -inf marks an unavailable action.
    """
    from scipy.sparse import coo_array

    if not all(hasattr(problem, name) for name in ("R", "Q", "beta")):
        raise ModelError(f"expected a DiscreteDP, not a {type(problem).__name__}")
    reward, matrix = as_floats(problem.R, "R"), problem.Q
    if reward.ndim == 2:
        (state, action), matrix = (
            np.indices(reward.shape).reshape(2, -1),
            np.reshape(matrix, (reward.size, -1)),
        )
    else:
        state, action = np.asarray(problem.s_indices), np.asarray(problem.a_indices)
    kept = np.flatnonzero(reward.ravel() != -np.inf)
    moves = coo_array(matrix).tocsr()[kept].tocoo()
    if not (filled := np.bincount(moves.row, minlength=len(kept)) > 0).all():
        pair = kept[np.argmin(filled)]
        raise ModelError(
            f"probabilities of state {state[pair]}, action {action[pair]} sum to 0, not 1"
        )
    shape, pair = (moves.shape[1], int(action.max()) + 1), kept[moves.row]
    return _built(
        shape, state[pair], action[pair], moves, reward.ravel()[pair], problem.beta, initial
    )


def _stacked(matrices: Any, name: str) -> Any:
    """The `(A*S, S)` matrix."""
    from scipy.sparse import csr_array, vstack

    listed = list(matrices) if np.iterable(matrices) and not hasattr(matrices, "tocsr") else []
    parts = [part if hasattr(part, "tocsr") else as_floats(part, name) for part in listed]
    if not parts or any(part.ndim != 2 or part.shape != (parts[0].shape[0],) * 2 for part in parts):
        raise ModelError(
            f"{name} must be (A, S, S), or a square matrix of one size for each action"
        )
    return vstack([csr_array(part) for part in parts], format="csr")


def _built(
    shape: tuple[int, int], state: Any, action: Any, moves: Any, reward: Any, *settings: Any
) -> MDP:
    places = (part.astype(np.int64) for part in (state, action, moves.col))
    never = np.zeros(len(state), dtype=bool)
    columns = Columns._make([*places, moves.data.astype(float), reward.astype(float), never])
    labels = Labels("state", range(shape[0])), Labels("action", range(shape[1]))
    return assemble(*group(*labels, columns, np.zeros(shape[0], dtype=bool)), *settings)
