"""The agent `anthropic:MODEL`: a client of Anthropic's Messages API, with prompt caching."""

import os
from collections.abc import Collection
from types import ModuleType
from typing import Any

from netarena_gym.agents.api import APIAgent, count
from netarena_gym.agents.chat import ContextOverflowError
from netarena_gym.agents.endpoint import Endpoint
from netarena_gym.core.errors import SetupError
from netarena_gym.core.extras import require_extra
from netarena_gym.core.messages import FinishReason, Message, Messages, Reply
from netarena_gym.core.tool_calls import calls_in_data

_ANTHROPIC = "https://api.anthropic.com"
_FINISH_REASONS: dict[str, FinishReason] = {"max_tokens": "length", "tool_use": "tool_calls", "refusal": "refusal"}
_THOUGHT_BLOCKS = ("thinking", "redacted_thinking")


class AnthropicAgent(APIAgent):
    """A model behind Anthropic's Messages API.

    Args:
        model: the model's name.
        settings: the fields of `APISettings`.
    """

    def __init__(self, model: str, **settings: Any) -> None:
        super().__init__(f"anthropic:{model}", **settings)
        require_extra("anthropic", "anthropic")
        url = self.settings.base_url or os.environ.get("ANTHROPIC_BASE_URL")
        self._model, self._endpoint = model, Endpoint(url or _ANTHROPIC, "ANTHROPIC_API_KEY", self.settings)
        if not url and not self._endpoint.key:
            raise SetupError("set ANTHROPIC_API_KEY, or give the address of your own server with --base-url")
        self._client = self._new_client()

    @staticmethod
    def _sdk() -> ModuleType:
        """Import Anthropic's package."""
        import anthropic

        return anthropic

    def _new_client(self) -> Any:
        """Return Anthropic's client."""
        return self._sdk().Anthropic(**self._client_arguments("/messages", "/v1"))

    def _optional_parameters(self, seed: int) -> dict[str, Any]:
        """Return the parameters for sampling, thinking and caching. The API takes no seed."""
        effort = self.settings.reasoning_effort
        parameters: dict[str, Any] = {"temperature": self.settings.temperature}
        if effort == "none":
            parameters["thinking"] = {"type": "disabled"}
        elif effort:
            parameters["output_config"] = {"effort": "low" if effort == "minimal" else effort}
            parameters["thinking"] = {"type": "adaptive", "display": "summarized"}
        # This caches the prompt up to its last block, which is the start of the next turn's prompt.
        return {**parameters, "cache_control": {"type": "ephemeral"}}

    def _send(self, messages: Messages, optional: dict[str, Any], refused: Collection[str]) -> str:
        """Ask for one message, and return the answer's body."""
        body, turns = dict(optional), list[dict[str, Any]]()
        for message in messages:
            role = "assistant" if message["role"] == "assistant" else "user"
            if message["role"] == "system":
                body["system"] = message["content"]
            elif turns and turns[-1]["role"] == role:  # The results of one reply's calls go in one message.
                turns[-1]["content"] += _blocks(message)
            else:
                turns.append({"role": role, "content": _blocks(message)})
        for tool in (each["function"] for each in self.tools):
            schema = {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            body.setdefault("tools", []).append(schema)
        answer = self._client.messages.with_raw_response.create(
            model=self._model, max_tokens=self.settings.max_tokens, messages=turns, extra_body=body
        )
        return str(answer.http_response.text)

    def _reply_in(self, answer: Any) -> Reply:
        """Return the reply in a message."""
        blocks, stated, usage = answer["content"], answer["stop_reason"], answer.get("usage")
        if stated == "model_context_window_exceeded":
            raise ContextOverflowError("the reply ran into the end of the model's context")
        reason = _FINISH_REASONS.get(stated, "stop")
        fresh = count(usage, "input_tokens")
        read, written = (count(usage, f"cache_{name}_input_tokens") for name in ("read", "creation"))
        kinds = [block["type"] for block in blocks]
        # A reply with thoughts must come back as it was. One that was broken off holds no signature, or no more.
        is_signed = any(kind in _THOUGHT_BLOCKS for kind in kinds) and reason in ("stop", "tool_calls")
        return Reply(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            None if fresh is None else fresh + (read or 0) + (written or 0),
            count(usage, "output_tokens"),
            cut_short=reason == "length",
            finish_reason=reason,
            reasoning="\n\n".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
            reasoning_tokens=count(usage, "output_tokens_details", "thinking_tokens"),
            cached_tokens=read,
            cache_write_tokens=written,
            tool_calls=tuple(calls_in_data(answer)),
            pass_back=blocks if is_signed and kinds[-1] not in _THOUGHT_BLOCKS else None,
        )


def _blocks(message: Message) -> list[dict[str, Any]]:
    """Return a message's content as the API's blocks."""
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}]
    calls = [
        {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": call["function"]["arguments"]}
        for call in message.get("tool_calls", ())
    ]
    signed: list[dict[str, Any]] = message.get("pass_back", [])
    if signed and [call["id"] for call in calls] == [block["id"] for block in signed if block["type"] == "tool_use"]:
        return [block for block in signed if block["type"] != "text" or block["text"].strip()]
    return [{"type": "text", "text": message["content"]}, *calls] if message["content"].strip() else calls
