"""A model as a table with a row per transition."""

from typing import Any

import numpy as np
import polars as pl

from mdpgrad.errors import ModelError
from mdpgrad.io.cells import tidy
from mdpgrad.io.settings import Settings, as_label, chosen_states
from mdpgrad.io.sheets import Header, bare, read_table
from mdpgrad.model.from_rows import Columns, group
from mdpgrad.model.labels import Labels, label_column
from mdpgrad.model.mdp import MDP, assemble

SPELLINGS = {
    "state": "state s from source src fromstate statefrom idstatefrom idstate currentstate",
    "action": "action a act idaction actionid choice decision",
    "next_state": "nextstate next to target dst dest destination successor tostate stateto "
    "idstateto sprime stateprime snext statenext nexts s2 sp newstate targetstate",
    "probability": "probability prob p pr proba chance transitionprobability transitionprob",
    "reward": "reward r rewards rew payoff",
    "cost": "cost c costs",
    "terminated": "terminated done terminal terminates isterminal isdone",
}
_LABELS = "state", "action", "next_state"


def read(source: Any, settings: Settings) -> MDP:
    """A table without rewards will do if there is a goal to reach."""
    spellings = SPELLINGS
    if settings.reward is not None:
        costs = bare(settings.reward) in SPELLINGS["cost"].split()
        spellings = (
            SPELLINGS
            | {"reward": "", "cost": ""}
            | {"cost" if costs else "reward": bare(settings.reward)}
        )
        spellings = {name: words for name, words in spellings.items() if words}
    table = read_table(
        source, Header(spellings, (*_LABELS, "probability"), _LABELS), settings.sheet
    )
    paid, size = [name for name in ("reward", "cost") if name in table.frame], len(table.frame)
    if len(paid) == 2:
        raise ModelError("it has both a reward and a cost column; choose one with reward=")
    if not paid and (settings.goal is None or settings.reward is not None):
        raise ModelError(
            f"there is no column {settings.reward or 'reward or cost'}; name yours with reward=, "
            "or give a goal to reach"
        )
    if paid == ["cost"] and settings.minimize is False:
        raise ModelError("a cost column is minimised; to maximise it, call it reward")
    states, (state, successor) = table.labels("state", "state", "next_state")
    actions, (action,) = table.labels("action", "action")
    reward = table.numbers(paid[0]) if paid else np.zeros(size)
    ends = table.flags("terminated") if "terminated" in table.frame else np.zeros(size, dtype=bool)
    columns = Columns(state, action, successor, table.numbers("probability", 0), reward, ends)
    terminal = chosen_states(states, {}, settings.terminal, "terminal")
    if settings.goal is not None or ends.any():
        # A state without rows is an end if it is a goal, or if only terminated moves enter it.
        idle = np.bincount(state, minlength=len(states)) == 0
        goals = chosen_states(states, {}, () if settings.goal is None else settings.goal, "goal")
        terminal |= idle & (goals | (np.bincount(successor[~ends], minlength=len(states)) == 0))
    if settings.discount is None:
        raise ModelError("a table has no discount of its own; give one, from 0 to 1")
    with table.locating((state, action), (successor,)):
        parts = group(states, actions, columns, terminal)
        return assemble(
            *parts,
            settings.discount,
            as_label(states, settings.initial),
            bool(settings.minimize or paid == ["cost"]),
        )


def frame_of(mdp: MDP) -> pl.DataFrame:
    """The transitions, by label."""
    if mdp._must_end:
        raise ModelError("a table cannot say that the goal must be reached; use .npz")
    rows, (states, actions) = (
        mdp._columns(),
        map(_distinct, (mdp._pairs.states, mdp._pairs.actions)),
    )
    columns = {
        "state": states.gather(rows.state),
        "action": actions.gather(rows.action),
        "next_state": states.gather(rows.successor),
        "probability": rows.probability,
        "cost" if mdp.minimize else "reward": rows.reward,
    }
    return pl.DataFrame(
        columns | ({"terminated": rows.terminated} if rows.terminated.any() else {})
    )


def _distinct(labels: Labels) -> Any:
    column = label_column(labels.labels)
    if (
        column.dtype == pl.String
        and (clash := (bare_text := tidy(column)).is_duplicated() | (bare_text == "")).any()
    ):
        raise ModelError(f"a table cannot tell apart {labels.names(clash.to_numpy())}; use .npz")
    return column
