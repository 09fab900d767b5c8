"""The few DNS messages that probes and stand-in servers write and read (RFC 1035)."""

import ipaddress
import socket
import struct
from collections.abc import Callable, Iterator, Sequence

Records = list[str] | None
"""The data of a name's records, or None if no server has answered."""

_TYPES = {"A": 1, "AAAA": 28, "TXT": 16}
_RECURSION_DESIRED, _TRUNCATED, _NO_SUCH_NAME = 0x0100, 0x0200, 3
_RESPONSE_WITH_RECURSION = 0x8180
_NAME_OF_THE_QUESTION, _TIME_TO_LIVE = 0xC00C, 30


def question(number: int, name: str, record: str) -> bytes:
    """Return a query without EDNS, so that an answer of more than 512 bytes needs TCP."""
    labels = (label.encode(errors="replace")[:63] for label in name.split("."))
    packed = b"".join(bytes([len(label)]) + label for label in labels)
    return struct.pack("!3H6x", number, _RECURSION_DESIRED, 1) + packed + struct.pack("!xHH", _TYPES[record], 1)


def is_truncated(reply: bytes) -> bool:
    """Return whether a reply says that the question must be asked again over TCP."""
    return bool(int.from_bytes(reply[2:4]) & _TRUNCATED)


def reply_to(query: bytes, addresses_of: Callable[[str], Sequence[str]], max_bytes: int) -> bytes:
    """Return a server's reply to a query, given the IPv4 addresses of each name. A name without any does not exist.

    Raises:
        IndexError: the query is cut short.
    """
    labels, position = [], 12
    while query[position]:
        labels.append(query[position + 1 : position + 1 + query[position]].decode(errors="replace"))
        position += query[position] + 1
    known, asked = addresses_of(".".join(labels).lower()), query[12 : position + 5]
    given = known if int.from_bytes(asked[-4:-2]) == _TYPES["A"] else ()
    head = struct.pack("!3HIH", _NAME_OF_THE_QUESTION, _TYPES["A"], 1, _TIME_TO_LIVE, 4)
    answers = [head + socket.inet_aton(address) for address in given]
    flags = _RESPONSE_WITH_RECURSION | (0 if known else _NO_SUCH_NAME)
    if 12 + len(asked) + sum(map(len, answers)) > max_bytes:
        flags, answers = flags | _TRUNCATED, []
    return query[:2] + struct.pack("!3H4x", flags, 1, len(answers)) + asked + b"".join(answers)


def records(reply: bytes, record: str) -> Records:
    """Return the records of one type in a reply, or None if it is missing, cut short or a server's failure."""
    if len(reply) < 12 or reply[3] & 0xF not in (0, _NO_SUCH_NAME):
        return None
    try:
        return sorted({_text(data, record) for kind, data in _answers(reply) if kind == _TYPES[record]})
    except (IndexError, ValueError, struct.error):
        return None


def _answers(reply: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the type and the data of each record in a reply's answer section."""
    position = _after_name(reply, 12) + 4
    for _ in range(int.from_bytes(reply[6:8])):
        position = _after_name(reply, position) + 10
        kind, length = struct.unpack_from("!H6xH", reply, position - 10)
        yield kind, reply[position : position + length]
        position += length


def _after_name(message: bytes, position: int) -> int:
    """Return the position after a name, which ends with an empty label or with a pointer."""
    while 0 < message[position] < 0xC0:
        position += message[position] + 1
    return position + (2 if message[position] else 1)


def _text(data: bytes, record: str) -> str:
    """Return a record's data: an address, or the strings of a TXT record joined."""
    if record != "TXT":
        return str(ipaddress.ip_address(data))
    text = b""
    while data:
        text, data = text + data[1 : data[0] + 1], data[data[0] + 1 :]
    return text.decode(errors="replace")
