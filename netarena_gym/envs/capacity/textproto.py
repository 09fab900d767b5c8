"""Protocol Buffers' text format, read without a schema. The `protobuf` package cannot do that."""

import codecs
import itertools
import re
from typing import NamedTuple

_TOKEN = re.compile(r"""[\w.+-]+|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|#.*|\S""")
_CLOSERS = {"{": "}", "<": ">"}
_QUOTES = "\"'"
_DEEPEST = 32


class Field(NamedTuple):
    name: str
    value: "str | list[Field]"
    """A message's fields, or a scalar's text with any quotes and escapes undone."""
    place: int
    """See `Document.error`."""


class TextError(ValueError):
    """Its message starts with the line."""


class Document:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens: list[str] = [token for token in _TOKEN.findall(text) if token[0] != "#"]
        self._tokens.append("")
        self.fields, _ = self._message(0, "", 0)

    def error(self, place: int, problem: str) -> TextError:
        """Lines are counted only now, which keeps reading a good file fast."""
        starts = (match.start() for match in _TOKEN.finditer(self._text) if match[0][0] != "#")
        offset = next(itertools.islice(starts, place, None), len(self._text.rstrip()))
        line = self._text.count("\n", 0, offset) + 1
        return TextError(f"line {line}: {problem}")

    def _message(self, at: int, closer: str, depth: int) -> tuple[list[Field], int]:
        if depth > _DEEPEST:
            raise self.error(at - 1, f"messages are nested more than {_DEEPEST} deep")
        tokens, opening = self._tokens, at - 1
        fields = []
        while (name := tokens[at]) != closer:
            if not name.isidentifier():
                if not name:
                    raise self.error(opening, f"this {tokens[opening]!r} is never closed: is the file cut short?")
                raise self._unexpected(at, "a field's name")
            place = at
            at += 2 if tokens[at + 1] == ":" else 1
            if tokens[at] == "[":
                at += 1
                while tokens[at] != "]":
                    place = at
                    value, at = self._value(at, depth)
                    fields.append(Field(name, value, place))
                    if tokens[at] not in (",", "]"):
                        raise self._unexpected(at, "',' or ']'")
                    at += tokens[at] == ","
                at += 1
            elif at == place + 1 and tokens[at] not in _CLOSERS:
                raise self.error(place, f"expected ':' or '{{' after {name[:40]!r}")
            else:
                value, at = self._value(at, depth)
                fields.append(Field(name, value, place))
            if tokens[at] in (",", ";"):
                at += 1
        return fields, at + 1

    def _value(self, at: int, depth: int) -> tuple[str | list[Field], int]:
        token = self._tokens[at]
        if token in _CLOSERS:
            return self._message(at + 1, _CLOSERS[token], depth + 1)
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

    def _unescape(self, text: str, place: int) -> str:
        """An octal or hexadecimal escape is one byte of UTF-8."""

        def byte_string(match: re.Match[bytes]) -> bytes:
            if match[1][:1] in b"uU":
                return chr(int(match[1][1:], 16)).encode()
            if not re.fullmatch(rb"""[0-3]?[0-7]{1,2}|x\w+|[abfnrtv\\'"]""", match[1]):
                raise ValueError(match[0])
            number = re.fullmatch(rb"x(\w+)", match[1])
            return bytes([int(number[1], 16)]) if number else codecs.decode(match[0], "unicode_escape").encode("latin1")

        try:
            return re.sub(rb"\\([0-7]{1,3}|x[0-9a-fA-F]{1,2}|u\w{4}|U\w{8}|.)", byte_string, text.encode()).decode()
        except (ValueError, OverflowError):
            raise self.error(place, "this string has an escape that is not valid") from None

    def _unexpected(self, at: int, wanted: str) -> TextError:
        token = self._tokens[at]
        if token in ('"', "'"):
            return self.error(at, "this string is never closed")
        return self.error(at, f"expected {wanted}, not {repr(token[:40]) if token else 'the end of the file'}")
