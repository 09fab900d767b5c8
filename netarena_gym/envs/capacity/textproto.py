"""A parser of Protocol Buffers' text format that needs no schema, which the `protobuf` package cannot do without."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

_TOKEN = re.compile(r"""[\w.+-]+|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'|#.*|\S""")
_ESCAPE = re.compile(
    rb"\\(?:([0-7]{1,3})|[xX]([0-9a-fA-F]{1,2})|(u[dD][89abAB]\w\w\\u\w{4}|u\w{4}|U\w{8})|(.))"  # A pair, or one.
)
_LETTER_ESCAPES = dict(zip(b"abfnrtv?\\'\"", b"\a\b\f\n\r\t\v?\\'\"", strict=True))
_TYPE_NAME = re.compile(r"[\w.+~!$&()*,;=%/-]+")
_CLOSERS = {"{": "}", "<": ">"}
_QUOTES = "\"'"
MAX_DEPTH, MAX_VALUES_IN_A_MESSAGE = 100, 100_000
_MAX_DIGITS = 400
_BLOCK, _LONG_LINE = 1 << 18, 1000


class Field(NamedTuple):
    """One field of a message, with its value."""

    name: str
    """For an extension, or the content of an `Any`, the type's name in square brackets."""
    value: "str | list[Field]"
    """A message's fields, or a scalar's text with any quotes and escapes undone."""
    line: int


class TextError(ValueError):
    """A mistake in the text. The message starts with the number of its line."""


def error_at(line: int, problem: str) -> TextError:
    """Return the error for a mistake on a line."""
    return TextError(f"line {line}: {problem}")


def parse_number(text: str) -> Decimal:
    """Return a decimal, octal, hexadecimal or floating-point number. Raises `ValueError` or `ArithmeticError`."""
    if len(text) > _MAX_DIGITS:
        raise ValueError("too long for a number")
    digits = text.lstrip("+-").lower()
    if digits.startswith("0x"):
        return Decimal(int(text, 16))
    if digits.startswith("0") and digits.isdigit():
        return Decimal(int(text, 8))
    return Decimal(text.lower().removesuffix("f"))


