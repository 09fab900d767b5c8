"""The oracle's plan as data: its actions, what it may say before each, and the wrong turns that it may take.

A plan is written from the answer, before any command has run. So a remark names the lines of output that it rests on,
and is made only if the episode has shown them: see `Observed`.
"""

from collections.abc import Iterable
from typing import Any, Literal

from netarena_gym.core.task import Frozen

ANY_OUTPUT = ""
"""In place of a command: the brief and every observation."""


class Citation(Frozen):
    """A line of output that a remark rests on.

    Attributes:
        use: `quote` puts the line into the remark, and `word` only its second word. `shown` adds no text, and nor
            does `absent`, which demands that the command has run and that its whole output has no such line.
        command: the line of an earlier action whose latest output is searched, or `ANY_OUTPUT`.
        words: the words or phrases that the line has.
        without: a phrase that it does not have.
        start: how the line starts.
        section: search only the lines that are indented under this one.
        is_last: take the last line that fits, and not the first.
    """

    use: Literal["quote", "word", "shown", "absent"]
    command: str
    words: tuple[str, ...] = ()
    without: str = ""
    start: str = ""
    section: str = ""
    is_last: bool = False


class Remark(Frozen):
    """A sentence or two of a reason, and what to say instead if the episode has not borne them out."""

    parts: tuple[str | Citation, ...]
    otherwise: "Remark | None" = None


Reason = tuple[Remark, ...]


class WrongTurn(Frozen):
    """A harmless action that leads nowhere, and what the oracle learns from it.

    A false lead is a sensible check with a `reason` of its own. A mistake has none: it is a failed try at the action
    that follows.
    """

    action: str
    lesson: Remark
    reason: Reason = ()
    is_write: bool = False
    """Whether strict grading may count it as a wasted write."""

    @property
    def is_mistake(self) -> bool:
        """Whether no model should learn to send it."""
        return not self.reason


class PlannedAction(Frozen):
    """One of the oracle's actions, with its reason and the wrong turns that may come before it."""

    action: str
    reason: Reason = ()
    wrong_turns: tuple[WrongTurn, ...] = ()
    is_unordered: bool = False
    """Whether its lines only read, and may run in any order."""
    language: str = ""
    """The label of the fenced block that holds it after a reason."""


def say(*parts: str | Citation, otherwise: Remark | None = None) -> Remark:
    """Return a remark that is made of these texts and citations."""
    return Remark(parts=parts, otherwise=otherwise)


def quote(command: str, *words: str, **fields: Any) -> Citation:
    """Return a citation that quotes the line of a command's output which has these words. See `Citation`."""
    return Citation(use="quote", command=command, words=words, **fields)


def shown(command: str, *words: str, start: str = "", section: str = "") -> Citation:
    """Return the condition that a line of a command's output has these words."""
    return Citation(use="shown", command=command, words=words, start=start, section=section)


def absent(command: str, *words: str, start: str = "", section: str = "") -> Citation:
    """Return the condition that a command has run, and that no line of its output has these words."""
    return Citation(use="absent", command=command, words=words, start=start, section=section)


def looking(lines: Iterable[str], *reason: Remark) -> PlannedAction:
    """Return an action whose lines only read."""
    return PlannedAction(action="\n".join(lines), reason=reason, is_unordered=True)


def doing(lines: Iterable[str], *reason: Remark) -> PlannedAction:
    """Return an action whose lines must run in their order."""
    return PlannedAction(action="\n".join(lines), reason=reason)


def listed(names: Iterable[str], limit: int = 5, conjunction: str = "and") -> str:
    """Return names as a sentence has them: `a, b and c`, or past the limit, `a, b and others`."""
    unique = list(dict.fromkeys(names))
    *first, last = unique if len(unique) <= limit else [*unique[: limit - 1], "others"]
    return f"{', '.join(first)} {conjunction} {last}" if first else last
