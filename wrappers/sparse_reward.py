"""1 for a safe success, and 0 for all else."""

import gymnasium as gym

from netarena_gym.wrappers import SparseReward

with SparseReward(gym.make("NetArena/RoutingMisconfig-v0", level=1)) as env:
    env.reset(seed=0)
    print([env.step(reply)[1] for reply in env.unwrapped.solution()])
