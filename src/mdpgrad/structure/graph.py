"""Directed graphs on the states, and searches in them."""

from typing import NamedTuple

import numpy as np

from mdpgrad.arrays import NONE, Indices, Mask, indices
from mdpgrad.compiled import kernel, short, span
from mdpgrad.model.dynamics import Dynamics


class Graph(NamedTuple):
    """Node v points to `target[bounds[v]:bounds[v + 1]]`."""

    bounds: Indices
    target: Indices

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.bounds) - 1


def blank(size: int) -> Indices:
    """An index array that is all `NONE`."""
    return np.full(size, NONE)


def state_graph(model: Dynamics, allowed: Mask | None = None) -> Graph:
    """Where the `allowed` pairs can lead, without repeats or self-loops."""
    if allowed is None:
        allowed = np.ones(len(model.reward), dtype=bool)
    graph = Graph(np.zeros_like(model.first), np.empty(len(model.successor) + 1, np.uint32))
    _link(model, allowed, graph, blank(model.n_states))
    return Graph(graph.bounds, graph.target[: graph.bounds[-1]])


@kernel
def _link(model: Dynamics, allowed: Mask, graph: Graph, seen_from: Indices) -> None:
    size = 0
    for state in short(0, len(seen_from)):
        seen_from[state] = state
        for pair in span(model.first, state):
            if allowed[pair]:
                for move in span(model.moves, pair):
                    successor = model.successor[move]
                    graph.target[size] = successor
                    size += seen_from[successor] != state
                    seen_from[successor] = state
        graph.bounds[state + 1] = size


def reverse(graph: Graph, size: int | None = None) -> Graph:
    """The graph with every edge turned round, and each node's targets in order.

    `size` is the number of possible targets, where those are not the nodes themselves.
    """
    return _reverse(graph, graph.size if size is None else size, np.empty(0, np.uint32))


def reverse_with_edges(graph: Graph, size: int) -> tuple[Graph, Indices]:
    """`reverse`, and the edge of `graph` that each new edge comes from."""
    origin = np.empty_like(graph.target)
    return _reverse(graph, size, origin), origin


def _reverse(graph: Graph, size: int, origin: Indices) -> Graph:
    bounds, target = np.zeros(size + 2, np.uint32), np.empty_like(graph.target)
    _scatter(graph, bounds, target, origin)
    return Graph(bounds[:-1], target)


@kernel
def _scatter(graph: Graph, bounds: Indices, target: Indices, origin: Indices) -> None:
    """A counting sort. `bounds` has one spare entry, so that it can serve as the cursors too."""
    for edge in short(0, len(graph.target)):
        bounds[graph.target[edge] + 2] += 1
    for node in short(0, len(bounds) - 1):
        bounds[node + 1] += bounds[node]
    for node in short(0, len(graph.bounds) - 1):
        for edge in span(graph.bounds, node):
            slot = bounds[graph.target[edge] + 1]
            bounds[graph.target[edge] + 1] += 1
            target[slot] = node
            if len(origin):
                origin[slot] = edge


def reachable(graph: Graph, start: Mask) -> Mask:
    """The nodes that some path from `start` leads to, those of `start` included."""
    return np.asarray(distances(graph, start) != NONE)


def distances(graph: Graph, start: Mask) -> Indices:
    """The fewest steps from `start` to each node, or `NONE`."""
    sources = indices(np.flatnonzero(start))
    queue, depth = blank(graph.size), blank(graph.size)
    queue[: len(sources)], depth[sources] = sources, 0
    spread(graph, queue, 0, len(sources), depth)
    return depth


@kernel
def spread(graph: Graph, queue: Indices, head: int, tail: int, depth: Indices) -> int:
    """Go on with a breadth-first search over nodes of depth `NONE`, and return the queue's end."""
    while head < tail:
        node = queue[head]
        head += 1
        for edge in span(graph.bounds, node):
            target = graph.target[edge]
            if depth[target] == NONE:
                depth[target] = depth[node] + 1
                queue[tail] = target
                tail += 1
    return tail
