"""Real TCP and UDP connections between Pods, inside a worker, and the evidence of where each one ended."""

import contextlib
import errno
import random
import select
import socket
import struct
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from netarena_gym.emulator.delivery import DeliveryBarrier, on_one_cpu
from netarena_gym.envs.k8s.dataplane.pods import PodNetwork

BLOCKED, HALF_OPEN = "blocked", "seen, but not answered"

_KINDS = {"TCP": socket.SOCK_STREAM | socket.SOCK_NONBLOCK, "UDP": socket.SOCK_DGRAM | socket.SOCK_NONBLOCK}
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
_BATCH_SIZE = 64  # This many datagrams fit in a socket's buffer.
_TOKEN_BYTES, _MAX_BYTES = 8, 1200

SocketAddress = tuple[str, str, int]
"""An address, a protocol and a port."""


class ConnectionAttempt(NamedTuple):
    """A connection to try, from the address `source` to `address`. A `source_port` of 0 lets the kernel choose."""

    source: str
    address: str
    protocol: str
    port: int
    source_port: int = 0


class PodTraffic:
    """Echo listeners in the Pods' namespaces, and the clients that try to reach them."""

    def __init__(self, network: PodNetwork) -> None:
        self._network = network
        network.node.enter()
        self._barrier = DeliveryBarrier()
        self._events = select.epoll()
        self._listeners: dict[SocketAddress, socket.socket] = {}
        self._endpoints: dict[int, SocketAddress] = {}
        self._random = random.Random()

    def listen_only_on(self, endpoints: Iterable[Sequence[Any]]) -> None:
        """Listen on each of these triples of an address, a protocol and a port, and close all other listeners."""
        wanted = {(address, protocol, port) for address, protocol, port in endpoints}
        for endpoint in self._listeners.keys() - wanted:
            del self._endpoints[self._listeners[endpoint].fileno()]
            self._listeners.pop(endpoint).close()
        for endpoint in wanted - self._listeners.keys():
            address, protocol, port = endpoint
            listener = self._listeners[endpoint] = self._open(address, protocol)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, protocol == "TCP")
            listener.bind((address, port))
            if protocol == "TCP":
                listener.listen(_BATCH_SIZE * 2)
            self._endpoints[listener.fileno()] = endpoint
            self._events.register(listener, select.EPOLLIN)

    def send(self, attempts: Sequence[ConnectionAttempt]) -> list[str]:
        """Try the connections, and return a result for each.

        A result is the `address:port` of the listener whose reply came back, or `BLOCKED`, or `HALF_OPEN`.
        """
        with on_one_cpu():
            batches = (attempts[start : start + _BATCH_SIZE] for start in range(0, len(attempts), _BATCH_SIZE))
            return [result for batch in batches for result in self._exchange(batch)]

    def _exchange(self, attempts: Sequence[ConnectionAttempt]) -> list[str]:
        """Try one batch: connect, send a random token, let the listeners echo it reversed, and check each echo."""
        opened = [self._dial(attempt) for attempt in attempts]
        try:
            self._barrier.wait()
            sent = {}
            for index, client in enumerate(opened):
                request = self._random.randbytes(self._random.randint(_TOKEN_BYTES, _MAX_BYTES))
                try:
                    client.send(request, socket.MSG_NOSIGNAL)
                except OSError:  # The handshake was refused.
                    continue
                sent[request] = index
            self._barrier.wait()
            seen = self._serve(opened)
            self._barrier.wait()
            results = [BLOCKED] * len(attempts)
            for request in seen.keys() & sent.keys():
                (address, _, port), sender = seen[request]
                index = sent[request]
                results[index] = HALF_OPEN
                with contextlib.suppress(OSError):
                    if opened[index].recv(_MAX_BYTES) == request[::-1] and sender == attempts[index].source:
                        results[index] = f"{address}:{port}"
            return results
        finally:
            for each in opened:
                each.close()

    def _serve(self, opened: list[socket.socket]) -> dict[bytes, tuple[SocketAddress, str]]:
        """Answer every request that has arrived, and add the accepted connections to `opened`.

        Returns, for each request, the listener that got it and the address that it came from.
        """
        seen = {}
        for descriptor, _ in self._events.poll(0):
            endpoint = self._endpoints[descriptor]
            listener = self._listeners[endpoint]
            with contextlib.suppress(BlockingIOError):
                while endpoint[1] == "UDP":
                    request, sender = listener.recvfrom(_MAX_BYTES)
                    listener.sendto(request[::-1], sender)
                    seen[request] = endpoint, sender[0]
                while True:
                    connection, sender = listener.accept()
                    opened.append(connection)
                    with contextlib.suppress(OSError):
                        request = connection.recv(_MAX_BYTES, socket.MSG_DONTWAIT)
                        seen[request] = endpoint, sender[0]
                        connection.send(request[::-1], socket.MSG_NOSIGNAL)
        return seen

    def _dial(self, attempt: ConnectionAttempt) -> socket.socket:
        """Return a client socket that has started to connect, or an unconnected one if its source port is taken."""
        client = self._open(attempt.source, attempt.protocol)
        if attempt.protocol == "TCP":
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        try:
            client.bind((attempt.source, attempt.source_port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            client.connect_ex((attempt.address, attempt.port))
        return client

    def _open(self, address: str, protocol: str) -> socket.socket:
        """Open a socket in the namespace that has `address`, or is given it. The thread stays in that namespace."""
        self._network.host(address).enter()
        return socket.socket(socket.AF_INET, _KINDS[protocol])
