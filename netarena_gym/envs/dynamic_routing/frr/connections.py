"""BGP's TCP connections. The kernel runs them by the real clock, so what it holds back must be seen and sent on."""

import contextlib
import fcntl
import socket
import struct
import termios
from collections.abc import Iterable, Iterator

from netarena_gym.sandbox.daemon import Daemon

Ends = frozenset[tuple[str, int]]

_ESTABLISHED = 1
_TCP_INFO = struct.Struct("BxBBB")  # The state, and the counts of retransmissions, probes and back-offs.


def hurry(daemons: Iterable[Daemon]) -> None:
    """Send what waits for an acknowledgement, and the acknowledgements that wait for a timer."""
    for _, connection in _established(daemons):
        for option in (socket.TCP_NODELAY, socket.TCP_QUICKACK):
            connection.setsockopt(socket.IPPROTO_TCP, option, 1)


def undelivered(daemons: Iterable[Daemon]) -> dict[Ends, int]:
    """The connections that hold data which the other end has not got, and how often the kernel has tried again."""
    tries: dict[Ends, int] = {}
    for ends, connection in _established(daemons):
        if any(fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4))):
            tries[ends] = max(tries.get(ends, 0), *_info(connection)[1:])
    return tries


def cut(daemons: Iterable[Daemon], doomed: set[Ends]) -> None:
    """End both sides of these connections, as hold timers would."""
    for ends, connection in _established(daemons):
        if ends in doomed:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.shutdown(socket.SHUT_RD)


def _established(daemons: Iterable[Daemon]) -> Iterator[tuple[Ends, socket.socket]]:
    for daemon in daemons:
        for connection in daemon.tcp_sockets():
            with contextlib.suppress(OSError):  # It has just been reset.
                if _info(connection)[0] == _ESTABLISHED:
                    yield frozenset([connection.getsockname(), connection.getpeername()]), connection


def _info(connection: socket.socket) -> tuple[int, ...]:
    return _TCP_INFO.unpack(connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size))
