"""Gymnasium environments in which a language-model agent repairs or extends a live network.

Importing the package registers the environments and starts nothing.
"""

from netarena_gym.core.errors import EmulatorError, ReplayError, SetupError
from netarena_gym.envs.registry import register_environments

__all__ = ["EmulatorError", "ReplayError", "SetupError"]

register_environments()
