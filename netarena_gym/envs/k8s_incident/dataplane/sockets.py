"""The sockets of all the Pods' programs, which one thread serves.

A program that waits for a reply serves the other sockets meanwhile. So a request that passes through several Pods is
one call stack, and calls are made in an order that depends on nothing but the configuration.
"""

import contextlib
import errno
import os
import select
import socket
import struct
import time
from collections.abc import Callable, Iterator

from netarena_gym.core.errors import EmulatorError
from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.sandbox.stopwatch import LONGEST_STALL_SECONDS

LOOK_MILLISECONDS = 50
"""How long a waiting client sleeps before it looks whether to give up."""

_MAX_MESSAGE_BYTES, _MAX_CONNECTIONS = 1 << 16, 512
_IP_PKTINFO = 8
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Accepted(socket.socket):
    """An accepted connection, with what has arrived on it and has not been dealt with."""

    received = b""

    def reply(self, data: bytes) -> None:
        """Send all of a reply, unless the client has gone or does not read."""
        with contextlib.suppress(OSError):
            self.sendall(data, socket.MSG_NOSIGNAL)

    def finish(self) -> None:
        """Tell the client that nothing more comes. The connection is closed when the client has closed it."""
        self.received = b""
        with contextlib.suppress(OSError):
            self.shutdown(socket.SHUT_WR)


