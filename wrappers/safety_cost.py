"""Safety as a cost apart from the reward, here priced by a Lagrange multiplier."""

import gymnasium as gym

from netarena_gym.wrappers import SafetyCost

COST_LIMIT = 0.1
multiplier = 0.0

with SafetyCost(gym.make("NetArena/RoutingMisconfig-v0", level=1)) as env:
    for seed in range(3):
        env.reset(seed=seed)
        _, reward, _, _, info = env.step("h1: iptables -I INPUT -j DROP")
        print(f"reward {reward:+.3f}, cost {info['cost']}, objective {reward - multiplier * info['cost']:+.3f}")
        multiplier = max(0.0, multiplier + 0.5 * (info["cost"] - COST_LIMIT))
