"""The little HTTP that the Pods' programs, the hosts outside and the kubelet speak."""

import contextlib
import re
import socket
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.envs.k8s_incident.dataplane.sockets import SocketLoop

_HEADER = re.compile(r"^([\w-]+): *(.*?)\r?$", re.MULTILINE)
_MAX_REPLY_BYTES = 4096


class HttpMessage(NamedTuple):
    """The head of a request or a response."""

    words: list[str]
    """The words of its first line: a method or a version, then a path or a status."""
    headers: dict[str, str]
    """The headers, by their names in small letters."""


def read_head(data: bytes) -> HttpMessage | None:
    """Return the head of a message, or None if more of it is to come. Any other first line is a whole message."""
    first, line_end, rest = data.decode("latin-1").partition("\n")
    head, *body = re.split(r"^\r?\n", rest, maxsplit=1, flags=re.MULTILINE)
    if first.strip("\r").isprintable() and not (line_end and (body or "HTTP/" not in first)):
        return None
    words = first.split() if "HTTP/" in first and first.strip("\r").isprintable() else []
    return HttpMessage(words if words[1:] else [], {name.lower(): value for name, value in _HEADER.findall(head)})


def response(status: int, body: str, headers: Mapping[str, str]) -> bytes:
    """Return a whole response, after which the connection is closed."""
    fields = {"Content-Type": "text/plain", **headers, "Content-Length": len(body.encode()), "Connection": "close"}
    lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", *(f"{name}: {value}" for name, value in fields.items())]
    return "\r\n".join([*lines, "", body]).encode()


def get(
    loop: SocketLoop, network: NetworkNamespace, place: tuple[str, int], path: str, headers: Mapping[str, str]
) -> HttpMessage:
    """Make a request from a namespace, and return the head of the response. Raises `OSError`."""
    lines = [f"GET {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    with loop.connected(network, socket.SOCK_STREAM, place) as client:
        client.send("\r\n".join(lines).encode(), socket.MSG_NOSIGNAL)
        with contextlib.suppress(OSError):  # Or a server of another protocol, such as CoreDNS, would wait for more.
            client.shutdown(socket.SHUT_WR)
        data = b""
        while len(data) < _MAX_REPLY_BYTES and not read_head(data) and (more := loop.receive(client)):
            data += more
    if not ((head := read_head(data)) and head.words and head.words[1].isdecimal()):
        raise ConnectionError(0, "malformed HTTP response")
    return head
