"""A wrapper that raises and lowers the tasks' level as the learner's results change."""

from collections import deque
from collections.abc import Sequence
from typing import Any, SupportsFloat

import gymnasium as gym

from netarena_gym.core.episode import unwrap


class Curriculum(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """A wrapper that starts at the easiest level, and moves up or down with the rate of safe success.

    Args:
        env: the environment to wrap.
        levels: the levels, from easiest to hardest. By default, those of the environment's that have tasks.
        window: how many episodes at a level the rate is taken over.
        promote: the rate at or above which the next level begins.
        demote: the rate below which the previous level begins.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        levels: Sequence[int] | None = None,
        window: int = 50,
        promote: float = 0.7,
        demote: float = 0.2,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, levels=levels, window=window, promote=promote, demote=demote)
        super().__init__(env)
        if window < 1 or not 0 <= demote < promote <= 1:
            raise ValueError(f"need window >= 1 and 0 <= demote < promote <= 1, not {window}, {demote} and {promote}")
        self._levels = [level for level in levels or unwrap(env).options.level if self._has_tasks(level, bool(levels))]
        self._promote, self._demote = promote, demote
        self._outcomes: deque[bool] = deque(maxlen=window)
        self._position = 0
        self._counts = False

    @property
    def level(self) -> int:
        """The level of the next episode."""
        return self._levels[self._position]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode at the current level.

        Args:
            seed: the task's seed.
            options: this episode's options. If they name a `level`, a `task` or a `snapshot`, that is played, and the
                episode does not count towards the rate.

        Returns:
            The wrapped environment's observation and `info`.
        """
        if (options or {}).get("snapshot") is not None:  # Many branches of one task would outweigh the other tasks.
            self._counts = False
            return self.env.reset(seed=seed, options=options)
        self._counts = not {"level", "task"} & set(options or {})
        return self.env.reset(seed=seed, options={"level": self.level, **(options or {})})

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take a step, and count the episode towards the rate if it ends.

        Args:
            action: the wrapped environment's action.

        Returns:
            The wrapped environment's observation, reward, `terminated`, `truncated` and `info`.
        """
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self._counts and (terminated or truncated):
            self._counts = False
            self._record(info["is_success"] and info["is_safe"])
        return observation, reward, terminated, truncated, info

    def _record(self, solved: bool) -> None:
        """Count an episode, and change the level if the window is full and its rate has crossed a threshold."""
        self._outcomes.append(solved)
        if len(self._outcomes) == self._outcomes.maxlen:
            rate = sum(self._outcomes) / len(self._outcomes)
            position = self._position + (rate >= self._promote) - (rate < self._demote)
            if position != self._position and 0 <= position < len(self._levels):
                self._position = position
                self._outcomes.clear()

    def _has_tasks(self, level: int, demanded: bool) -> bool:
        """Return whether the options admit a task of `level`. If the user `demanded` it and they do not, raise."""
        try:
            unwrap(self.env).generate(0, {"level": level})
        except ValueError:
            if demanded:
                raise
            return False
        return True
