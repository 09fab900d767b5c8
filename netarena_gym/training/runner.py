"""Playing episodes for a trainer, which a failure of the emulator must not stop."""

import logging
from typing import Any

import gymnasium as gym

from netarena_gym.core.episode import EpisodeState
from netarena_gym.core.errors import EmulatorError

_FAILED = "The environment has failed, so the episode is over."
_logger = logging.getLogger(__name__)


class EpisodeRunner:
    """One of a trainer's environments, on which it plays one episode after another.

    A failure of the emulator does not raise: it ends the episode, which then has no result.
    """

    def __init__(self, env: gym.Env[str, str]) -> None:
        self.env = env
        self._state: EpisodeState | None = None

    @property
    def over(self) -> bool:
        """Whether the episode has ended or failed."""
        return self._state is None or self._state.over

    @property
    def result(self) -> dict[str, Any] | None:
        """`EpisodeState.result()` with each term of the reward, or `None` if the emulator has failed."""
        return None if self._state is None else {**self._state.reward_terms, **self._state.result()}

    def reset(self, seed: int) -> str:
        """Start the episode of `seed`, and return its brief."""
        try:
            self._state = EpisodeState(self.env, seed)
        except EmulatorError as error:
            return self._leave_unscored(error)
        return str(self._state.observation)

    def step(self, action: str) -> str:
        """Take one step, and return its observation."""
        if self._state is None:
            return _FAILED
        try:
            self._state.step(action)
        except EmulatorError as error:
            return self._leave_unscored(error)
        return str(self._state.observation)

    def _leave_unscored(self, error: EmulatorError) -> str:
        """Leave the episode unscored, and return the observation that says so."""
        _logger.warning("An episode is left unscored: %s", error)
        self._state = None
        return _FAILED
