"""JSON messages over a Unix socket. Pickle is never used, since the other end may have run untrusted code."""

import json
import socket
import struct
from typing import Any

_LENGTH = struct.Struct("!I")
_MAX_BYTES = 256 * 1024 * 1024


class Channel:
    """One end of a connection that carries JSON messages, each with its length in front."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection

    def send(self, message: object) -> None:
        """Send a message as JSON, after its length."""
        body = json.dumps(message, separators=(",", ":")).encode()
        self.socket.sendall(_LENGTH.pack(len(body)) + body, socket.MSG_NOSIGNAL)

    def receive(self) -> Any:
        """Wait for the next message and return it. Raises `EOFError` once the other end has gone."""
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        if length > _MAX_BYTES:
            raise EOFError(f"a message of {length} bytes is past all bounds")
        return json.loads(self._read(length))

    def _read(self, count: int) -> bytearray:
        """Read exactly `count` bytes."""
        data = bytearray(count)
        missing = memoryview(data)
        while missing:
            received = self.socket.recv_into(missing)
            if not received:
                raise EOFError("the other end has closed")
            missing = missing[received:]
        return data
