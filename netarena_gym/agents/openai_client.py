"""The agent `openai:MODEL`: a client of any server that speaks the OpenAI chat completions protocol."""

import json
import os
import re
from collections.abc import Collection
from types import ModuleType
from typing import Any

from netarena_gym.agents.api import APIAgent, count
from netarena_gym.agents.chat import ContextOverflowError
from netarena_gym.agents.endpoint import Endpoint, TransientError
from netarena_gym.core.call_text import find_calls
from netarena_gym.core.errors import SetupError
from netarena_gym.core.extras import require_extra
from netarena_gym.core.messages import FinishReason, FunctionCall, Message, Messages, Reply
from netarena_gym.core.tool_calls import calls_in_data

_OPENAI = "https://api.openai.com/v1"
_AZURE = re.compile(r"[?&]api-version=|^https://[^/]+\.azure\.(com|us|cn)\b")
# DeepSeek, Kimi and llama.cpp use the first name, vLLM, Groq and Ollama the second, and OpenRouter the third too.
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_SIGNATURES = "extra_content"  # Where Gemini signs its thoughts, in a message or in a call.
_FINISH_REASONS: dict[FinishReason, re.Pattern[str]] = {
    "length": re.compile("length|max_tokens"),
    "content_filter": re.compile("filter|safety|recitation|sensitive|prohibited|blocklist|spii|guardrail"),
    "refusal": re.compile("refusal"),
}
_SERVER_FAILED = re.compile("error|abort|insufficient_system_resource")
_CONTEXT_FULL = ("model_length", "model_context_window_exceeded")


class OpenAIAgent(APIAgent):
    """A model on a server that speaks the OpenAI chat completions protocol.

    Args:
        model: the model's name on the server.
        settings: the fields of `APISettings`.
    """

    def __init__(self, model: str, **settings: Any) -> None:
        super().__init__(f"openai:{model}", **settings)
        require_extra("openai", "openai")
        url = self.settings.base_url or os.environ.get("OPENAI_BASE_URL")
        self._model, self._is_azure = model, bool(_AZURE.search(url or ""))
        has_azure_key = self._is_azure and os.environ.get("AZURE_OPENAI_API_KEY")
        variable = "AZURE_OPENAI_API_KEY" if has_azure_key else "OPENAI_API_KEY"
        self._endpoint = Endpoint(url or _OPENAI, variable, self.settings)
        if not url and not self._endpoint.key:
            raise SetupError("set OPENAI_API_KEY, or give the address of your own server with --base-url")
        self._client = self._new_client()

    @staticmethod
    def _sdk() -> ModuleType:
        """Import OpenAI's package."""
        import openai

        return openai

    def _new_client(self) -> Any:
        """Return OpenAI's client. Azure's key goes in a header of its own."""
        arguments = self._client_arguments("/chat/completions")
        if self._is_azure and self._endpoint.key:
            arguments["default_headers"].setdefault("api-key", self._endpoint.key)
        return self._sdk().OpenAI(**arguments)

    def _optional_parameters(self, seed: int) -> dict[str, Any]:
        """Return the sampling parameters."""
        effort = {"reasoning_effort": self.settings.reasoning_effort} if self.settings.reasoning_effort else {}
        return {"seed": seed, "temperature": self.settings.temperature, **effort}

    def _other_refusals(self, error: dict[str, Any], messages: Messages) -> list[str]:
        """Return the fields of reasoning that are passed back, and the limit's old name if the server is past it."""
        fields = [name for message in messages for name in message.get("pass_back", {}) if name in _REASONING_FIELDS]
        is_renamed = error.get("code") == "unsupported_parameter" or "max_completion_tokens" in error["message"]
        return [*fields, "max_tokens"] if is_renamed else fields

    def _send(self, messages: Messages, optional: dict[str, Any], refused: Collection[str]) -> str:
        """Ask for one chat completion, and return the answer's body."""
        # OpenAI's newer models know only the new name of the limit, and many other servers only the old one.
        is_renamed = "max_tokens" in refused or "max_completion_tokens" in optional
        body = {"max_completion_tokens" if is_renamed else "max_tokens": self.settings.max_tokens, **optional}
        answer = self._client.chat.completions.with_raw_response.create(
            model=self._model,
            messages=[_written(message, refused) for message in messages],
            extra_body={**body, "tools": self.tools} if self.tools else body,
        )
        return str(answer.http_response.text)

    def _reply_in_error(self, error: dict[str, Any]) -> Reply | None:
        """Return the reply that Groq sends as an error when the model's tool call is malformed or not on offer."""
        if error.get("code") != "tool_use_failed":
            return None
        text = str(error.get("failed_generation") or "")
        return Reply(
            "", 0, 0, finish_reason="tool_calls", tool_calls=tuple(find_calls(text).calls or [FunctionCall("", text)])
        )

    def _reply_in(self, answer: Any) -> Reply:
        """Return the reply in a chat completion."""
        choice, usage = answer["choices"][0], answer.get("usage")
        self._raise_any_error(choice)
        stated = str(choice.get("finish_reason") or "").lower()
        if stated in _CONTEXT_FULL:
            raise ContextOverflowError("the reply ran into the end of the model's context")
        reason = next((reason for reason, words in _FINISH_REASONS.items() if words.search(stated)), None)
        message = choice.get("message") or {} if reason else choice["message"]
        text, thoughts = _texts(message)
        calls = calls_in_data(message.get("tool_calls") or message.get("function_call"))
        if "malformed" in stated and not calls:  # Gemini keeps the call to itself.
            calls, reason = [FunctionCall("", stated)], None
        if message.get("refusal"):
            text, reason = message["refusal"], "refusal"
        if _SERVER_FAILED.search(stated) or (stated in ("", "tool_calls") and not (text or calls or reason)):
            raise TransientError(f"the server broke off its reply (finish_reason {stated or None})")
        prompt, completion = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
        if prompt is not None and completion is not None:  # Gemini and xAI count reasoning only in the total.
            completion = max(completion, (count(usage, "total_tokens") or 0) - prompt)
        reasoning_tokens = count(usage, "completion_tokens_details", "reasoning_tokens")
        cached = count(usage, "prompt_tokens_details", "cached_tokens")
        return Reply(
            text,
            prompt,
            completion,
            cut_short=reason == "length",
            finish_reason=reason or ("tool_calls" if calls else "stop"),
            reasoning=thoughts or ("" if reasoning_tokens else None),
            reasoning_tokens=reasoning_tokens,
            cached_tokens=count(usage, "prompt_cache_hit_tokens") if cached is None else cached,
            cache_write_tokens=count(usage, "prompt_tokens_details", "cache_write_tokens"),
            tool_calls=tuple(calls),
            pass_back=_to_pass_back(message),
        )


