"""Reads a policy from a file."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mdpgrad.arrays import Floats, Integers
from mdpgrad.errors import ModelError
from mdpgrad.files import naming
from mdpgrad.io.cells import Table, tidy
from mdpgrad.io.settings import as_label
from mdpgrad.io.sheets import Header, read_table
from mdpgrad.io.tables import SPELLINGS
from mdpgrad.model.labels import Labels
from mdpgrad.model.mdp import MDP, checked
from mdpgrad.model.policy import read_policy

_HEADER = Header(
    {name: SPELLINGS[name] for name in ("state", "action", "probability")},
    ("state", "action"),
    ("state", "action"),
)


def load_policy(source: Any, mdp: MDP, *, sheet: str | None = None) -> Floats:
    """The `(S, A)` table of a policy of `mdp`, from a file or a data frame.

    A table has the columns state, action and, unless the policy is deterministic, probability. A
    `.npy` file holds an array, and a `.json` file an array, a dict by label, or a printed result.
    """
    pairs, path = checked(mdp)._pairs, Path(source) if isinstance(source, str | PathLike) else None
    with naming(path or "the frame"):
        if path and path.suffix.lower() in (".npy", ".json"):
            return pairs.table(read_policy(pairs, _by_label(read_array(path), mdp)))
        table = read_table(path or source, _HEADER, sheet)
        if not (
            acts := (table.frame["action"].cast(pl.String).str.strip_chars() != "").fill_null(False)
        ).all():
            table = table.only(acts.to_numpy())
        state, action = _indices(table, pairs.states), _indices(table, pairs.actions)
        shares = table.numbers("probability", 0) if "probability" in table.frame else 1.0
        policy = np.zeros(pairs.shape)
        np.add.at(policy, (state, action), shares)
        with table.locating((state, action)):
            return pairs.table(read_policy(pairs, policy))


def read_array(path: Path) -> Any:
    """The content of a `.npy` or `.json` file."""
    try:
        return json.loads(path.read_bytes()) if path.suffix.lower() == ".json" else np.load(path)
    except (ValueError, EOFError, MemoryError, RecursionError) as error:
        raise ModelError(f"it is not a .npy or .json file of numbers: {error}") from None


def _by_label(content: Any, mdp: MDP) -> Any:
    if not isinstance(content, dict):
        return content
    if {"policy", "states", "actions"} <= content.keys():
        if json.dumps([content["states"], content["actions"]]) != json.dumps(
            [mdp.states, mdp.actions], default=str
        ):
            raise ModelError("its states or actions are not the model's, or are in another order")
        return content["policy"]
    states = {str(label): label for label in mdp.states}
    return {
        states.get(state, state): {as_label(mdp._pairs.actions, a): p for a, p in choice.items()}
        if isinstance(choice, dict)
        else choice
        for state, choice in content.items()
    }


def _indices(table: Table, known: Labels) -> Integers:
    """The position of each row's state or action in the model."""
    if table.frame.is_empty():
        return np.zeros(0, np.int64)
    typed, (codes,) = table.labels(known.kind, known.kind)
    if typed == known:
        return codes
    spelled = tidy(pl.Series(list(map(str, known.labels))))
    positions = {text: position for position, text in enumerate(spelled)}
    found = np.array([positions.get(str(label), -1) for label in typed.labels])[codes]
    if (found < 0).any():
        raise table.fault(np.argmin(found), known.kind, f"the model has no such {known.kind}")
    return np.asarray(found)
