"""A reply with a reason: wording a plan's remarks from what an episode has shown, and writing them before an action."""

import contextlib
import itertools
import re
import textwrap
from collections.abc import Iterable, Sequence

from netarena_gym.core.actions import read_action
from netarena_gym.core.errors import UnreadableActionError
from netarena_gym.core.limits import OUTPUT_CHARACTERS
from netarena_gym.core.plan import Citation, Remark
from netarena_gym.core.step import Effect
from netarena_gym.core.world import Command

_QUOTE_CHARACTERS = 240
_LONGEST_WHOLE_OUTPUT = OUTPUT_CHARACTERS - 100  # One that was cut is within a few characters of the limit.
_WORD = re.compile(r"\w(?:[\w.:/-]*\w)?")
_RANGE_OF_NODES = re.compile(r"\b([a-z]+)(\d{1,4})-\1(\d{1,4})\b")
# Times and counters differ from one play to the next, and a reason must not.
_UNREPEATABLE = re.compile(
    r"(?:after |time[= ])?\b[\d.]+ ?(?:ms|milliseconds)\b|packets \d+ bytes \d+|^\[\d+:\d+\]|\b\d{4}-\d\d-\d\dT[\d:.]+Z"
    r"|(?<=^udp 17 )\d+|\brefcnt \d+|(?<=^qdisc )(\w+) [0-9a-f]+:"
)


def with_reason(reason: str | None, action: str, language: str = "") -> str:
    """Return a reply that gives a reason and then the action, in a fenced block. Without a reason it is the action."""
    return f"{reason}\n```{language}\n{action}\n```" if reason else action


class Observed:
    """All that an agent has been shown in one episode, against which remarks are checked."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._outputs: dict[str, str] = {}

    def add(self, observation: str, effects: Sequence[Effect] = ()) -> None:
        """Take in the brief, or a step's observation with its commands' effects."""
        ranges = _RANGE_OF_NODES.findall(observation)
        names = (f"{stem}{number}" for stem, first, last in ranges for number in range(int(first), int(last) + 1))
        self._texts += [" ".join(names), observation]
        for effect in (each for each in effects if each.commands):
            self._outputs.update(dict.fromkeys([effect.command, *effect.command.split("\n")], effect.output))

    def reason(self, remarks: Iterable[Remark], action: str) -> str | None:
        """Return the remarks that have been borne out as one paragraph, or `None` if there are none.

        A remark that quotes users' text could change how `action` is read after it. Such a one is left out too.
        """
        sentences: list[str] = []
        for remark in remarks:
            sentence = self._worded(remark)
            if sentence and sentence not in sentences and _leaves_alone(" ".join([*sentences, sentence]), action):
                sentences.append(sentence)
        return " ".join(sentences) or None

    def _worded(self, remark: Remark) -> str:
        """Return the text of a remark if its citations hold and its values have been seen, or else its alternative."""
        pieces = [self._cited(part) if isinstance(part, Citation) else part for part in remark.parts]
        words = (word for part in remark.parts if isinstance(part, str) for word in _WORD.findall(part))
        # A word with a digit is a name, an address or a number, unless it is a term such as IPv6.
        values = (word for word in words if re.search(r"\d", word) and not word[0].isupper())
        if None not in pieces and all(any(_has(text, value) for text in self._texts) for value in values):
            return "".join(filter(None, pieces))
        return self._worded(remark.otherwise) if remark.otherwise else ""

    def _cited(self, citation: Citation) -> str | None:
        """Return the text that a citation adds to its remark, or `None` if it does not hold."""
        if citation.command and citation.command not in self._outputs:
            return None
        texts = [self._outputs[citation.command]] if citation.command else self._texts[::-1]
        lines = [
            line
            for text in texts
            for line in map(_squeezed, _section(text.split("\n"), citation.section))
            if line and line.startswith(citation.start) and all(_has(line, word) for word in citation.words)
            if not (citation.without and citation.without in line)
        ]
        if citation.use == "absent":
            is_whole = not citation.command or len(texts[0]) <= _LONGEST_WHOLE_OUTPUT
            return "" if is_whole and not lines else None
        if not lines:
            return None
        line = lines[-1 if citation.is_last else 0]
        if citation.use == "word":
            return line.split()[:2][-1]
        return f"`{_shortened(line)}`" if citation.use == "quote" else ""


def _has(text: str, phrase: str) -> bool:
    """Return whether a text has a phrase, and not just as a part of a longer name, number or address."""
    return phrase in text and bool(re.search(rf"(?<!\w)(?!(?<=\d\.)\d){re.escape(phrase)}(?!\w|\.\d)", text))


def _squeezed(line: str) -> str:
    """Return a line with single spaces between its words."""
    return " ".join(line.split())


def _section(lines: list[str], heading: str) -> list[str]:
    """Return the lines that are indented under a heading, or all lines if the heading is empty."""
    if not heading:
        return lines
    start = next((number for number, line in enumerate(lines) if _has(line, heading)), None)
    if start is None:
        return []
    indent = len(lines[start]) - len(lines[start].lstrip())
    return list(itertools.takewhile(lambda line: not line[: indent + 1].strip(), lines[start + 1 :]))


def _shortened(line: str) -> str:
    """Return a line as it is quoted, with dots for its times, its counters, its backticks and any long tail."""
    steady = _UNREPEATABLE.sub(lambda match: f"{match[1] or ''} ...", line).replace("`", "...")
    return textwrap.shorten(steady, _QUOTE_CHARACTERS, placeholder=" ...").removeprefix("... ").removeprefix("- ")


def _leaves_alone(reason: str, action: str) -> bool:
    """Return whether an environment's parser is handed the same text with the reason as without it."""
    with contextlib.suppress(UnreadableActionError):
        plain, reasoned = (
            read_action(each, lambda text: [Command(text)]) for each in (action, with_reason(reason, action))
        )
        return plain == reasoned
    return False
