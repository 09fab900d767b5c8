"""Sending single packets between many pairs of addresses, and noting where each arrives.

The packets are written by hand, so that any address of a subnet can be the source and thousands take no time.
"""

import contextlib
import select
import socket
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from socket import AF_INET, AF_INET6, IPPROTO_ICMP, IPPROTO_ICMPV6, IPPROTO_TCP, IPPROTO_UDP

from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.emulator.netlink import family_of
from netarena_gym.emulator.review.matches import USUAL_SOURCE_PORT, first_word
from netarena_gym.envs.incident.lab.wire import Arrivals, Attempt, is_far
from netarena_gym.netmodel.tunables import LARGEST_TTL, MAX_ROUTERS_AT_USUAL_TTL, USUAL_TTL

_MAGIC = b"\xa7\x1e\xc3\x59"
_SYN = struct.pack("!BBH4x", 5 << 4, 0x02, 64240)
_ECHO_REQUESTS, _ECHO_REPLIES = {IPPROTO_ICMP: 8, IPPROTO_ICMPV6: 128}, {IPPROTO_ICMP: 0, IPPROTO_ICMPV6: 129}
_OWN_IPV4 = ("10.", "192.0.2.", "203.0.113.")
_PACKETS_AT_ONCE = 100  # So many, with their replies, fit in a socket's buffer.


class AttemptSender:
    """The attempts of an episode, each with its packet. An attempt's number is its place in `attempts`.

    Args:
        namespaces: each node's network namespace.
        await_delivery: blocks until every packet that was sent is delivered or dropped.
    """

    def __init__(self, namespaces: Mapping[str, NetworkNamespace], await_delivery: Callable[[], None]) -> None:
        self.attempts: list[Attempt] = []
        self._namespaces, self._await_delivery = namespaces, await_delivery
        self._packets: list[bytes] = []
        self._ttl = LARGEST_TTL if len(namespaces) > MAX_ROUTERS_AT_USUAL_TTL else USUAL_TTL  # Any node may route.

    def add(self, attempts: Sequence[Attempt]) -> range:
        """Take on more attempts, and return their numbers."""
        numbers = range(len(self.attempts), len(self.attempts) + len(attempts))
        self.attempts += attempts
        self._packets += (_packet(self.attempts[number], number, self._ttl) for number in numbers)
        return numbers

    def send(self, numbers: Sequence[int], before_each_node: Callable[[], None] = lambda: None) -> Arrivals:
        """Send these attempts, and return what became of them."""
        batches: dict[tuple[str, int], list[int]] = {}
        for number in numbers:
            batches.setdefault((self.attempts[number].sender.node, self._packets[number][0] >> 4), []).append(number)
        delivered: list[tuple[int, str, int]] = []
        answered: list[int] = []
        kinds = {_family_and_protocol(self.attempts[number]) for number in numbers}
        with contextlib.closing(_Captures(self._namespaces, kinds)) as captures:
            for (node, version), batch in batches.items():
                before_each_node()
                for start in range(0, len(batch), _PACKETS_AT_ONCE):
                    self._send_from(
                        node, AF_INET if version == 4 else AF_INET6, batch[start : start + _PACKETS_AT_ONCE]
                    )
                    for at, protocol, payload in captures.drain():
                        self._note(at, protocol, payload, delivered, answered)
        return Arrivals(delivered, answered)

    def _send_from(self, node: str, family: int, numbers: Sequence[int]) -> None:
        """Send some of one node's packets, and wait until they are delivered or dropped."""
        self._namespaces[node].enter()
        with socket.socket(family, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.IPPROTO_RAW) as raw:
            for number in numbers:
                attempt = self.attempts[number]
                try:  # noqa: SIM105 (this loop is hot)
                    raw.sendto(self._packets[number], (attempt.sender.via or attempt.address, 0))
                except OSError:  # The node has no route, or its own firewall refuses.
                    pass
        self._await_delivery()

    def _note(
        self, node: str, protocol: int, payload: bytes, delivered: list[tuple[int, str, int]], answered: list[int]
    ) -> None:
        """Add a captured packet to one of the lists, if it is an attempt or the reply to one."""
        token = payload[4:12] if protocol == IPPROTO_TCP else payload[8:16]
        if token[4:] != _MAGIC or (number := int.from_bytes(token[:4])) >= len(self.attempts):
            return
        if payload[0] == _ECHO_REPLIES.get(protocol):
            answered += [number] if node == self.attempts[number].sender.node else []
        else:
            delivered.append((number, node, 0 if protocol in _ECHO_REQUESTS else int.from_bytes(payload[2:4])))


