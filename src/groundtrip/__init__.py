"""Fit a MuJoCo twin to a few teleoperated demos, generate more, and co-train a policy.

The names in `__all__` are the public API. Each is imported on first use, so that torch loads only for training.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
