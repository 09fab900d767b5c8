"""Control of BGP's TCP connections.

The kernel runs them by the real clock, not the daemons' clock. So data that it holds back must be detected and pushed
out before the network can be called converged.
"""

import contextlib
import fcntl
import socket
import struct
import termios
from collections.abc import Container, Iterable, Iterator

from netarena_gym.sandbox.daemon import Daemon

Ends = frozenset[tuple[str, int]]
"""A connection, as the addresses and ports of its two ends."""

_ESTABLISHED = 1
_TCP_INFO = struct.Struct("BxBBB")  # The state, and the counts of retransmissions, probes and back-offs.


def flush(daemons: Iterable[Daemon]) -> None:
    """Make the kernel send at once any data and acknowledgements that it is delaying."""
    for _, connection in _established(daemons):
        for option in (socket.TCP_NODELAY, socket.TCP_QUICKACK):
            connection.setsockopt(socket.IPPROTO_TCP, option, 1)


def undelivered(daemons: Iterable[Daemon]) -> dict[Ends, int]:
    """Return the connections with unacknowledged data, each with how often the kernel has retried."""
    tries: dict[Ends, int] = {}
    for ends, connection in _established(daemons):
        if any(fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4))):
            tries[ends] = max(tries.get(ends, 0), *_info(connection)[1:])
    return tries


def opening(daemon: Daemon, peers: Container[str]) -> set[Ends]:
    """Return a daemon's connections that carry no session yet, given the addresses of its established `peers`."""
    return {ends for ends, _ in _established([daemon], without=peers)}


def cut(daemons: Iterable[Daemon], chosen: set[Ends]) -> None:
    """Reset both sides of the chosen connections, as their hold timers would."""
    for ends, connection in _established(daemons):
        if ends in chosen:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.shutdown(socket.SHUT_RD)


def _established(daemons: Iterable[Daemon], without: Container[str] = ()) -> Iterator[tuple[Ends, socket.socket]]:
    """Yield each established TCP connection of these daemons with its socket, `without` those to some addresses."""
    for daemon in daemons:
        for connection in daemon.tcp_sockets():
            with contextlib.suppress(OSError):  # It has just been reset.
                if _info(connection)[0] == _ESTABLISHED and connection.getpeername()[0] not in without:
                    yield frozenset([connection.getsockname(), connection.getpeername()]), connection


def _info(connection: socket.socket) -> tuple[int, ...]:
    """Return a connection's TCP state, and its counts of retransmissions, probes and back-offs."""
    return _TCP_INFO.unpack(connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size))
