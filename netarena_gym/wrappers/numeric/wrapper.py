"""`NumericRouting`, the Gymnasium wrapper that plays the routing environment through a `FeatureState`."""

import logging
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from netarena_gym.core.errors import EmulatorError
from netarena_gym.wrappers.numeric.feature_state import ACTION_NAMES, FEATURES, FeatureState

Vector = NDArray[np.float32]

_RESET_ATTEMPTS = 3
_logger = logging.getLogger(__name__)


class NumericRouting(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """A wrapper that gives routing repair a `Box` observation and a masked `Discrete` action.

    It serves stable-baselines3 and other learners that read no text.

    Args:
        env: the routing environment, with its text observations.

    Attributes:
        action_names: what each action does, in words.
    """

    _state: FeatureState

    def __init__(self, env: gym.Env[str, str]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        is_text = isinstance(env.observation_space, gym.spaces.Text)
        if not is_text or "node: command" not in env.get_wrapper_attr("action_format"):
            raise ValueError("NumericRouting has templates for the routing environment's text, and for no other")
        self.observation_space = gym.spaces.Box(0.0, 1.0, (FEATURES,), np.float32)
        self.action_space = gym.spaces.Discrete(len(ACTION_NAMES))
        self.action_names = tuple(ACTION_NAMES)
        self._choices: list[str | None] = [None] * len(ACTION_NAMES)
        self._info: dict[str, Any] = {}

    def action_masks(self) -> NDArray[np.bool_]:
        """Tell which actions apply in the current state, as `MaskablePPO` asks.

        Returns:
            A boolean for each action.
        """
        return np.array([choice is not None for choice in self._choices])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Vector, dict[str, Any]]:
        """Start an episode. If the emulator fails, this is tried three times in all.

        Args:
            seed: the task's seed.
            options: this episode's options.

        Returns:
            The feature vector, and `info` with `emulator_error` and `action_text` added.
        """
        for attempts_left in reversed(range(_RESET_ATTEMPTS)):
            try:
                brief, info = self.env.reset(seed=seed, options=options)
                break
            except EmulatorError:
                if not attempts_left:
                    raise
        self._state = FeatureState(brief)
        self._info = {**info, "emulator_error": False, "action_text": ""}
        return self._observe(), self._info

    def step(self, action: int) -> tuple[Vector, SupportsFloat, bool, bool, dict[str, Any]]:
        """Run the commands that an action stands for.

        If the emulator fails, the episode is truncated with a reward of 0 and `info["emulator_error"]` set, since an
        exception would end a whole `SubprocVecEnv`.

        Args:
            action: an index into `action_names`. One that the mask rules out is an unreadable action.

        Returns:
            The feature vector, the reward, `terminated`, `truncated`, and `info` with the commands as `action_text`.
        """
        if not self.action_space.contains(action):
            raise ValueError(f"an action is a whole number from 0 to {len(ACTION_NAMES) - 1}, not {action!r}")
        reply = self._choices[action]
        try:
            observation, reward, terminated, truncated, info = self.env.step(reply or "")
        except EmulatorError as error:
            _logger.warning("An episode is cut short: %s", error)
            terms = dict.fromkeys(self._info["reward_terms"], 0.0)
            info = {**self._info, "violations": (), "reward_terms": terms, "emulator_error": True}
            return self._observe(), 0.0, False, True, info
        if reply:
            self._state.update(int(action), observation)
        self._info = {**info, "emulator_error": False, "action_text": reply or ""}
        return self._observe(), reward, terminated, truncated, dict(self._info)

    def _observe(self) -> Vector:
        """Refresh the commands that the actions stand for, and return the feature vector."""
        self._choices = self._state.choices()
        return np.array(self._state.features(), np.float32)
