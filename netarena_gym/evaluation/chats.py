"""An episode as the steps that training data is made of, and those steps as chat messages."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from netarena_gym.core.episode import Episode, Turn
from netarena_gym.core.messages import TOOL, TOOL_NAME, Exchange, FunctionCall, Messages, build_chat

Row = dict[str, Any]
"""One line of an exported file."""


class ChatStep(NamedTuple):
    """One reply of an episode, and the observation that followed it."""

    text: str
    """The reply as plain text."""
    commands: str
    """The commands that ran, which is empty if the reply was unreadable."""
    reason: str | None
    observation: str
    correction: str | None = None
    """The right commands, if the reply is one of the oracle's mistakes."""

    def corrected(self) -> "ChatStep":
        """Return the reply that should have stood in a mistake's place. It has the same reason."""
        commands = self.correction or self.commands
        before, _, after = self.text.rpartition(self.commands)
        return ChatStep(before + commands + after, commands, self.reason, "")


def steps_of(episode: Episode, reasons: bool) -> list[ChatStep]:
    """Return every step of an episode, with or without the oracle's reasons."""
    return [_step(turn, reasons) for turn in episode.turns]


def _step(turn: Turn, reasons: bool) -> ChatStep:
    """Return a turn as a step."""
    commands = "\n".join(effect.command for effect in turn.effects)
    if turn.reason and not reasons:
        return ChatStep(commands, commands, None, turn.observation, turn.correction)
    return ChatStep(turn.action or turn.content or "", commands, turn.reason, turn.observation, turn.correction)


def readable(steps: Sequence[ChatStep]) -> list[ChatStep]:
    """Return the steps without the unreadable ones, which changed nothing."""
    return [step for step in steps if step.commands]


def without_mistakes(steps: Sequence[ChatStep]) -> Iterator[ChatStep]:
    """Yield the steps as if each mistake had been right at once, so that no reason speaks of an error that is gone."""
    mistake: ChatStep | None = None
    for step in steps:
        if not step.correction:
            yield mistake.corrected()._replace(observation=step.observation) if mistake else step
        mistake = step if step.correction else None


class ChatWriter(NamedTuple):
    """Writes steps as messages, in which replies are plain text or calls of the tool `run`."""

    tool_calls: bool

    def messages(self, brief: str, steps: Sequence[ChatStep]) -> Messages:
        """Return the brief, and then two messages for each step: the reply and the observation."""
        return build_chat(brief, map(self._exchange, steps))

    def reply(self, step: ChatStep) -> Messages:
        """Return a step's reply alone."""
        return self.messages("", [step])[1:2]

    def row(self, **columns: Messages) -> Row:
        """Return a row with these columns, and with the tool's schema if the replies call it."""
        return {**columns, **({"tools": [TOOL]} if self.tool_calls else {})}

    def _exchange(self, step: ChatStep) -> Exchange:
        """Return a step as `build_chat` takes it. A call's message has the oracle's reason, and no other words."""
        if not (self.tool_calls and step.commands):
            return Exchange(step.text, step.observation)
        call = FunctionCall(TOOL_NAME, json.dumps({"command": step.commands}))
        return Exchange(step.reason or "", step.observation, (call,))