def waves(attempts: Sequence[Attempt], numbers: Sequence[int]) -> list[list[int]]:
    """Split attempts into groups, between which the conntrack tables must be flushed.

    In a protocol without ports, or from a port that is also tried as a destination, a packet passes for the reply to
    one that went the other way, also through NAT. Far destinations come last, since they may be sources too.
    """
    groups: tuple[list[int], ...] = [], [], []
    for number in numbers:
        sender, address, protocol, source_port, _ = attempts[number]
        is_one_way = protocol == IPPROTO_ICMP or (
            protocol in (IPPROTO_TCP, IPPROTO_UDP) and source_port == USUAL_SOURCE_PORT
        )
        groups[2 if is_far(address) else not is_one_way and _order(sender.address) > _order(address)].append(number)
    return [group for group in groups if group]


def _order(address: str) -> tuple[bool, str]:
    """Return a key by which the Internet's addresses sort after the site's own, private and public."""
    return not address.startswith(_OWN_IPV4), address


class _Captures:
    """Raw sockets on every node, which get a copy of each packet that passes the node's firewall."""

    def __init__(self, namespaces: Mapping[str, NetworkNamespace], kinds: set[tuple[int, int]]) -> None:
        self._events = select.epoll()
        self._sockets: dict[int, tuple[str, int, bool, socket.socket]] = {}
        for node, namespace in namespaces.items():
            namespace.enter()
            for family, protocol in kinds:
                raw = socket.socket(family, socket.SOCK_RAW | socket.SOCK_NONBLOCK, protocol)
                self._sockets[raw.fileno()] = node, protocol, family == AF_INET, raw
                self._events.register(raw, select.EPOLLIN)

    def drain(self) -> Iterator[tuple[str, int, bytes]]:
        """Yield the node, the protocol and the start of the IP payload of each packet that waits."""
        for descriptor, _ in self._events.poll(0):
            node, protocol, has_header, raw = self._sockets[descriptor]
            try:
                while packet := raw.recv(80):
                    yield node, protocol, packet[(packet[0] & 0xF) * 4 :] if has_header else packet
            except BlockingIOError:
                pass

    def close(self) -> None:
        for *_, raw in self._sockets.values():
            raw.close()
        self._events.close()


def _family_and_protocol(attempt: Attempt) -> tuple[int, int]:
    """Return an attempt's address family, and the protocol number in its IP header."""
    family = family_of(attempt.address)
    return family, IPPROTO_ICMPV6 if (family, attempt.protocol) == (AF_INET6, IPPROTO_ICMP) else attempt.protocol


def _packet(attempt: Attempt, number: int, ttl: int) -> bytes:
    """Return an attempt's whole IP packet. It carries its number where no NAT changes anything."""
    family, protocol = _family_and_protocol(attempt)
    ends = socket.inet_pton(family, attempt.sender.address) + socket.inet_pton(family, attempt.address)
    source_port = first_word(protocol, attempt.source_port)
    token, ports = number.to_bytes(4) + _MAGIC, struct.pack("!HH", source_port, attempt.port)
    if protocol == IPPROTO_TCP:
        body, checksum_at = ports + token + _SYN, 16
    elif protocol in _ECHO_REQUESTS:
        body, checksum_at = struct.pack("!B3xHH", _ECHO_REQUESTS[protocol], number & 0xFFFF, 1) + token, 2
    else:
        body, checksum_at = ports + struct.pack("!H2x", 16) + token, 6
    if protocol in (IPPROTO_TCP, IPPROTO_UDP, *_ECHO_REQUESTS):  # Conntrack takes a wrong checksum for invalid.
        pseudo_header = 0 if protocol == IPPROTO_ICMP else int.from_bytes(ends) + protocol + len(body)
        checksum = -(pseudo_header + int.from_bytes(body)) % 0xFFFF or 0xFFFF
        body = body[:checksum_at] + checksum.to_bytes(2) + body[checksum_at + 2 :]
    if family == AF_INET6:
        return struct.pack("!IHBB", 6 << 28, len(body), protocol, ttl) + ends + body
    return struct.pack("!BxH4xBB2x", 0x45, 20 + len(body), ttl, protocol) + ends + body
