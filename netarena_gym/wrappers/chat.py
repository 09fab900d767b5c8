"""A wrapper whose observation is the chat so far."""

from typing import Any, SupportsFloat

import gymnasium as gym

from netarena_gym.core.messages import Exchange, Messages, build_chat
from netarena_gym.wrappers.branching import info_after, stepwise


class ChatSpace(gym.Space[Messages]):
    """The space of lists of chat messages. A vector environment needs `shared_memory=False` to carry them."""

    def contains(self, x: Any) -> bool:
        """Return whether `x` is a list of messages that each have a role."""
        return isinstance(x, list) and all(isinstance(message, dict) and "role" in message for message in x)

    def sample(self, mask: Any = None, probability: Any = None) -> Messages:
        """Return a chat whose brief is a random number."""
        return build_chat(str(self.np_random.integers(1000)))

    @property
    def is_np_flattenable(self) -> bool:
        """Whether Gymnasium can flatten the space into an array."""
        return False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ChatSpace)


class ChatHistory(gym.Wrapper[Any, str, Any, str], gym.utils.RecordConstructorArgs):
    """A wrapper whose observation is the whole episode as chat messages, ready for a chat template or a chat API.

    Args:
        env: the environment to wrap.
        system: a system message to put first.
    """

    def __init__(self, env: gym.Env[str, str], system: str | None = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, system=system)
        super().__init__(env)
        self.observation_space = ChatSpace()
        self._system, self._brief = system, ""
        self._exchanges: list[Exchange] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Messages, dict[str, Any]]:
        """Start an episode and a new chat, or continue a snapshot's episode with its chat so far.

        Args:
            seed: the task's seed.
            options: this episode's options.

        Returns:
            The messages, of which the last is the brief or the snapshot's last observation, and `info`.
        """
        options, actions = stepwise(options)
        self._brief, first = self.env.reset(seed=seed, options=options)
        self._exchanges, last = [], first
        for action in actions:
            observation, *_, last = self.env.step(action)
            self._exchanges.append(Exchange(action, observation))
        return build_chat(self._brief, self._exchanges, system=self._system), info_after(first, last)

    def step(self, action: str) -> tuple[Messages, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take a step, and add it to the chat.

        Args:
            action: the model's reply.

        Returns:
            All messages so far as a new list, the reward, `terminated`, `truncated` and `info`.
        """
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._exchanges.append(Exchange(action, observation))
        return build_chat(self._brief, self._exchanges, system=self._system), reward, terminated, truncated, info
