"""The questions of PRISM's property language that `solve` can answer."""

import ast
import re
from typing import Any, NamedTuple

import numpy as np

from mdpgrad.arrays import Mask, owners
from mdpgrad.errors import ModelError
from mdpgrad.io.settings import Settings
from mdpgrad.io.stored import Stored
from mdpgrad.model.checks import one_of
from mdpgrad.model.goals import gathering, reaching
from mdpgrad.model.mdp import MDP, assemble, checked
from mdpgrad.structure.end_components import end_components

_FORM = re.compile(
    r'\s*(?P<kind>[PRT])\s*(?:\{\s*"(?P<reward>[^"]*)"\s*\})?\s*(?:\[exp\])?\s*(?P<best>min|max)?\s*=\s*\?\s*\[(?P<path>.*)\]\s*;?\s*',
    re.DOTALL,
)
#: What marks each kind of query that we refuse, once labels are blanked out.
_REFUSED = {
    r"^\s*(multi|quantile|filter)": "a multi-objective, quantile or filter query",
    r"^\s*(S|LRA)|\[\s*(S|LRA)\s*\]": "a long-run average",
    r'^\s*[PRT]\s*(\{""\})?\s*(\[exp\])?\s*(min|max)?\s*[<>]': "a comparison with a threshold",
    r"\b[FU]\s*[<>=\[{^]": "a bounded until",
    r"\[\s*[CI](\b|discount)": "a cumulative or instantaneous reward",
    r"\|\|": "a conditional query",
    r"\[.*\b([GXW]\b|R\s)|\b[FU]\b.*\b[FU]\b": "a path formula other than F or U",
    r"\[.*\b[PRST](min|max)?\s*[<>=].*\[": "a nested query",
}


class Query(NamedTuple):
    """`kind` is P, R or T. The path must stay in `through` until it reaches `goal`."""

    kind: str
    reward: str | None
    best: str | None
    through: str
    goal: str

    def model(self, mdp: MDP, through: Mask, goal: Mask) -> MDP:
        """The model whose optimum is the answer, given those two sets."""
        if self.best is None and np.diff(mdp._pairs.first).max() > 1:
            raise ModelError(f"the model has choices, so ask for {self.kind}min or {self.kind}max")
        if self.kind == "P":
            return reaching(mdp, goal, ~through, self.best == "min")
        if self.kind == "T":
            mdp = mdp.replace(rewards=1.0 * ~mdp.terminal)
        elif not (mdp._reward_models or mdp._outcomes.reward.any()):
            raise ModelError(
                "the model has no rewards; for the number of steps, ask for Tmin or Tmax"
            )
        elif self.reward is not None:
            mdp = Stored.of(mdp).build(Settings(reward=self.reward))
        costs = gathering(mdp.replace(discount=1), goal, minimize=True)
        return _most(costs) if self.best == "max" else costs


def _most(costs: MDP) -> MDP:
    """A policy that may miss the goal earns infinity. So each cycle that avoids it must pay."""
    model, outcomes = costs._dynamics, costs._outcomes
    stuck = end_components(model, np.ones(len(model.reward), dtype=bool)).inside
    if (model.reward[stuck] > 0).any():
        raise ModelError(
            "a maximal reward cannot be asked of a model with negative rewards on a cycle"
        )
    free = end_components(model, model.reward == 0).inside
    reward = np.where(
        free[owners(outcomes.bounds)] if outcomes.rewards_vary else free, 1.0, outcomes.reward
    )
    return assemble(
        costs._pairs, outcomes._replace(reward=reward), 1, costs.initial, labels=costs.labels
    )


def parse(text: str) -> Query:
    """Any other query is refused by name."""
    blank = re.sub(r'"[^"]*"', lambda found: '"' + "_" * (len(found[0]) - 2) + '"', text)
    named = (
        name for mark, name in _REFUSED.items() if re.search(mark, re.sub('"_*"', '""', blank))
    )
    found, why = _FORM.fullmatch(text), next(named, None)
    if (
        found
        and not why
        and (
            path := re.fullmatch(
                r"(.*?)\b([FU])\b(.*)", blank[slice(*found.span("path"))], re.DOTALL
            )
        )
    ):
        through, goal = (found["path"][slice(*path.span(part))].strip() for part in (1, 3))
        if bool(through) == (path[2] == "U") and (found["kind"] == "P" or not through):
            return Query(found["kind"], found["reward"], found["best"], through or "true", goal)
    raise ModelError(
        f"{text!r} is {why or 'not a query that we know'}; mdpgrad answers Pmin and Pmax of F or "
        "U, "
        'and Rmin, Rmax, Tmin and Tmax of F, as in Pmax=? [F "goal"]'
    )


def query(mdp: MDP, text: str) -> MDP:
    """The model whose optimum answers a PRISM query about `mdp.labels`.

    For example `Pmax=? [!"hole" U "goal"]`, `R{"time"}min=? [F "done"]` or `Tmax=? [F "done"]`.
    Where the goal can be missed, a reward or time is infinite, for a maximum too.
    """
    asked = parse(str(text))
    return asked.model(checked(mdp), _states(mdp, asked.through), _states(mdp, asked.goal))


def _states(mdp: MDP, formula: str) -> Mask:
    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(str(name)):
                return mdp.labels[one_of(name, "label", mdp.labels)]
            case ast.Name("true" | "false" as word):
                return np.full(mdp.n_states, word == "true")
            case ast.UnaryOp(ast.Invert(), operand):
                return ~value(operand)
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as operator, right):
                return (
                    value(left) & value(right)
                    if isinstance(operator, ast.BitAnd)
                    else value(left) | value(right)
                )
        raise SyntaxError

    try:
        python = re.sub(
            r'"[^"]*"|!', lambda found: "~" if found[0] == "!" else repr(found[0][1:-1]), formula
        )
        return np.asarray(value(ast.parse(python, mode="eval").body))
    except (SyntaxError, RecursionError):
        raise ModelError(f"cannot read {formula!r}: join labels in quotes by !, & and |") from None
