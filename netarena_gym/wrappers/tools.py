"""Reading a model's calls of the one tool, `run`, and a wrapper that takes them as actions."""

import copy
import json
import re
from collections.abc import Mapping
from typing import Any, SupportsFloat

import gymnasium as gym

from netarena_gym.core.actions import visible_part
from netarena_gym.core.messages import TOOL, TOOL_NAME

_TAGGED_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)


def command_in(reply: Any) -> str | None:
    """Return what the tool calls in `reply` ask to run, one after the other.

    Args:
        reply: an assistant message, a call or a list of calls, as dicts or as an SDK's objects; or a model's raw text.

    Returns:
        The commands, joined by newlines. `None` unless there are calls, and all are well-formed calls of `run`.
    """
    if isinstance(reply, str):
        text = visible_part(reply)
        calls = [_decoded(call) for call in _TAGGED_CALL.findall(text) or [text]]
    else:
        reply = reply.model_dump() if hasattr(reply, "model_dump") else reply
        calls = reply.get("tool_calls") or [reply] if isinstance(reply, Mapping) else reply
    commands = [_command_of(call) for call in calls] if isinstance(calls, list | tuple) else []
    return "\n".join(filter(None, commands)) if commands and None not in commands else None


def _command_of(call: Any) -> str | None:
    """Return the `command` of one call, or `None` if it is no well-formed call of `run`."""
    call = call.model_dump() if hasattr(call, "model_dump") else call
    function = call.get("function", call) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or function.get("name") != TOOL_NAME:
        return None
    arguments = function.get("arguments", function.get("parameters"))
    arguments = _decoded(arguments) if isinstance(arguments, str) else arguments
    command = arguments.get("command") if isinstance(arguments, Mapping) else None
    return command if isinstance(command, str) else None


def _decoded(text: str) -> Any:
    """Return `text` parsed as JSON, or `None` if it is not JSON."""
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None


class ToolCalling(gym.Wrapper[str, Any, str, str], gym.utils.RecordConstructorArgs):
    """A wrapper whose actions are calls of one tool, `run`.

    Args:
        env: the environment to wrap.

    Attributes:
        tools: the tool's schema in a list, for the `tools` argument of a chat API or a chat template.
    """

    def __init__(self, env: gym.Env[str, str]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self.tools = [copy.deepcopy(TOOL)]
        self._commands = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: the task's seed.
            options: this episode's options.

        Returns:
            The brief and `info`.
        """
        self._commands = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[str, SupportsFloat, bool, bool, dict[str, Any]]:
        """Run the commands of all the calls in a reply, as one step.

        Args:
            action: an assistant message, one or more calls, or a model's raw text. With no call of `run`, it is an
                unreadable action, and the observation says how to call the tool.

        Returns:
            The observation, the reward, `terminated`, `truncated` and `info`.
        """
        command = command_in(action)
        observation, reward, terminated, truncated, info = self.env.step(command or "")
        # An unreadable action counts as a command, also when it is the last. A step after the end counts as none.
        was_over = (terminated or truncated) and info["commands"] == self._commands
        self._commands = info["commands"]
        if command is None and not was_over:
            observation = f'Unreadable action: call the tool "{TOOL_NAME}", with the commands as its "command".'
        return observation, reward, terminated, truncated, info
