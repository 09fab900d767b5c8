"""Agents that are given chat messages and nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from pydantic import Field

from netarena_gym.agents.base import Agent, EndpointError
from netarena_gym.agents.prompts import Style
from netarena_gym.core.errors import blame
from netarena_gym.core.messages import Messages, Reply
from netarena_gym.core.options import Count, validated
from netarena_gym.core.task import Frozen

_CHARACTERS_PER_TOKEN = 2.5  # Addresses and tables take far more tokens than prose.


class ContextOverflowError(Exception):
    """The messages are too long for the model, which will be asked again with fewer."""


class PromptSettings(Frozen):
    style: Style = "zero-shot"
    examples: Count = Field(default=2, ge=1, le=16)
    """How many the few-shot style shows."""
    context_tokens: Count | None = Field(default=None, ge=1)
    """The most that a prompt and its reply may take together."""


class SamplingSettings(PromptSettings):
    temperature: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    max_tokens: Count = Field(default=1024, ge=1)


class ChatAgent(Agent, ABC):
    """A model. Styles and shortening are done for it, and it never sees the task or the solution."""

    settings_type: type[PromptSettings] = PromptSettings
    settings: PromptSettings = PromptSettings()

    def __init__(self, name: str = "", **settings: Any) -> None:
        self.name = name or self.name or type(self).__name__
        self.settings = validated(self.settings_type, settings, f"setting of {self.name}")

    @abstractmethod
    def complete(self, messages: Messages, seed: int) -> Reply:
        """The next reply. `seed` is for sampling. May raise `ContextOverflowError` or `EndpointError`."""

    def conversation(self) -> Callable[[Messages, int], Reply]:
        """What completes one episode's turns. Override it to keep something from one turn to the next."""
        return self.complete

    def identity(self) -> dict[str, Any]:
        return {**super().identity(), **self.settings.model_dump(mode="json")}

    def _refuse_if_too_long(self, messages: Messages, reply_tokens: int = 0) -> None:
        """For agents whose tokenizer is out of reach."""
        estimate = sum(len(message["content"]) for message in messages) / _CHARACTERS_PER_TOKEN + reply_tokens
        if self.settings.context_tokens and estimate > self.settings.context_tokens:
            raise ContextOverflowError(f"about {estimate:.0f} tokens, of {self.settings.context_tokens} allowed")


class FunctionAgent(ChatAgent):
    """A user's function from messages to text."""

    def __init__(self, function: Callable[[Messages], str | Reply], name: str, **settings: Any) -> None:
        super().__init__(name, **settings)
        self._function = function

    def complete(self, messages: Messages, seed: int) -> Reply:
        self._refuse_if_too_long(messages)
        try:
            reply = self._function(messages)
        except (ContextOverflowError, EndpointError):
            raise
        except (TimeoutError, ConnectionError) as error:
            raise EndpointError(f"{self.name} raised {error!r}") from error
        except Exception as error:
            raise ValueError(f"{self.name} raised {blame(error)}") from error
        if not isinstance(reply, str | Reply):
            raise ValueError(f"{self.name} must return its reply as a str, not as {type(reply).__name__}")
        return Reply(reply) if isinstance(reply, str) else reply
