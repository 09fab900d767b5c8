"""Chat messages, and the one function that writes an episode as a chat.

A message is a plain dict at run time, in the form that chat templates take.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

TOOL_NAME = "run"
TOOL = {
    "type": "function",
    "function": {
        "name": TOOL_NAME,
        "description": "Run commands, and get their output.",
        "parameters": {
            "type": "object",
            "properties": {"command": {"type": "string", "description": "The commands, written as the task says."}},
            "required": ["command"],
        },
    },
}
"""The JSON schema of the tool `run`. Agents, wrappers, exported data and trainers describe it in the same words."""
FINISH_NAME = "finish"
FINISH_TOOL = {
    "type": "function",
    "function": {
        "name": FINISH_NAME,
        "description": f"End the episode. Until then, send every action to the tool {TOOL_NAME}, never as plain text.",
        "parameters": {
            "type": "object",
            "properties": {"report": {"type": "string", "description": "Your report, if the task asks for one."}},
        },
    },
}
"""The JSON schema of the tool by which an agent stops. It holds the one instruction that playing by tools needs, so
that the chat itself stays the same as in exported data."""
_RESULT_FOLLOWS = "(The calls of one reply run as one action. Its output is in the last call's result.)"


class ToolCall(TypedDict):
    """A model's call of a tool."""

    type: Literal["function"]
    function: dict[str, Any]
    """The tool's `name`, and its `arguments` as a dict."""
    id: NotRequired[str]


class Message(TypedDict):
    """One message of a chat."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: NotRequired[list[ToolCall]]
    """The calls that an assistant message makes."""
    name: NotRequired[str]
    """The tool whose result a tool message holds."""
    tool_call_id: NotRequired[str]
    """The call whose result a tool message holds."""
    pass_back: NotRequired[Any]
    """The `pass_back` of the reply that an assistant message holds."""


Messages = list[Message]

FinishReason = Literal["stop", "tool_calls", "length", "content_filter", "refusal"]
"""Why a model stopped writing. Each provider's own words are mapped to these."""


@dataclass(frozen=True)
class FunctionCall:
    """A call of a tool as the model made it, whether or not it can be run.

    Attributes:
        name: the tool's name.
        arguments: the arguments as text, which should be a JSON object.
        id: the name by which the provider pairs the call with its result.
    """

    name: str
    arguments: str
    id: str = ""

    @property
    def parsed_arguments(self) -> dict[str, Any] | None:
        """The arguments as a dict, or `None` if they are no JSON object."""
        try:
            arguments = json.loads(self.arguments or "{}", strict=False)
        except (ValueError, RecursionError):
            return None
        return arguments if isinstance(arguments, dict) else None


@dataclass(frozen=True)
class Reply:
    """What an agent said in one turn, and what that cost. A count is `None` if the agent does not report it.

    Attributes:
        text: the reply, which goes to `env.step()` as the action.
        prompt_tokens: the length of the prompt, with its cached part.
        completion_tokens: the length of the reply, with its reasoning.
        cut_short: whether the model was stopped by the limit on its reply's length.
        finish_reason: `"stop"`, `"tool_calls"`, `"length"`, `"content_filter"` or `"refusal"`.
        reasoning: the model's thoughts, which are never run. An empty string says that `text` is known to hold none.
        reasoning_tokens: how many of `completion_tokens` were thoughts.
        cached_tokens: how many of `prompt_tokens` were read from the provider's cache.
        cache_write_tokens: how many of `prompt_tokens` were written to that cache.
        cost: the price of the turn in dollars.
        tool_calls: the tools that the model called.
        content: the model's own words, if `text` is something else, such as the commands of its tool calls.
        dropped_parameters: the request's parameters that were left out, because the server refuses them.
        ends_episode: whether the agent stops here. `text` is then not run.
        pass_back: what the model's API wants to be sent again with this reply, such as signed reasoning.
        reason: the oracle's reason, with which `text` starts.
        correction: if the reply is a deliberate mistake of the oracle, the commands that it should have had.
    """

    text: str
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cut_short: bool = False
    finish_reason: FinishReason | None = None
    reasoning: str | None = None
    reasoning_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None
    tool_calls: tuple[FunctionCall, ...] = ()
    content: str | None = None
    dropped_parameters: tuple[str, ...] = ()
    ends_episode: bool = False
    pass_back: Any = None
    reason: str | None = None
    correction: str | None = None


class Exchange(NamedTuple):
    """One step of an episode as a chat shows it: the agent's action, and the observation that followed."""

    action: str
    observation: str
    calls: tuple[FunctionCall, ...] = ()
    """The model's tool calls. If there are any, `action` is the words that came with them."""
    pass_back: object = None


def build_chat(
    brief: str, exchanges: Iterable[Exchange] = (), *, system: str | None = None, tool_calls: bool = False
) -> Messages:
    """Write an episode as chat messages.

    Args:
        brief: the first observation, which becomes the first user message.
        exchanges: the steps so far. Each becomes an assistant message, and a message or results that answer it.
        system: a system message to put first.
        tool_calls: write each action as a call of `TOOL` and each observation as its result, in place of plain
            assistant and user messages.

    Returns:
        New dicts, which the caller may change. The last holds the latest observation.
    """
    messages: Messages = [] if system is None else [{"role": "system", "content": system}]
    messages.append({"role": "user", "content": brief})
    for action, observation, calls, pass_back in exchanges:
        if tool_calls and not calls:
            action, calls = "", (FunctionCall(TOOL_NAME, json.dumps({"command": action})),)
        said: Message = {"role": "assistant", "content": action}
        if pass_back:
            said["pass_back"] = pass_back
        if calls:
            said["tool_calls"] = [_tool_call(call) for call in calls]
            results = [_result(call, _RESULT_FOLLOWS) for call in calls[:-1]]
            messages += [said, *results, _result(calls[-1], observation)]
        else:
            messages += [said, {"role": "user", "content": observation}]
    return messages


def _tool_call(call: FunctionCall) -> ToolCall:
    """Return a call as a message holds it. Malformed arguments are left out, since servers refuse them."""
    written: ToolCall = {"type": "function", "function": {"name": call.name, "arguments": call.parsed_arguments or {}}}
    return {**written, "id": call.id} if call.id else written


def _result(call: FunctionCall, output: str) -> Message:
    """Return the message that answers a call."""
    result: Message = {"role": "tool", "name": call.name, "content": output}
    return {**result, "tool_call_id": call.id} if call.id else result
