"""What your own step rule, update or estimator may call. These work in compiled code only."""

from mdpgrad.gradient.pieces import Iterate
from mdpgrad.gradient.readings import gradient_norm, normal, pairs, uniform, value, value_after

__all__ = ["Iterate", "gradient_norm", "normal", "pairs", "uniform", "value", "value_after"]
