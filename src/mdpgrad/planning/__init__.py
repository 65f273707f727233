"""Optimal values with a proof: `solve`, `certify` and `analyze`.

`reduction` settles the infinite states and leaves a `Problem` whose cycles all lose. `search` finds
a candidate for it, by `sweeps` and `policy_iteration`. `certificate` proves bounds on any
candidate, and `exact` takes over where floats cannot.
"""
