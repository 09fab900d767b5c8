"""Making untrusted output fit to show to a model or a terminal."""

import re
import reprlib
from collections.abc import Sequence

from netarena_gym.core.limits import OUTPUT_CHARACTERS

# Control characters other than tab and newline, bidirectional overrides, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Replace whatever could drive a terminal, or cannot be encoded, with its visible escape."""
    return _UNPRINTABLE.sub(_escape, text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Return `printable(text)` with its tabs and line breaks as escapes too, for a name in a table or a title."""
    return re.sub("[\t\n\u2028\u2029]", _escape, printable(text))


def quoted(value: object, limit: int = 60) -> str:
    """Return a user's value as `repr` shows it, for a message: on one line, and cut to about `limit` characters."""
    short = reprlib.Repr()
    short.maxstring = short.maxother = limit
    short.maxlevel, short.maxlist, short.maxtuple, short.maxdict = 3, 12, 12, 12
    text = one_line(short.repr(value))
    return text if len(text) <= limit else f"{text[:limit]}..."


def _escape(match: re.Match[str]) -> str:
    """Return the matched character as Python writes it in a string, such as `\\x1b`."""
    return ascii(match[0])[1:-1]


def clip(text: str, limit: int = OUTPUT_CHARACTERS, already_cut: int = 0) -> str:
    """Cut `text` in the middle to at most `limit` characters, and say so.

    `already_cut` is how much the caller has dropped from the middle before.
    """
    if len(text) <= limit and not already_cut:
        return text
    notice = "\n[... output cut: {:,} characters left out ...]\n"
    kept = min(len(text), limit - len(notice.format(len(text) + already_cut))) // 2
    return text[:kept] + notice.format(len(text) + already_cut - 2 * kept) + text[len(text) - kept :]


def at_most(lines: Sequence[str], limit: int) -> list[str]:
    """Return the first `limit` lines, and a line that counts the rest."""
    if len(lines) <= limit:
        return list(lines)
    return [*lines[:limit], f"... and {len(lines) - limit} more like these"]
