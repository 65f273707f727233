"""Estimators: what an update knows of the Q-values."""

from mdpgrad.gradient.blurs import Exact, NoisyQ, SampledActions
from mdpgrad.gradient.diagnosis import EstimatorAnalysis, analyze
from mdpgrad.gradient.episodic import GRPO, REINFORCE, RLOO, DrGRPO, GroupAdvantages

__all__ = [
    "GRPO",
    "REINFORCE",
    "RLOO",
    "DrGRPO",
    "EstimatorAnalysis",
    "Exact",
    "GroupAdvantages",
    "NoisyQ",
    "SampledActions",
    "analyze",
]
