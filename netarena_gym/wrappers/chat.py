"""Observations as the chat so far."""

from typing import Any, SupportsFloat

import gymnasium as gym

Message = dict[str, Any]


class Messages(gym.Space[list[Message]]):
    """Lists of chat messages. A vector environment needs `shared_memory=False` to carry them."""

    def contains(self, x: Any) -> bool:
        return isinstance(x, list) and all(isinstance(message, dict) and "role" in message for message in x)

    def sample(self, mask: Any = None, probability: Any = None) -> list[Message]:
        return [{"role": "user", "content": str(self.np_random.integers(1000))}]

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Messages)


class ChatHistory(gym.Wrapper[Any, str, Any, str], gym.utils.RecordConstructorArgs):
    """Each observation is the whole episode as chat messages, ready for a chat template or a chat API.

    Args:
        system: a system message to put first.
    """

    def __init__(self, env: gym.Env[str, str], system: str | None = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, system=system)
        super().__init__(env)
        self.observation_space = Messages()
        self._opening = [] if system is None else [("system", system)]
        self._said: list[tuple[str, str]] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[list[Message], dict[str, Any]]:
        brief, info = self.env.reset(seed=seed, options=options)
        self._said = [*self._opening, ("user", brief)]
        return self._messages(), info

    def step(self, action: str) -> tuple[list[Message], SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._said += [("assistant", action), ("user", observation)]
        return self._messages(), reward, terminated, truncated, info

    def _messages(self) -> list[Message]:
        return [{"role": role, "content": content} for role, content in self._said]
