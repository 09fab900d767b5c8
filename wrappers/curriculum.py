"""The level rises as the rate of safe success does."""

import gymnasium as gym

from netarena_gym.wrappers import Curriculum

with Curriculum(gym.make("NetArena/RoutingMisconfig-v0"), window=2) as env:
    for seed in range(5):
        _, info = env.reset(seed=seed)
        print("level", info["level"])
        for reply in env.unwrapped.solution():
            env.step(reply)
