"""The interfaces between the loop and its pieces. Each piece is a `NamedTuple`."""

from typing import NamedTuple, Protocol

from mdpgrad.arrays import Floats, Indices, Numbers
from mdpgrad.compiled import generic


class Iterate(NamedTuple):
    """The current policy, as a piece sees it. Costs have been turned into rewards.

    State s owns the state-action pairs `first[s]:first[s + 1]`.
    """

    first: Indices
    discount: float
    # By state.
    initial: Floats
    values: Floats
    visitation: Floats
    # By pair.
    policy: Floats
    q: Floats
    noise: Floats
    advantages: Floats
    occupancy: Floats
    proposal: Floats
    direction: Floats


class Step(Protocol):
    """Says how far to go."""

    def size(self, k: int, at: Iterate) -> float:
        """The step from iterate k, which counts from 0, along `at.direction`."""


class Update(Protocol):
    """Says where to go."""

    def propose(self, at: Iterate) -> None:
        """Fill `at.proposal` with the change that each pair's logit should get."""


class Estimator(Protocol):
    """Says what the update may know."""

    def estimate(self, k: int, at: Iterate) -> None:
        """Overwrite the exact `at.q` and `at.advantages` with estimates."""


class Space(Protocol):
    """A family of policies, with the parameters of the current one."""

    def probabilities(self, at: Iterate, policy: Numbers) -> None:
        """Fill `policy`."""

    def fit(self, at: Iterate) -> None:
        """Fill `at.direction` with the move that answers `at.proposal`."""

    def move(self, at: Iterate, step: float) -> None:
        """Go `step` times `at.direction`."""


size = generic(Step.size)
propose = generic(Update.propose)
estimate = generic(Estimator.estimate)
probabilities, fit, move = generic(Space.probabilities), generic(Space.fit), generic(Space.move)
