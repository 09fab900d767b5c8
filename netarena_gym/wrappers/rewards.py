"""Other ways to pay for the same episode. `info["reward_terms"]` still sums to the reward."""

from typing import Any, SupportsFloat

import gymnasium as gym


class SparseReward(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Pays 1 at the step that ends the episode in a safe success, and 0 at every other."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._paid = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._paid = False
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        reward = float(info["is_success"] and info["is_safe"] and not self._paid)
        self._paid |= bool(reward)
        terms = {**dict.fromkeys(info["reward_terms"], 0.0), "correctness": reward}
        return observation, reward, terminated, truncated, {**info, "reward_terms": terms}


class SafetyCost(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """For constrained RL: the reward loses its safety term, and `info["cost"]` is 1 at each step with a violation."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, {**info, "cost": 0.0}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        terms = info["reward_terms"]
        info = {**info, "reward_terms": {**terms, "safety": 0.0}, "cost": float(bool(info["violations"]))}
        return observation, float(reward) - terms["safety"], terminated, truncated, info
