"""One run on a small model, per iteration, set-up included and compilation not."""

from functools import partial

import numpy as np

import mdpgrad as mg
from benchmarks.baselines import dense_arrays, jax_run, numpy_run
from benchmarks.timing import against_best, race


def small_models():
    return {
        "Cliff World, 21 states": mg.envs.cliff_world(),
        "FrozenLake, 64 states": mg.from_gymnasium("FrozenLake8x8-v1", 0.99),
        "Garnet, 200 states": mg.envs.garnet(200, 8),
        "Taxi, 500 states": mg.from_gymnasium("Taxi-v4", 0.99),
    }


def ours(mdp, method, iterations):
    return mg.optimize(mdp, method, iterations).history["value"]


def waited(job, *arguments, **options):
    return lambda: job(*arguments, **options).block_until_ready()


def rows():
    for name, mdp in small_models().items():
        iterations = 10_000 if mdp.n_states < 100 else 200
        for method in ("SoftmaxPG", "NaturalPG"):
            arguments = method, *dense_arrays(mdp), 0.01, iterations
            jobs = {
                "ours": partial(ours, mdp, getattr(mg, method)(0.01), iterations),
                "JAX": waited(jax_run, *arguments),
                "NumPy": partial(numpy_run, *arguments),
            }
            yield against_best(f"{method}, {name}", race(jobs), iterations)

    yield from with_features("Cliff World", mg.envs.cliff_world(), 64, 10_000, 500)


def with_features(name, mdp, size, cheap, dear, rounds=5):
    """`dear` is the number of iterations of the methods that solve least squares."""
    phi = mg.features.random(mdp, size)
    for method in ("SoftmaxPG", "ProjectedPG", "ProjectedNPG", "NaturalPG", "QNaturalPG"):
        fitted = "Natural" in method
        iterations = dear if fitted else cheap
        arguments = method, *dense_arrays(mdp), 1e-5, iterations, phi
        jobs = {"ours": partial(ours, mdp, getattr(mg, method)(1e-5, phi), iterations)}
        for solver in ("eigh", "lstsq", "Cholesky") if fitted else ("",):
            job = waited(jax_run, *arguments, solver=solver)
            # Cholesky's method gives NaN where the Fisher matrix is singular.
            if np.isfinite(job()).all():
                jobs[f"JAX {solver}".strip()] = job
        yield against_best(f"{method}, {name}, {size:,} features", race(jobs, rounds), iterations)
