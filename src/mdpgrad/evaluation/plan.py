"""Decides, once for a model, how its policies are solved."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from mdpgrad.arrays import NONE, Indices, Mask, owners
from mdpgrad.evaluation.chain import Pattern, lay_out
from mdpgrad.evaluation.fill import Fill, elimination_tree, find_fill
from mdpgrad.evaluation.ordering import fill_reducing_order, survey
from mdpgrad.model.dynamics import Dynamics
from mdpgrad.structure.components import Components, components, recurrent_classes
from mdpgrad.structure.graph import Graph, state_graph

#: Factors with more entries than this, at 16 bytes each, are never made.
_MOST_ENTRIES = 4e8
#: Elimination is exact, so it is chosen wherever it takes only this many multiplications.
_NEGLIGIBLE_WORK = 2e7
#: An entry read in a sweep costs about this many multiplications in a panel.
_SWEEP_COST = 8


@dataclass(frozen=True, eq=False)
class Layout:
    """The pattern of a model's chains and, if they are to be eliminated, of their factors."""

    pattern: Pattern
    fill: Fill | None


@dataclass(frozen=True, eq=False)
class Plan:
    """How to solve on the positive policies of `model`, whose `pinned` states are worth 0."""

    model: Dynamics
    pinned: Mask
    classes: Indices | None = None

    @classmethod
    def of(cls, model: Dynamics) -> Self:
        """Pin the terminal states and, at discount 1, all recurrent ones."""
        if model.discount < 1:
            return cls(model, model.first[1:] == model.first[:-1])
        classes = recurrent_classes(model)
        return cls(model, classes != NONE, classes)

    @cached_property
    def closed(self) -> Mask:
        """The pairs of the pinned states."""
        return self.pinned[owners(self.model.first)]

    @cached_property
    def cheapest(self) -> Layout:
        """The layout of least predicted cost."""
        graph, blocks = self._graph()
        return self._eliminating(graph, blocks, thrifty=True) or Layout(
            lay_out(self.model, graph, blocks, blocks.members, self.pinned), None
        )

    @cached_property
    def direct(self) -> Layout | None:
        """A layout for elimination at any cost, if its factors fit."""
        if self.cheapest.fill is not None:
            return self.cheapest
        return self._eliminating(*self._graph(), thrifty=False)

    def _graph(self) -> tuple[Graph, Components]:
        graph = state_graph(self.model, ~self.closed)
        return graph, components(graph)

    def _eliminating(self, graph: Graph, blocks: Components, thrifty: bool) -> Layout | None:
        found = survey(graph, blocks)
        # On models from grids to random graphs, a solve took 30 sweeps and a few per level.
        sweeps = 2 * (30 + 3 * found.depth)
        budget = max(_NEGLIGIBLE_WORK, _SWEEP_COST * sweeps * (len(graph.target) + 4 * graph.size))
        if found.width**2 > _MOST_ENTRIES or (thrifty and found.width**3 / 3 > budget):
            return None
        order = fill_reducing_order(found, blocks)
        tree = elimination_tree(found.neighbours, order, _MOST_ENTRIES)
        if tree is None or (thrifty and tree.work > budget):
            return None
        pattern = lay_out(self.model, graph, blocks, tree.order, self.pinned)
        return Layout(pattern, find_fill(found.neighbours, tree, pattern))
