"""Sampled log-linear PG over bandits, seeds and step sizes, and the share of stuck runs."""

import numpy as np

import mdpgrad as mg

phi = np.random.default_rng(0).uniform(size=(6, 3))
bandits = [mg.envs.bandit(features=phi, seed=n) for n in range(25)]
method = mg.SoftmaxPG(features=phi, estimator=mg.estimators.SampledActions())
done = mg.sweep(bandits, method, 100_000, steps=[0.1, 1, 10, 100], seeds=5, record=100)
done.plot().figure.savefig("bandits.png")
stuck = (done.history["gap"][..., -1] > 0.01).mean(axis=(0, 1, 3))
print(dict(zip(done.steps, stuck.tolist(), strict=True)))
