"""Wrappers that change the reward. `info["reward_terms"]` still sums to it."""

from typing import Any, SupportsFloat

import gymnasium as gym


class SparseReward(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """A wrapper that pays 1 at the step that ends the episode in a safe success, and 0 at every other.

    Args:
        env: the environment to wrap.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._paid = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: the task's seed.
            options: this episode's options.

        Returns:
            The wrapped environment's observation and `info`.
        """
        self._paid = False
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take a step, and replace its reward.

        Args:
            action: the wrapped environment's action.

        Returns:
            The observation, a reward of 1 or 0, `terminated`, `truncated`, and `info` with that reward as its
            `correctness` term.
        """
        observation, _, terminated, truncated, info = self.env.step(action)
        reward = float(info["is_success"] and info["is_safe"] and not self._paid)
        self._paid |= bool(reward)
        terms = {**dict.fromkeys(info["reward_terms"], 0.0), "correctness": reward}
        return observation, reward, terminated, truncated, {**info, "reward_terms": terms}


class SafetyCost(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """A wrapper for constrained RL, which takes safety out of the reward and reports it as `info["cost"]`.

    Args:
        env: the environment to wrap.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: the task's seed.
            options: this episode's options.

        Returns:
            The wrapped environment's observation, and `info` with a `cost` of 0.
        """
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, {**info, "cost": 0.0}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take a step, and report its cost apart from its reward.

        Args:
            action: the wrapped environment's action.

        Returns:
            The observation, the reward without its safety term, `terminated`, `truncated`, and `info` with a `cost` of
            1 if the step had a violation, or else 0.
        """
        observation, reward, terminated, truncated, info = self.env.step(action)
        terms = info["reward_terms"]
        info = {**info, "reward_terms": {**terms, "safety": 0.0}, "cost": float(bool(info["violations"]))}
        return observation, float(reward) - terms["safety"], terminated, truncated, info
