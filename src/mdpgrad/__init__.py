"""Exact policy gradients and certified solutions of finite MDPs, discounted or not."""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, as Numba is slow to.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
