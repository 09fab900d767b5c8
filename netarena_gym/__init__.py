"""Gymnasium environments in which a language-model agent repairs or extends a live network.

Importing the package registers the environments and starts nothing.
"""

from netarena_gym.core.errors import EmulatorError, SetupError
from netarena_gym.envs.registry import register_environments

__all__ = ["EmulatorError", "SetupError"]

register_environments()