def _texts(message: dict[str, Any]) -> tuple[str, str]:
    """Return a message's text and its reasoning. Mistral's content is a list of parts, of which some are thoughts."""
    content = message.get("content") or ""
    parts = [{"text": content}] if isinstance(content, str) else content
    thoughts = [message.get("reasoning_content") or message.get("reasoning") or message.get("reasoning_details")]
    thoughts += [part.get("thinking") or part for part in parts if part.get("type") in ("thinking", "reasoning")]
    return _text_in([part for part in parts if part.get("type", "text") == "text"]), _text_in(thoughts)


def _text_in(part: Any) -> str:
    """Return the text in a string, a part or a list of them."""
    if isinstance(part, dict):
        return _text_in(part.get("text") or part.get("summary"))
    return "".join(map(_text_in, part)) if isinstance(part, list) else str(part or "")


def _to_pass_back(message: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a message that hold reasoning or sign it. Those of its calls are under `tool_calls`."""
    kept = {name: message[name] for name in (*_REASONING_FIELDS, _SIGNATURES) if message.get(name) is not None}
    signed = {call.get("id"): call[_SIGNATURES] for call in message.get("tool_calls") or () if _SIGNATURES in call}
    return {**kept, "tool_calls": signed} if signed else kept


def _written(message: Message, refused: Collection[str]) -> dict[str, Any]:
    """Return a message as the protocol has it, with the reasoning that the server has not refused to take back."""
    if message["role"] == "tool":
        return {"role": "tool", "tool_call_id": message["tool_call_id"], "content": message["content"]}
    passed = {name: value for name, value in message.get("pass_back", {}).items() if name not in refused}
    signed = passed.pop("tool_calls", {})
    written = {"role": message["role"], "content": message["content"], **passed}
    for call in message.get("tool_calls", ()):
        function = {**call["function"], "arguments": json.dumps(call["function"]["arguments"])}
        signature = {_SIGNATURES: signed[call["id"]]} if call["id"] in signed else {}
        written.setdefault("tool_calls", []).append({**call, "function": function, **signature})
    return written
