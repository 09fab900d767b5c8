"""The agent `openai:MODEL`: a client of any server that speaks the OpenAI chat completions protocol."""

import os
from typing import TYPE_CHECKING, Any

from netarena_gym.agents.base import require_extra
from netarena_gym.agents.chat import ChatAgent, SamplingSettings
from netarena_gym.agents.endpoint import CONNECT_SECONDS, Endpoint, RetrySettings, TransientError
from netarena_gym.core.errors import SetupError
from netarena_gym.core.messages import Messages, Reply

if TYPE_CHECKING:
    from openai import OpenAI

_OPENAI = "https://api.openai.com/v1"


class OpenAISettings(SamplingSettings, RetrySettings):
    """The settings of an `openai:` agent. `base_url` defaults to `OPENAI_BASE_URL`, and then to OpenAI's own."""

    base_url: str | None = None


class OpenAIAgent(ChatAgent):
    """A model on a server that speaks the OpenAI chat completions protocol.

    Args:
        model: the model's name on the server.
        settings: the fields of `OpenAISettings`.
    """

    settings_type = OpenAISettings
    settings: OpenAISettings
    workers = 8

    def __init__(self, model: str, **settings: Any) -> None:
        super().__init__(f"openai:{model}", **settings)
        require_extra("openai", "openai")
        url = self.settings.base_url or os.environ.get("OPENAI_BASE_URL")
        self._endpoint = Endpoint(url or _OPENAI, "OPENAI_API_KEY", self.settings.retries)
        if not url and not self._endpoint.key:
            raise SetupError("set OPENAI_API_KEY, or give the address of your own server with --base-url")
        self._model = model
        self._refused_parameters: set[str] = set()
        self._url = url or _OPENAI
        self._client = self._new_client()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_client": None}  # Its connections cannot go to another process.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._client = self._new_client()

    def _new_client(self) -> "OpenAI":
        """Return a client for the endpoint that makes no retries of its own, since `Endpoint` does those."""
        import openai

        return openai.OpenAI(
            base_url=self._url,
            api_key=self._endpoint.key or "none",  # The client insists on one; local servers do not.
            timeout=openai.Timeout(self.settings.timeout, connect=CONNECT_SECONDS),
            max_retries=0,  # Its own retries would also wait for a server that does not exist.
        )

    def identity(self) -> dict[str, Any]:
        """Describe all that decides how the agent plays, with the address of its server."""
        return {**super().identity(), "base_url": self._endpoint.shown}

    def complete(self, messages: Messages, seed: int) -> Reply:
        """Send a conversation to the server, and return the model's reply."""
        self._refuse_if_too_long(messages, self.settings.max_tokens)
        return self._endpoint.call(lambda: self._request(messages, seed))

    def _request(self, messages: Messages, seed: int) -> Reply:
        """Ask the server once, and translate its client's errors into those that `Endpoint.call` acts on.

        If the server refuses `seed` or `max_tokens`, the request is sent again without it, and so are all later ones.
        """
        import openai

        # OpenAI's newer models know only the new name of the limit, and many other servers only the old one.
        limit = "max_completion_tokens" if "max_tokens" in self._refused_parameters else "max_tokens"
        request: dict[str, Any] = {"model": self._model, "messages": messages, limit: self.settings.max_tokens}
        if "seed" not in self._refused_parameters:
            request["seed"] = seed
        try:
            answer = self._client.chat.completions.create(temperature=self.settings.temperature, **request)
        except openai.APIConnectionError as error:
            if isinstance(error, openai.APITimeoutError) and type(error.__cause__).__name__ != "ConnectTimeout":
                raise TransientError(f"no reply within {self.settings.timeout:g} s") from None
            if type(error.__cause__).__name__ in ("ReadError", "RemoteProtocolError"):
                raise TransientError(f"the connection was dropped: {error.__cause__}") from None
            raise self._endpoint.unreachable(str(error.__cause__ or error)) from None
        except openai.APIStatusError as error:
            body = error.response.text
            refusals = {"max_tokens": error.code == "unsupported_parameter" and error.param == "max_tokens"}
            refusals["seed"] = error.status_code in (400, 422) and "seed" in body
            if refused := {name for name, is_refused in refusals.items() if is_refused and name in request}:
                self._refused_parameters |= refused
                return self._request(messages, seed)
            raise self._endpoint.refusal(error.status_code, body, error.response.headers.get("retry-after")) from None
        except ValueError as error:
            raise self._endpoint.unusable(f"the answer is not JSON: {error}") from None
        return self._reply_in(answer)

    def _reply_in(self, answer: Any) -> Reply:
        """Return the reply in a chat completion, or raise if `answer` is not one.

        The client checks nothing, so a web page or an error under status 200 gets this far.
        """
        try:
            choice, usage = answer.choices[0], answer.usage
            content = choice.message.content or ""
            text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        except (AttributeError, IndexError, TypeError):
            raise self._endpoint.unusable(f"the answer is not a chat completion: {answer}") from None
        tokens = [getattr(usage, name, None) for name in ("prompt_tokens", "completion_tokens")]
        return Reply(text, tokens[0], tokens[1], cut_short=choice.finish_reason == "length")
