"""A wrapper that takes a model's calls of the tools `run` and `finish` as actions."""

import copy
from collections.abc import Mapping
from typing import Any, SupportsFloat

import gymnasium as gym

from netarena_gym.core.call_text import find_calls
from netarena_gym.core.episode_snapshot import snapshot_in
from netarena_gym.core.errors import UnreadableActionError
from netarena_gym.core.messages import FINISH_TOOL, TOOL, TOOL_NAME
from netarena_gym.core.thoughts import split_thoughts
from netarena_gym.core.tool_calls import action_of, calls_in_data

_NO_CALL = f'Unreadable action: call the tool "{TOOL_NAME}", with the commands as its "command".'


def command_in(reply: Any, finish_action: str | None = None) -> str | None:
    """Return what the tool calls in `reply` ask to run, one after the other.

    Args:
        reply: an assistant message, a call or a list of calls, as dicts or as an SDK's objects; or a model's raw text.
        finish_action: the environment's action that ends an episode with a report, if it has one. A call of `finish`
            then counts as a call of `run` with that action and the report.

    Returns:
        The commands, joined by newlines. `None` unless there are calls, and all are well-formed calls of `run`.
    """
    calls = calls_in_data(reply)
    text = reply.get("content") if isinstance(reply, Mapping) else getattr(reply, "content", reply)
    if not calls and isinstance(text, str):  # A server that parses no calls leaves them in the message's content.
        calls = find_calls(split_thoughts(text).answer).calls
    try:
        return action_of(calls, finish_action) if calls else None
    except UnreadableActionError:
        return None


class ToolCalling(gym.Wrapper[str, Any, str, str], gym.utils.RecordConstructorArgs):
    """A wrapper whose actions are calls of the tool `run`, and of `finish` if the environment ends with a report.

    Args:
        env: the environment to wrap.

    Attributes:
        tools: the tools' schemas, for the `tools` argument of a chat API or a chat template.
    """

    def __init__(self, env: gym.Env[str, str]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._finish_action: str | None = getattr(env.unwrapped, "finish_action", None)
        self.tools = copy.deepcopy([TOOL, FINISH_TOOL] if self._finish_action else [TOOL])
        self._commands = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """Start an episode, or continue one from its snapshot.

        Args:
            seed: the task's seed.
            options: this episode's options.

        Returns:
            The brief, or the last observation of a snapshot; and `info`.
        """
        snapshot = snapshot_in(options)
        if snapshot and snapshot.stepwise and snapshot.steps:
            raise ValueError(
                "a snapshot holds the commands and not the tool calls, so a wrapper around ToolCalling cannot replay "
                "it: make ToolCalling the outer wrapper, or leave it out, since the environment reads calls in raw text"
            )
        observation, info = self.env.reset(seed=seed, options=options)
        self._commands = info["commands"]
        if snapshot and snapshot.steps and not snapshot.steps[-1].action and isinstance(observation, str):
            observation = _NO_CALL
        return observation, info

    def step(self, action: Any) -> tuple[str, SupportsFloat, bool, bool, dict[str, Any]]:
        """Run the commands of all the calls in a reply, as one step.

        Args:
            action: an assistant message, one or more calls, or a model's raw text. With no call of a tool, it is an
                unreadable action, and the observation says how to call the tool.

        Returns:
            The observation, the reward, `terminated`, `truncated` and `info`.
        """
        command = command_in(action, self._finish_action)
        observation, reward, terminated, truncated, info = self.env.step(command or "")
        # An unreadable action counts as a command, also when it is the last. A step after the end counts as none.
        was_over = (terminated or truncated) and info["commands"] == self._commands
        self._commands = info["commands"]
        if command is None and not was_over:
            observation = _NO_CALL
        return observation, reward, terminated, truncated, info
