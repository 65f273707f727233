"""Softmax PG on 100,000 states, per iteration after the first, which holds either side's set-up."""

from functools import partial

import mdpgrad as mg
from benchmarks import sparse
from benchmarks.instances import SUITE
from benchmarks.timing import against_best, race

ITERATIONS = 20
#: The solvers that finish in minutes: SuperLU fills a random graph in, and BiCGSTAB stalls
#: in a maze and crawls along a band. With Jacobi's preconditioner, it breaks down on the lake.
RIVALS = {
    "lake_1e5_g.99": ("SuperLU", "BiCGSTAB"),
    "maze_1e5_g1": ("SuperLU",),
    "inventory_1e5_g.99": ("SuperLU", "SuperLU, unordered"),
    "garnet3_1e5_g.99": ("BiCGSTAB",),
}


def ours(mdp, step, iterations):
    return mg.optimize(mdp, mg.SoftmaxPG(step), iterations).history["value"]


def prepared(P, R, discount):
    """The rivals' matrix, and a step that at first moves no logit by more than 0.1."""
    start = mg.evaluate(mg.MDP(P, R, discount), "uniform")
    step = 0.1 / abs(start.occupancy * start.advantages).max()
    return sparse.discounted(P, R, discount, start.recurrent), step


def rows():
    for name, rivals in RIVALS.items():
        P, R, discount = SUITE[name]()
        moves, step = prepared(P, R, discount)
        kinds = sparse.solvers(len(R))
        jobs = {"ours": partial(ours, mg.MDP(P, R, discount), step)}
        jobs |= {who: partial(sparse.softmax_pg, kinds[who], moves, R, step) for who in rivals}
        first, whole = (
            race({who: partial(job, length) for who, job in jobs.items()}, rounds=2, rtol=1e-6)
            for length in (0, ITERATIONS)
        )
        yield against_best(name, {who: whole[who] - first[who] for who in jobs}, ITERATIONS)
