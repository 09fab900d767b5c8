"""A local model that acts through tool calls, in the format that `GRPOArena.environment_factory` trains."""

import dataclasses
from typing import Any

from netarena_gym.agents.local import TransformersAgent
from netarena_gym.core.messages import TOOL, Exchange, Messages, Reply, build_chat
from netarena_gym.wrappers.tools import command_in


class ToolCallingAgent(TransformersAgent):
    """A `TransformersAgent` that sees its episode as tool calls, and whose own calls become its action."""

    def complete(self, messages: Messages, seed: int, *arguments: Any, **settings: Any) -> Reply:
        """Generate a reply, and return the commands of its tool calls as the text, which is empty without any."""
        reply = super().complete(messages, seed, *arguments, **settings)
        return dataclasses.replace(reply, text=command_in(reply.text) or "")

    def _tokenize(self, messages: Messages) -> list[int]:
        """Return the prompt's token IDs, with each action written as a tool call and its output as the result."""
        brief, *turns = (message["content"] for message in messages)
        chat = build_chat(brief, map(Exchange, turns[::2], turns[1::2]), tool_calls=True)
        return list(
            self._tokenizer.apply_chat_template(chat, tools=[TOOL], add_generation_prompt=True, return_dict=False)
        )
