"""A sure 0.2 against a Bernoulli(0.3) arm: in small groups, GRPO moves toward the worse one."""

from matplotlib import pyplot

import mdpgrad as mg

bandit, sizes = mg.envs.bandit([0.2, 0.3], bernoulli=[False, True]), range(2, 33)
rules = {"RLOO": mg.estimators.RLOO, "Dr. GRPO": mg.estimators.DrGRPO}
rules["GRPO"] = lambda size: mg.estimators.GRPO(size, deviation="population", epsilon=0)
_, ax = pyplot.subplots(figsize=(6, 3.5), layout="constrained")
for name, rule in rules.items():
    updates = [mg.estimators.analyze(bandit, "uniform", rule(size)).mean[0, 1] for size in sizes]
    ax.plot(sizes, updates, ".-", label=name)
ax.axhline(0, color="0.5", linewidth=1)
ax.set(xlabel="group size", ylabel="expected update of the better arm")
ax.legend(frameon=False)
pyplot.savefig("grpo.png", dpi=120)
