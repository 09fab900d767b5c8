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
    """The error for messages that are too long for the model, which is then asked again with fewer."""


class PromptSettings(Frozen):
    """The settings of every chat agent, which decide what its prompts hold."""

    style: Style = "zero-shot"
    examples: Count = Field(default=2, ge=1, le=16)
    """How many solved examples the few-shot style shows."""
    context_tokens: Count | None = Field(default=None, ge=1)
    """The most tokens that a prompt and its reply may take together."""


class SamplingSettings(PromptSettings):
    """The settings of a chat agent whose sampling we control."""

    temperature: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    max_tokens: Count = Field(default=1024, ge=1)


class ChatAgent(Agent, ABC):
    """The base class of language models: it turns chat messages into a reply. Subclasses define `complete()`.

    The prompting style is applied for it, and a history that is too long is shortened for it. It never sees the task or
    the solution.

    Args:
        name: what runs and reports call it. By default, the class's `name`, or else the name of the class.
        settings: the fields of `settings_type`. All chat agents take `style`, `examples` and `context_tokens`.

    Attributes:
        settings_type: the pydantic model that checks the settings.
        settings: the checked settings.
    """

    settings_type: type[PromptSettings] = PromptSettings
    settings: PromptSettings = PromptSettings()

    def __init__(self, name: str = "", **settings: Any) -> None:
        self.name = name or self.name or type(self).__name__
        self.settings = validated(self.settings_type, settings, f"setting of {self.name}")

    @abstractmethod
    def complete(self, messages: Messages, seed: int) -> Reply:
        """Return the model's next reply.

        Args:
            messages: the chat so far, as dicts with `role` and `content`. The last holds the latest observation.
            seed: a seed for sampling.

        Returns:
            The reply, with its token counts if they are known.

        Raises:
            ContextOverflowError: the messages are too long, and a shorter form should be tried.
            EndpointError: the model gave no answer, and the episode should not be scored.
        """

    def conversation(self) -> Callable[[Messages, int], Reply]:
        """Begin an episode. Override this to keep something, such as a cache, from one turn to the next.

        Returns:
            A function like `complete()`, which is called for each turn of that one episode.
        """
        return self.complete

    def identity(self) -> dict[str, Any]:
        """Describe all that decides how the agent plays.

        Returns:
            Its name and its settings, as JSON data.
        """
        return {**super().identity(), **self.settings.model_dump(mode="json")}

    def _refuse_if_too_long(self, messages: Messages, reply_tokens: int = 0) -> None:
        """Raise `ContextOverflowError` if the messages and a reply seem to exceed `context_tokens`.

        The length is estimated from the characters, for agents whose tokenizer is out of reach.
        """
        estimate = sum(len(message["content"]) for message in messages) / _CHARACTERS_PER_TOKEN + reply_tokens
        if self.settings.context_tokens and estimate > self.settings.context_tokens:
            raise ContextOverflowError(f"about {estimate:.0f} tokens, of {self.settings.context_tokens} allowed")


class FunctionAgent(ChatAgent):
    """A chat agent made from a user's function, which takes messages and returns a reply."""

    def __init__(self, function: Callable[[Messages], str | Reply], name: str, **settings: Any) -> None:
        super().__init__(name, **settings)
        self._function = function

    def complete(self, messages: Messages, seed: int) -> Reply:
        """Return the function's reply. Its timeouts and connection errors become `EndpointError`."""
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
