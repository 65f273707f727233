"""PG at 1/L, with Armijo's rule and normalised, against natural PG."""

from matplotlib import pyplot

import mdpgrad as mg

models = {n: getattr(mg.envs, n)(discount=0.9) for n in ("cliff_world", "deep_sea", "chain")}
methods = {"1/L": lambda mdp: mg.SoftmaxPG(mg.theory.step(mdp, mg.SoftmaxPG()))}
methods["Armijo"], methods["natural"] = mg.SoftmaxPG(mg.steps.Armijo()), mg.NaturalPG(1)
methods["normalised"] = mg.SoftmaxPG(mg.steps.NormalizedGradient(0.1))
done = mg.sweep(models, methods, 10_000, record=200)
for name, ax in zip(models, pyplot.subplots(1, 3, figsize=(14, 4))[1], strict=True):
    done.plot(ax=ax, model=name).set_title(name)
pyplot.savefig("steps.png")
