"""mdpgrad beside its peers and baselines. `python -m benchmarks` runs them."""
