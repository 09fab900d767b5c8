"""A user's own environment, for a server or a Ray worker to load through NETARENA_PLUGINS."""

import gymnasium as gym

from tests.support.toy_env import ToyEnv

gym.register("NetArenaTests/ServedLamps-v0", ToyEnv, disable_env_checker=True)