class TextProto:
    """One file in the text format. It is read only as far as its fields are asked for."""

    def __init__(self, text: str) -> None:
        self._next = itertools.chain.from_iterable(_tokens_by_line(text.rstrip())).__next__
        self._token, self._line = self._next()
        self._values_left = MAX_VALUES_IN_A_MESSAGE

    def fields(self) -> Iterator[Field]:
        """Yield the outermost fields one by one, since all those of a large file would fill the memory."""
        while self._token:
            for field in self._field(depth=0):
                self._values_left = MAX_VALUES_IN_A_MESSAGE
                yield field

    def _take(self) -> str:
        """Return the present token, and move on to the next."""
        token = self._token
        self._token, self._line = self._next()
        return token

    def _message(self, depth: int) -> list[Field]:
        """Parse a message, from its opening bracket."""
        line, opening = self._line, self._take()
        if depth > MAX_DEPTH:
            raise error_at(line, f"messages are nested more than {MAX_DEPTH} deep")
        closer = _CLOSERS[opening]
        fields: list[Field] = []
        while self._token != closer:
            if not self._token:
                raise error_at(line, f"this {opening!r} is never closed: is the file cut short?")
            fields += self._field(depth)
        self._token, self._line = self._next()
        return fields

    def _field(self, depth: int) -> Iterable[Field]:
        """Parse a field, which is there once for each value if it has a list of them."""
        name, line = self._token, self._line
        if name == "[":
            name = self._type_name()
        elif not name.isidentifier() and not name.isdigit():  # A field that the writer did not know has its number.
            raise self._unexpected("a field's name")
        self._token, self._line = self._next()
        if self._token == ":":
            self._token, self._line = self._next()
        elif self._token not in _CLOSERS and self._token != "[":
            raise error_at(line, f"expected ':' or '{{' after {name[:40]!r}")
        if self._token == "[":
            return self._list(name, depth)
        field = Field(name, self._value(depth), line)
        if self._token in (",", ";"):
            self._take()
        return (field,)

    def _list(self, name: str, depth: int) -> Iterator[Field]:
        """Parse a list, and yield a field for each of its values."""
        self._take()
        while self._token != "]":
            line = self._line
            yield Field(name, self._value(depth), line)
            if self._token == ",":
                self._take()
            elif self._token != "]":
                raise self._unexpected("',' or ']'")
        self._take()
        if self._token in (",", ";"):
            self._take()

    def _type_name(self) -> str:
        """Parse the name of an extension or the URL of an `Any`, up to its closing bracket."""
        name = self._take()
        while self._token != "]" or name == "[":
            if not _TYPE_NAME.fullmatch(self._token) or len(name) > _LONG_LINE:
                raise self._unexpected("an extension's name and ']'")
            name += self._take()
        return f"{name}]"

    def _value(self, depth: int) -> str | list[Field]:
        """Parse a message, a bare word or a string."""
        token = self._token
        self._values_left -= 1
        if self._values_left < 0:
            raise error_at(self._line, f"this message has more than {MAX_VALUES_IN_A_MESSAGE:,} values")
        if token in _CLOSERS:
            return self._message(depth + 1)
        sign = self._take() if token == "-" else ""  # It may stand apart from its number.
        if (token := self._token) and (token[0].isalnum() or token[0] in "_.+-"):
            self._token, self._line = self._next()
            return sign + token
        line, parts = self._line, []
        while len(self._token) > 1 and self._token[0] in _QUOTES and not sign:  # Adjacent strings are one.
            parts.append(self._take()[1:-1])
        if not parts:
            raise self._unexpected("a value")
        return _unescaped(parts, line) if "\\" in (text := "".join(parts)) else text

    def _unexpected(self, wanted: str) -> TextError:
        """Return the error for a token that is not what the grammar needs here."""
        if (token := self._token) in ('"', "'"):
            return error_at(self._line, "this string is never closed")
        return error_at(self._line, f"expected {wanted}, not {repr(token[:40]) if token else 'the end of the file'}")


def _tokens_by_line(text: str) -> Iterator[Iterable[tuple[str, int]]]:
    """Yield the tokens of each line with its number, and then empty tokens for ever. No token spans lines."""
    tokenise = functools.lru_cache(maxsize=4096)(lambda line: tuple(_tokens(line)))  # Most lines of a model repeat.
    start = number = 0
    while start <= len(text):
        end = found if (found := text.find("\n", start + _BLOCK)) >= 0 else len(text)
        for line in text[start:end].split("\n"):
            number += 1
            if line:
                yield zip(tokenise(line) if len(line) < _LONG_LINE else _tokens(line), itertools.repeat(number))
        start = end + 1
    yield itertools.repeat(("", number))


def _tokens(line: str) -> Iterator[str]:
    """Yield the tokens of one line, without its comment."""
    return (token for match in _TOKEN.finditer(line) if (token := match[0])[0] != "#")


def _unescaped(parts: list[str], line: int) -> str:
    """Join strings, and undo their escapes. A field may hold bytes that are not UTF-8, which become lone surrogates."""
    try:
        return b"".join(_ESCAPE.sub(_escaped_bytes, part.encode()) for part in parts).decode(errors="surrogateescape")
    except (KeyError, ValueError, OverflowError):
        raise error_at(line, "this string has an escape that is not valid") from None


def _escaped_bytes(match: re.Match[bytes]) -> bytes:
    """Return the bytes that one backslash escape stands for. An octal or hexadecimal escape is one byte."""
    octal, hexadecimal, code_points, other = match.groups()
    if code_points:
        text = "".join(chr(int(each[1:], 16)) for each in code_points.split(b"\\"))
        return text.encode("utf-16", "surrogatepass").decode("utf-16").encode()
    return bytes([_LETTER_ESCAPES[other[0]] if other else int(octal, 8) if octal else int(hexadecimal, 16)])
