"""The steps that mirror descent and your own rule take to a certified optimum."""

import mdpgrad as mg


def squares(k, at):
    return (k + 1.0) ** 2 / (1 - at.discount)


for discount in (0.5, 0.9, 0.99):
    models = [mg.envs.garnet(seed=seed, discount=discount) for seed in range(50)]
    for method in (mg.MirrorDescent(), mg.NaturalPG(squares)):
        print(discount, method, sum(mg.optimize(mdp, method).iterations for mdp in models) / 50)
