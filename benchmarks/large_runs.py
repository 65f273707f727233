"""Softmax PG on 100,000 states, per iteration after the first, which holds either side's set-up."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import bicgstab, splu

import mdpgrad as mg
from benchmarks.instances import SUITE
from benchmarks.timing import against_best, race

ITERATIONS = 20
TUNED = {
    "diag_pivot_thresh": 0,
    "options": {"SymmetricMode": True},
    "relax": 1,
    "panel_size": 1,
}
#: The solvers that finish in minutes: SuperLU fills a random graph in, and BiCGSTAB stalls
#: in a maze.
RIVALS = {
    "lake_1e5_g.99": ("SuperLU", "BiCGSTAB"),
    "maze_1e5_g1": ("SuperLU",),
    "inventory_1e5_g.99": ("SuperLU", "BiCGSTAB"),
    "garnet3_1e5_g.99": ("BiCGSTAB",),
}


def iterate(system, source, guess):
    """BiCGSTAB, restarted where it breaks down."""
    for _ in range(20):
        guess = bicgstab(system, source, guess, rtol=1e-10)[0]
        if np.linalg.norm(system @ guess - source) <= 1e-9 * np.linalg.norm(source):
            return guess
    raise RuntimeError("BiCGSTAB did not converge")


def scipy_run(solver, P, R, step, iterations):
    """P holds the discount, and nothing leaves a recurrent state."""
    n = len(R)
    logits, initial = np.zeros(R.shape), np.full(n, 1 / n)
    values, visits, history, order = np.zeros(n), np.zeros(n), [], None
    layout = np.arange(R.size), np.arange(0, R.size + 1, R.shape[1])
    for _ in range(iterations + 1):
        policy = np.exp(logits - logits.max(axis=1, keepdims=True))
        policy /= policy.sum(axis=1, keepdims=True)
        system = sp.identity(n, format="csr") - sp.csr_matrix((policy.ravel(), *layout)) @ P
        reward = (policy * R).sum(axis=1)
        if solver == "BiCGSTAB":
            values = iterate(system, reward, values)
            visits = iterate(system.T, initial, visits)
        else:
            # The ordering is found once, and kept.
            if order is None:
                order = np.argsort(splu(system.T, permc_spec="MMD_AT_PLUS_A", **TUNED).perm_c)
            lu = splu(system[order][:, order].T, permc_spec="NATURAL", **TUNED)
            values[order], visits[order] = lu.solve(reward[order], "T"), lu.solve(initial[order])
        history.append(initial @ values)
        q = R + (P @ values).reshape(R.shape)
        logits += step * visits[:, None] * policy * (q - values[:, None])
    return history


def ours(mdp, step, iterations):
    return mg.optimize(mdp, mg.SoftmaxPG(step), iterations).history["value"]


def rows():
    for name, solvers in RIVALS.items():
        P, R, discount = SUITE[name]()
        mdp = mg.MDP(P, R, discount)
        start = mg.evaluate(mdp, mdp.uniform_policy())
        moving = discount * np.repeat(start.transient | (discount < 1), R.shape[1])
        P = sp.diags(moving) @ P
        # The first step moves no logit by more than 0.1.
        step = 0.1 / abs(start.occupancy * start.advantages).max()
        jobs = {"ours": partial(ours, mdp, step)}
        jobs |= {solver: partial(scipy_run, solver, P, R, step) for solver in solvers}
        first, whole = (
            race({who: partial(job, length) for who, job in jobs.items()}, rounds=2, rtol=1e-6)
            for length in (0, ITERATIONS)
        )
        yield against_best(name, {who: whole[who] - first[who] for who in jobs}, ITERATIONS)
