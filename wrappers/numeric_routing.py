"""Routing as vectors and numbered actions, played by a masked random policy. `training/ppo.py` learns one."""

import gymnasium as gym

from netarena_gym.wrappers import NumericRouting

with NumericRouting(gym.make("NetArena/RoutingMisconfig-v0", level=1, max_steps=6)) as env:
    env.action_space.seed(0)
    observation, info = env.reset(seed=0)
    over = False
    while not over:
        action = env.action_space.sample(env.action_masks().astype("int8"))
        observation, reward, terminated, truncated, info = env.step(action)
        over = terminated or truncated
        print(f"{reward:+.3f}  {env.action_names[action]}  ->  {info['action_text'].splitlines()[-1]}")
