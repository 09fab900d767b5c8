"""`NumericRouting`, the Gymnasium wrapper that plays the routing environment through a `FeatureState`."""

import logging
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from netarena_gym.core.errors import EmulatorError, ReplayError
from netarena_gym.envs.routing.faults import V0_KINDS
from netarena_gym.wrappers.branching import info_after, stepwise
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
        # The kinds tell routing under any ID, and on a server.
        if not V0_KINDS.keys() <= set(getattr(env.unwrapped, "catalogue", dict)()):
            name = env.unwrapped.spec.id if env.unwrapped.spec else type(env.unwrapped).__name__
            raise ValueError(
                f"NumericRouting has templates for the routing environment, NetArena/RoutingMisconfig-v0, and none for "
                f"{name}. The other environments take text, and so need a language model"
            )
        if not isinstance(env.observation_space, gym.spaces.Text):
            raise ValueError("NumericRouting reads routing's text: put it inside wrappers that change the observation")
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
        """Start an episode, or continue one that was played through this wrapper.

        If the emulator fails, this is tried three times in all.

        Args:
            seed: the task's seed.
            options: this episode's options.

        Returns:
            The feature vector, and `info` with `emulator_error` and `action_text` added.
        """
        options, actions = stepwise(options)
        for attempts_left in reversed(range(_RESET_ATTEMPTS)):
            try:
                self._start(seed, options, actions)
                break
            except EmulatorError as error:
                if not attempts_left or isinstance(error, ReplayError):
                    raise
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
            observation, reward, terminated, truncated, info = self.env.step(self._action_text(int(action)))
        except EmulatorError as error:
            _logger.warning("An episode is cut short: %s", error)
            terms = dict.fromkeys(self._info["reward_terms"], 0.0)
            info = {**self._info, "violations": (), "reward_terms": terms, "emulator_error": True}
            return self._observe(), 0.0, False, True, info
        if reply:
            self._state.update(int(action), observation)
        self._info = {**info, "emulator_error": False, "action_text": reply or ""}
        return self._observe(), reward, terminated, truncated, dict(self._info)

    def _start(self, seed: int | None, options: dict[str, Any] | None, actions: list[str]) -> None:
        """Reset the environment, and take it and the features through the `actions` of a snapshot."""
        brief, first = self.env.reset(seed=seed, options=options)
        self._state, last = FeatureState(brief), first
        for number, text in enumerate(actions, start=1):
            self._choices = self._state.choices()
            action = next((each for each in range(len(ACTION_NAMES)) if self._action_text(each) == text), None)
            if text and action is None:
                self.env.unwrapped.close()  # Nothing may go on from half a replay.
                raise ValueError(f"NumericRouting cannot continue the snapshot: step {number} is none of its actions")
            observation, *_, last = self.env.step(text)
            if text and action is not None:
                self._state.update(action, observation)
        self._info = {**info_after(first, last), "emulator_error": False, "action_text": ""}

    def _action_text(self, action: int) -> str:
        """Return the text to send for an action, which is empty if the mask rules it out.

        Two templates can give the same commands. A line break more for each earlier one lets a snapshot tell which.
        """
        reply = self._choices[action]
        return reply + "\n" * self._choices[:action].count(reply) if reply else ""

    def _observe(self) -> Vector:
        """Refresh the commands that the actions stand for, and return the feature vector."""
        self._choices = self._state.choices()
        return np.array(self._state.features(), np.float32)
