"""The named methods. Each is a choice of pieces for the one loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from mdpgrad.arrays import Floats
from mdpgrad.errors import ModelError
from mdpgrad.gradient.estimators import Exact
from mdpgrad.gradient.fits import Fit, Linear, Regression, projection
from mdpgrad.gradient.matrices import packed, read_features
from mdpgrad.gradient.pieces import Estimator, Space, Step, Update
from mdpgrad.gradient.spaces import LogLinear, Simplex, Softmax
from mdpgrad.gradient.steps import Geometric, Normalized
from mdpgrad.gradient.updates import (
    Advantages,
    LogitGradient,
    ProbabilityGradient,
    QValues,
    Shortfalls,
)
from mdpgrad.model.checks import as_floats
from mdpgrad.model.mdp import MDP
from mdpgrad.model.policy import read_policy

_EXACT = Exact()


class Recipe(NamedTuple):
    """A method's pieces for one model, with the step to take if the user names none."""

    update: Update
    space: Space
    default_step: Step


@dataclass(frozen=True, eq=False, repr=False)
class Method(ABC):
    """`step` is a number, a rule, or None for one that needs no tuning."""

    step: float | Step | None = None
    _: KW_ONLY
    estimator: Estimator = _EXACT

    @abstractmethod
    def recipe(self, mdp: MDP, start: Any) -> Recipe:
        """The pieces for a run on `mdp`, from `start` or else the uniform policy."""

    def __repr__(self) -> str:
        shown = []
        for field in fields(self):
            setting = getattr(self, field.name)
            if getattr(setting, "ndim", 0):
                shown.append(f"{field.name}=<{' x '.join(map(str, setting.shape))}>")
            elif setting is not field.default:
                shown.append(f"{field.name}={setting!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, eq=False, repr=False)
class _OnLogits(Method):
    """`features` is `(S*A, d)` or `(S, A, d)`, dense or sparse; or None for a tabular policy."""

    features: Any = None

    def _recipe(self, mdp: MDP, start: Any, update: Update, fit: Callable[[Any], Fit]) -> Recipe:
        if self.features is None:
            space = Softmax(np.log(_positive(mdp, start)))
            if isinstance(update, Advantages | QValues):
                return Recipe(Shortfalls(), space, _doubling(mdp))
            return Recipe(update, space, Normalized())
        phi = read_features(mdp._pairs, self.features)
        theta = _theta(start, phi.shape[1])
        family = LogLinear(phi @ theta, theta, np.zeros_like(theta), packed(phi), fit(phi))
        return Recipe(update, family, Normalized())


class SoftmaxPG(_OnLogits):
    """Gradient ascent: theta += step * Phi' g, where g is the gradient in the logits."""

    def recipe(self, mdp: MDP, start: Any) -> Recipe:
        return self._recipe(mdp, start, LogitGradient(), lambda phi: Linear(packed(phi.T)))


class NaturalPG(_OnLogits):
    """logits += step * advantages; with features, the Fisher pseudo-inverse step."""

    def recipe(self, mdp: MDP, start: Any) -> Recipe:
        return self._recipe(mdp, start, Advantages(), lambda phi: Regression.on(phi, scores=True))


class QNaturalPG(_OnLogits):
    """theta += step * w, where Phi w is the occupancy-weighted least-squares fit of Q."""

    def recipe(self, mdp: MDP, start: Any) -> Recipe:
        return self._recipe(mdp, start, QValues(), lambda phi: Regression.on(phi, scores=False))


@dataclass(frozen=True, eq=False, repr=False)
class _Projected(_OnLogits):
    """`centered` takes each state's mean out of the features, so that shifts cost no accuracy."""

    centered: bool = False

    def _projection(self, mdp: MDP) -> Callable[[Any], Fit]:
        return lambda phi: projection(phi, mdp._pairs.first, bool(self.centered))


class ProjectedPG(_Projected):
    """logits += step * g, then project on the features' span (log-linear paper, Algorithm 1)."""

    def recipe(self, mdp: MDP, start: Any) -> Recipe:
        return self._recipe(mdp, start, LogitGradient(), self._projection(mdp))


class ProjectedNPG(_Projected):
    """logits += step * advantages, then project (log-linear paper, Algorithm 2)."""

    def recipe(self, mdp: MDP, start: Any) -> Recipe:
        return self._recipe(mdp, start, Advantages(), self._projection(mdp))


@dataclass(frozen=True, eq=False, repr=False)
class DirectPG(Method):
    """probabilities += step * gradient, then project on {p >= floor} (total-reward paper)."""

    floor: float = 0.0

    def recipe(self, mdp: MDP, start: Any) -> Recipe:
        floor = mdp._pairs.checked_floor(self.floor)
        if floor == 0 and mdp.discount == 1:
            raise ModelError(
                "at discount 1, DirectPG needs a floor above 0, because the value can jump where "
                "a probability reaches 0"
            )
        return Recipe(ProbabilityGradient(), Simplex(_positive(mdp, start), floor), _doubling(mdp))


def _doubling(mdp: MDP) -> Step:
    """Growing steps converge linearly at any rate; these soon become policy iteration."""
    return Geometric(1 / max(abs(mdp._dynamics.reward).max() or 1, 1e-300), 2)


def _positive(mdp: MDP, start: Any) -> Floats:
    weights = mdp._pairs.uniform if start is None else read_policy(mdp._pairs, start)
    if not weights.all():
        raise ModelError(
            f"start gives probability 0 to {mdp._pairs.name(np.argmin(weights))}, "
            "but policy gradient needs every available action to be possible; mix in the uniform "
            "policy, as in 0.99 * start + 0.01 * mdp.uniform_policy()"
        )
    return weights


def _theta(start: Any, size: int) -> Floats:
    theta = np.zeros(size) if start is None else as_floats(start, "start").copy()
    if theta.shape != (size,):
        raise ModelError(f"start has shape {theta.shape}, but must hold the {size} parameters")
    if not np.isfinite(theta).all():
        raise ModelError(f"parameter {np.argmin(np.isfinite(theta))} of start is not finite")
    return theta
