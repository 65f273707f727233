"""Estimators: what an update knows of the Q-values."""

from mdpgrad.gradient.blurs import Exact, NoisyQ, SampledActions

__all__ = ["Exact", "NoisyQ", "SampledActions"]
