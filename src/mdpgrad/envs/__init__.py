"""Built-in models, with one file for each family."""

from mdpgrad.envs.grids import cliff_walk, cliff_world, frozen_lake
from mdpgrad.envs.small import pathological

__all__ = ["cliff_walk", "cliff_world", "frozen_lake", "pathological"]