class SocketLoop:
    """Listening sockets with their handlers, and client sockets that serve those while they wait.

    Attributes:
        seconds: the time spent on serving and waiting so far, with little of any stall of the host.
        deadline: the `seconds` at which clients give up. It is set only while an agent's program may be their server.
        is_hopeless: tells a client without a deadline that no answer will come, given how many looks found nothing.
    """

    def __init__(self) -> None:
        self.events = select.epoll()
        self.seconds = self._counted_until = 0.0
        self.deadline: float | None = None
        self.is_hopeless: Callable[[int], bool] = lambda _: False
        self._handlers: dict[int, Callable[[], None]] = {}
        self._peers: dict[int, Accepted] = {}

    def listen(
        self, network: NetworkNamespace, place: tuple[str, int], on_data: Callable[[Accepted], None]
    ) -> socket.socket:
        """Open a TCP listener. `on_data` is called whenever more has arrived on one of its connections."""
        listener = self._bound(network, socket.SOCK_STREAM, place)
        listener.listen(_MAX_CONNECTIONS)
        self.watch(listener.fileno(), lambda: self._accept(listener, on_data))
        return listener

    def answer(
        self, network: NetworkNamespace, place: tuple[str, int], reply_to: Callable[[bytes, str], bytes]
    ) -> socket.socket:
        """Open a UDP socket that replies to each datagram. `reply_to` is also given the address that it was sent to."""
        server = self._bound(network, socket.SOCK_DGRAM, place)
        server.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)

        def on_datagram() -> None:
            """Reply to one datagram, from the address that it was sent to."""
            with contextlib.suppress(OSError, IndexError):
                request, details, _, client = server.recvmsg(_MAX_MESSAGE_BYTES, 64)
                if reply := reply_to(request, socket.inet_ntoa(details[0][2][-4:])):
                    server.sendmsg([reply], details, 0, client)

        self.watch(server.fileno(), on_datagram)
        return server

    def watch(self, descriptor: int, on_ready: Callable[[], None], events: int = select.EPOLLIN) -> None:
        """Have a function called whenever a descriptor is ready."""
        self.ignore(descriptor)
        self._handlers[descriptor] = on_ready
        self.events.register(descriptor, events)

    def ignore(self, descriptor: int) -> None:
        """Stop watching a descriptor."""
        if self._handlers.pop(descriptor, None):
            self.events.unregister(descriptor)

    def close(self, each: socket.socket) -> None:
        """Stop watching a socket, and close it."""
        self.ignore(each.fileno())
        self._peers.pop(each.fileno(), None)
        each.close()

    def linger(self, peer: Accepted) -> None:
        """Send nothing more on a connection, and close it when the client has."""
        peer.finish()
        self.watch(peer.fileno(), lambda: self._read(peer, Accepted.finish))

    def hang_up(self) -> None:
        """Close every accepted connection."""
        for peer in list(self._peers.values()):
            self.close(peer)

    def serve_one(self) -> bool:
        """Serve one socket that is ready, and return whether there was one."""
        for descriptor, _ in (ready := self.events.poll(0, 1)):
            self._handlers[descriptor]()
        return bool(ready)

    def serve_timed(self) -> None:
        """Serve one socket that is ready, and add the time that this takes to `seconds`."""
        self._counted_until = time.monotonic()
        self.serve_one()
        self._count_time()

    def pause(self, milliseconds: int) -> None:
        """Serve a socket, after waiting at most so long for one."""
        self.events.poll(milliseconds / 1000, 1)
        self.serve_one()

    @contextlib.contextmanager
    def connected(self, network: NetworkNamespace, kind: int, place: tuple[str, int]) -> Iterator[socket.socket]:
        """Connect from a namespace, for the length of a `with` block. Raises `OSError` if that fails."""
        network.enter()
        with socket.socket(socket.AF_INET, kind | socket.SOCK_NONBLOCK) as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            if (error := client.connect_ex(place)) == errno.EINPROGRESS:
                self._await(client, select.POLLOUT)
                error = client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            if error:
                raise OSError(error, os.strerror(error))
            yield client

    def receive(self, client: socket.socket) -> bytes:
        """Wait for data on a client's socket, and return it. Raises `OSError` if none comes."""
        self._await(client, select.POLLIN)
        return client.recv(_MAX_MESSAGE_BYTES)

    def _await(self, client: socket.socket, event: int) -> None:
        """Serve the other sockets until a client's is ready."""
        watched = select.poll()
        watched.register(client, event)
        watched.register(self.events, select.POLLIN)
        idle_looks = 0
        while True:
            self._count_time()
            if self.deadline is not None and self.seconds > self.deadline:
                raise TimeoutError(errno.ETIMEDOUT, "i/o timeout")
            if client.fileno() in dict(watched.poll(LOOK_MILLISECONDS)):
                return
            if self.serve_one():
                continue
            idle_looks += 1
            if self.deadline is None and self.is_hopeless(idle_looks):
                raise TimeoutError(errno.ETIMEDOUT, "i/o timeout")
            if idle_looks * LOOK_MILLISECONDS > LONGEST_STALL_SECONDS * 1000:
                raise EmulatorError("a Pod's request got no answer, since the host has stalled; call reset()")

    def _count_time(self) -> None:
        """Bring `seconds` up to date. No step takes longer than a look, so what is far beyond that was a stall."""
        before, self._counted_until = self._counted_until, time.monotonic()
        self.seconds += min(self._counted_until - before, 2 * LOOK_MILLISECONDS / 1000)

    def _bound(self, network: NetworkNamespace, kind: int, place: tuple[str, int]) -> socket.socket:
        """Return a server's socket in a namespace. Raises `OSError` if the address is not the namespace's."""
        network.enter()
        with contextlib.ExitStack() as on_failure:
            server = on_failure.enter_context(socket.socket(socket.AF_INET, kind | socket.SOCK_NONBLOCK))
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
            server.bind(place)
            on_failure.pop_all()
        return server

    def _accept(self, listener: socket.socket, on_data: Callable[[Accepted], None]) -> None:
        """Accept one connection."""
        with contextlib.suppress(OSError):
            peer = Accepted(fileno=listener.accept()[0].detach())
            peer.setblocking(False)
            if len(self._peers) >= _MAX_CONNECTIONS:
                peer.close()
                return
            self._peers[peer.fileno()] = peer
            self.watch(peer.fileno(), lambda: self._read(peer, on_data))

    def _read(self, peer: Accepted, on_data: Callable[[Accepted], None]) -> None:
        """Take in what has arrived on a connection, or close it if it has ended or has sent too much."""
        try:
            data = peer.recv(_MAX_MESSAGE_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        peer.received += data
        if data and len(peer.received) <= _MAX_MESSAGE_BYTES:
            on_data(peer)
        else:
            self.close(peer)
