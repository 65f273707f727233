"""Certify FrozenLake 8x8 at discount 1, and list the tied actions."""

import mdpgrad as mg

best = mg.solve(mg.from_gymnasium("FrozenLake8x8-v1", discount=1.0))
print(best)
for state, tied in enumerate(best.ties):
    if tied.sum() > 1:  # Mixing tied actions can loop for ever; best.policy does not.
        print(state, tied.nonzero()[0], "take", best.action_indices[state])
