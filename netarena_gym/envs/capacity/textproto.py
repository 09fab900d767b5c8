"""A parser of Protocol Buffers' text format that needs no schema, which the `protobuf` package cannot do without."""

import bisect
import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(r"""[\w.+-]+|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|#.*|\S""")
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(u\w{4}|U\w{8})|(.))")
_LETTER_ESCAPES = dict(zip(b"abfnrtv?\\'\"", b"\a\b\f\n\r\t\v?\\'\"", strict=True))
_CLOSERS = {"{": "}", "<": ">"}
_QUOTES = "\"'"
_MAX_DEPTH = 32


class Field(NamedTuple):
    """One field of a message, with its value."""

    name: str
    value: "str | list[Field]"
    """A message's fields, or a scalar's text with any quotes and escapes undone."""
    position: int
    """The index of its token in the file, from which `TextProto.error` finds the line."""


class TextError(ValueError):
    """A mistake in the text. The message starts with the number of its line."""


class TextProto:
    """One file in the text format. It is split into tokens at once, and parsed as its fields are asked for."""

    def __init__(self, text: str) -> None:
        # No token spans lines, and most lines of a model repeat.
        self._lines = list(map(functools.cache(_tokenise), text.rstrip().split("\n")))
        self._tokens = [*itertools.chain.from_iterable(self._lines), ""]

    def fields(self) -> Iterator[Field]:
        """Yield the outermost fields one by one, since all those of a large file would fill the memory."""
        at = 0
        while self._tokens[at]:
            found: list[Field] = []
            at = self._field(at, found, depth=0)
            yield from found

    def error(self, position: int, problem: str) -> TextError:
        """Return an error that names the line of the token at `position`.

        Lines are counted only here, which keeps reading a good file fast.
        """
        line = bisect.bisect_right(list(itertools.accumulate(map(len, self._lines))), position) + 1
        return TextError(f"line {min(line, len(self._lines))}: {problem}")

    def _message(self, opening: int, depth: int) -> tuple[list[Field], int]:
        """Parse the message whose bracket is at `opening`. Return its fields, and the position after it."""
        if depth > _MAX_DEPTH:
            raise self.error(opening, f"messages are nested more than {_MAX_DEPTH} deep")
        tokens, at = self._tokens, opening + 1
        closer = _CLOSERS[tokens[opening]]
        fields: list[Field] = []
        while tokens[at] != closer:
            if not tokens[at]:
                raise self.error(opening, f"this {tokens[opening]!r} is never closed: is the file cut short?")
            at = self._field(at, fields, depth)
        return fields, at + 1

    def _field(self, position: int, fields: list[Field], depth: int) -> int:
        """Parse a field into `fields`, once for each value if it has a list of them. Return the position after it."""
        tokens, name = self._tokens, self._tokens[position]
        if not name.isidentifier():
            raise self._unexpected(position, "a field's name")
        at = position + (2 if tokens[position + 1] == ":" else 1)
        if tokens[at] == "[":
            at += 1
            while tokens[at] != "]":
                value, end = self._value(at, depth)
                fields.append(Field(name, value, at))
                if tokens[end] not in (",", "]"):
                    raise self._unexpected(end, "',' or ']'")
                at = end + (tokens[end] == ",")
            at += 1
        elif at == position + 1 and tokens[at] not in _CLOSERS:
            raise self.error(position, f"expected ':' or '{{' after {name[:40]!r}")
        else:
            value, at = self._value(at, depth)
            fields.append(Field(name, value, position))
        return at + (tokens[at] in (",", ";"))

    def _value(self, at: int, depth: int) -> tuple[str | list[Field], int]:
        """Parse a message, a bare word or a string. Return it, and the position after it."""
        token = self._tokens[at]
        if token in _CLOSERS:
            return self._message(at, depth + 1)
        if token and (token[0].isalnum() or token[0] in "_.+-"):
            return token, at + 1
        start, text = at, ""
        while len(token) > 1 and token[0] in _QUOTES:  # Adjacent strings are one.
            text += token[1:-1]
            at += 1
            token = self._tokens[at]
        if at == start:
            raise self._unexpected(at, "a value")
        return (self._unescape(text, start) if "\\" in text else text), at

    def _unescape(self, text: str, position: int) -> str:
        """Undo the backslash escapes in a string. An octal or hexadecimal escape is one byte of UTF-8."""
        try:
            return _ESCAPE.sub(_escaped_bytes, text.encode()).decode()
        except (KeyError, ValueError, OverflowError):
            raise self.error(position, "this string has an escape that is not valid") from None

    def _unexpected(self, at: int, wanted: str) -> TextError:
        """Return the error for a token that is not what the grammar needs there."""
        token = self._tokens[at]
        if token in ('"', "'"):
            return self.error(at, "this string is never closed")
        return self.error(at, f"expected {wanted}, not {repr(token[:40]) if token else 'the end of the file'}")


def _tokenise(line: str) -> tuple[str, ...]:
    """Return the tokens of one line, without its comment."""
    return tuple(token for token in _TOKEN.findall(line) if token[0] != "#")


def _escaped_bytes(match: re.Match[bytes]) -> bytes:
    """Return the bytes that one backslash escape stands for."""
    octal, hexadecimal, code_point, other = match.groups()
    if code_point:
        return chr(int(code_point[1:], 16)).encode()
    return bytes([_LETTER_ESCAPES[other[0]] if other else int(octal, 8) if octal else int(hexadecimal, 16)])
