"""One generation's episode, as a trainer needs it: it never raises, and it has no score if the emulator failed."""

import logging
from typing import Any

import gymnasium as gym

from netarena_gym.core.errors import EmulatorError

_FAILED = "The environment has failed, so the episode is over."
_logger = logging.getLogger(__name__)


class Attempt:
    """Plays one episode after another on its environment."""

    def __init__(self, env: gym.Env[str, str]) -> None:
        self.env = env
        self.over = True
        self.result: dict[str, Any] | None = None
        """The reward's terms summed so far, with `task_id`, `is_success`, `is_safe` and `commands`."""

    def reset(self, seed: int) -> str:
        try:
            brief, info = self.env.reset(seed=seed)
        except EmulatorError as error:
            return self._fail(error)
        self.over, self.result = False, None
        self._add(info)
        return brief

    def step(self, action: str) -> str:
        if self.result is None:
            return _FAILED
        try:
            observation, _, terminated, truncated, info = self.env.step(action)
        except EmulatorError as error:
            return self._fail(error)
        self.over = terminated or truncated
        self._add(info)
        return observation

    def _add(self, info: dict[str, Any]) -> None:
        earlier = self.result or {}
        terms = {term: earlier.get(term, 0.0) + value for term, value in info["reward_terms"].items()}
        self.result = {**terms, **{key: info[key] for key in ("task_id", "is_success", "is_safe", "commands")}}

    def _fail(self, error: EmulatorError) -> str:
        _logger.warning("An episode is left unscored: %s", error)
        self.over, self.result = True, None
        return _FAILED
