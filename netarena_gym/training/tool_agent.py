"""A local model that is prompted, and read, as TRL's route of tool calls trains it."""

import dataclasses
from typing import Any

from netarena_gym.agents.local import TransformersAgent
from netarena_gym.agents.prompts import Messages
from netarena_gym.core.episode import Reply
from netarena_gym.wrappers.tools import TOOL, call_message, command_in, result_message


class ToolCallingAgent(TransformersAgent):
    def complete(self, messages: Messages, seed: int, *arguments: Any, **settings: Any) -> Reply:
        reply = super().complete(messages, seed, *arguments, **settings)
        return dataclasses.replace(reply, text=command_in(reply.text) or "")

    def _tokenize(self, messages: Messages) -> list[int]:
        brief, *turns = messages
        calls = [(call_message if turn["role"] == "assistant" else result_message)(turn["content"]) for turn in turns]
        return list(
            self._tokenizer.apply_chat_template(
                [brief, *calls], tools=[TOOL], add_generation_prompt=True, return_dict=False
            )
        )
