"""Taps: packet sockets that record what crosses a link while the probe sends. This module runs in the worker."""

import contextlib
import errno
import socket
from collections.abc import Iterator, Mapping

from netarena_gym.emulator.delivery import DeliveryBarrier
from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.emulator.packets import TOKEN_BYTES, Packets
from netarena_gym.envs.buildout import findings

_SOL_PACKET, _PACKET_IGNORE_OUTGOING = 263, 23
_ETH_P_ALL, _ETH_P_ARP = 0x0003, 0x0806
_ECHO_REQUEST, _ICMP_ERRORS = b"\x08", (b"\x03", b"\x05", b"\x0b")  # Unreachable, redirect and time exceeded.
_HEADERS_AND_TOKEN = 60 + 60 + TOKEN_BYTES
_BUFFER_BYTES = 1 << 22  # The kernel grants what the host allows. Its default holds two batches of the probe.


class TappingBarrier(DeliveryBarrier):
    """A delivery barrier that also reads the taps, and collects what they saw as findings in `found`.

    It reads whenever the probe waits for its packets, so no tap overflows and the probe's rounds are told apart.
    """

    _packets: Packets

    def __init__(self) -> None:
        super().__init__()
        self.found: set[str] = set()
        self._taps: dict[str, socket.socket] = {}

    def tap(self, namespaces: Mapping[str, NetworkNamespace], packets: Packets) -> None:
        """Close all taps, and open one for incoming packets on each of these interfaces, in its namespace."""
        while self._taps:
            self._taps.popitem()[1].close()
        self._packets = packets
        for dev, namespace in namespaces.items():
            namespace.enter()
            tap = self._taps[dev] = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
            tap.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
            tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
            tap.bind((dev, _ETH_P_ALL))

    def forget(self) -> None:
        """Discard all that the taps have seen, since what the agent itself has sent is no evidence."""
        self._read()
        self.found = set()

    def wait(self) -> None:
        """Wait until the packets are delivered, and then read the taps."""
        super().wait()
        self._read()

    def _read(self) -> None:
        """Turn the packets that have arrived at the taps into findings."""
        for dev, tap in self._taps.items():
            for packet in _arrivals(tap):
                protocol, payload = packet[9], packet[(packet[0] & 0xF) * 4 :]
                if protocol != socket.IPPROTO_ICMP or payload[:1] not in _ICMP_ERRORS:
                    self.found.add(findings.busy(dev))
                if (flow := self._packets.flow_of(_request_in(protocol, payload))) is not None:
                    self.found.add(findings.enters(dev, flow))


def _arrivals(tap: socket.socket) -> Iterator[bytes]:
    """Yield the first bytes of each packet that waits at a tap, except for ARP."""
    with contextlib.suppress(BlockingIOError):
        while True:
            try:
                packet, (_, kind, *_) = tap.recvfrom(_HEADERS_AND_TOKEN)
            except OSError as error:
                if error.errno != errno.ENETDOWN:  # Said once, each time that the interface goes down.
                    raise
            else:
                if kind != _ETH_P_ARP:
                    yield packet.ljust(_HEADERS_AND_TOKEN, b"\0")


def _request_in(protocol: int, payload: bytes) -> bytes:
    """Return the data after the transport header, which holds the probe's token. An ICMP reply or error has none."""
    if protocol == socket.IPPROTO_TCP:
        return payload[(payload[12] >> 4) * 4 :]
    is_echo_reply = protocol == socket.IPPROTO_ICMP and payload[:1] != _ECHO_REQUEST
    return b"" if is_echo_reply else payload[8:]
