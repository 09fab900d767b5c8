"""Varying a plan's commands, and deriving mistakes from them, by an environment's tables of patterns."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from netarena_gym.core.plan import Citation, PlannedAction, Remark, WrongTurn, quote, say

Spellings = Mapping[str, Sequence[str]]
"""Patterns of commands that only read, each with replacements that show the same things."""


class Slip(NamedTuple):
    """A way to get a command wrong, so that it fails and changes nothing."""

    pattern: str
    replacement: str
    error: str
    """A word or a phrase of the error message."""
    lesson: str
    is_write: bool = False


def with_habits(
    plan: Sequence[PlannedAction], rng: random.Random | None, spellings: Spellings, slips: Sequence[Slip]
) -> list[PlannedAction]:
    """Return a plan with the mistakes that its actions allow. With `rng`, its looks are reordered and respelled too."""
    chosen = {pattern: rng.choice([r"\g<0>", *others]) for pattern, others in spellings.items()} if rng else {}

    def respelled(line: str) -> str:
        """Return a command as it is written throughout this episode."""
        pattern = next((each for each in chosen if re.search(each, line)), None)
        return re.sub(pattern, chosen[pattern], line) if pattern else line

    def recited(remark: Remark) -> Remark:
        """Return a remark that cites the commands as they are written."""
        parts = (
            part.model_copy(update={"command": respelled(part.command)}) if isinstance(part, Citation) else part
            for part in remark.parts
        )
        return Remark(parts=tuple(parts), otherwise=remark.otherwise and recited(remark.otherwise))

    result = []
    for step in plan:
        lines = step.action.split("\n")
        if rng and step.is_unordered:
            rng.shuffle(lines)
        changes = {
            "action": "\n".join(map(respelled, lines)),
            "reason": tuple(map(recited, step.reason)),
            "wrong_turns": (*step.wrong_turns, *_mistakes(lines if step.is_unordered else lines[:1], slips)),
        }
        result.append(step.model_copy(update=changes))
    return result


def _mistakes(lines: Sequence[str], slips: Sequence[Slip]) -> Iterator[WrongTurn]:
    """Yield, for each slip, the first of these commands that it applies to, gone wrong."""
    for slip in slips:
        if line := next((each for each in lines if re.search(slip.pattern, each)), None):
            botched = re.sub(slip.pattern, slip.replacement, line, count=1)
            lesson = say("That failed with ", quote(botched, slip.error), f". {slip.lesson}")
            yield WrongTurn(action=botched, lesson=lesson, is_write=slip.is_write)
