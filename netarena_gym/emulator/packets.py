"""What the probe sends. Sizes, ports and contents come from a seed that the agent never sees."""

import random
import struct
from collections import defaultdict, deque
from typing import NamedTuple

from netarena_gym.netmodel.flows import Flow

TOKEN_BYTES = 12
FLOWS_AT_ONCE = 64  # So many full-size packets fit in a socket's buffer.
_NONCE_BYTES = 8
_FULL_SIZE = 1500
_RECENT_PORTS = 256
_WELL_KNOWN_PORTS = (
    21,
    22,
    23,
    25,
    53,
    80,
    111,
    123,
    135,
    139,
    161,
    443,
    445,
    1433,
    3306,
    3389,
    5432,
    5900,
    6379,
    8080,
)


class Style(NamedTuple):
    """A packet style: the ranges from which one round of the probe picks its packets' sizes and ports."""

    datagram_sizes: range
    """The sizes of a whole ICMP or UDP packet."""
    stream_sizes: range
    """The sizes of a TCP message."""
    source_ports: range
    other_ports: range | tuple[int, ...]
    """The destination ports for flows that stand for every port with no service."""


# Whether TCP gets past a small MTU depends on timing, so its ordinary messages are too small for an MTU to matter.
ORDINARY = Style(range(1420, _FULL_SIZE + 1), range(64, 500), range(32768, 61000), range(1, 65536))
SMALL = Style(range(64, 128), range(1000, 1400), range(1024, 10000), _WELL_KNOWN_PORTS)
FULL = Style(range(_FULL_SIZE, _FULL_SIZE + 1), range(16, 64), range(61000, 65536), range(1, 1024))
MIDDLING = Style(range(128, 1420), range(500, 1000), range(10000, 32768), range(1024, 65536))


class Packets:
    """The source of the probe's ports and payloads.

    A payload carries its flow's number and the round's nonce, so a late packet from an earlier round proves nothing.

    Args:
        seed: the seed of every random choice.
        flows: how many flows there are.
        named_ports: the ports that a service or a rule names, which `other_port()` avoids.
    """

    def __init__(self, seed: int, flows: int, named_ports: set[int]) -> None:
        self._named_ports = named_ports
        self._rng = random.Random(seed)
        self._padding = self._rng.randbytes(_FULL_SIZE)
        self._padding_sums: dict[int, int] = {}
        # Fixed for the episode, so that a verdict depends on the configuration alone.
        self._size_draws = self._rng.randbytes(flows)
        self._recent_ports: defaultdict[object, deque[int]] = defaultdict(lambda: deque(maxlen=_RECENT_PORTS))
        self._batch_ports: deque[int] = deque(maxlen=FLOWS_AT_ONCE)
        self._echo_id = self._rng.getrandbits(16)
        self.begin_round(ORDINARY)

    def begin_round(self, style: Style) -> None:
        """Start a round with a new nonce, and with packets of this style."""
        self._style = style
        self._nonce, self._reply_nonce = self._rng.randbytes(_NONCE_BYTES), self._rng.randbytes(_NONCE_BYTES)
        self._echo_id = (self._echo_id + 1) % 65536
        self._echo_start = struct.pack("!HH", self._echo_id, self._rng.randrange(1, 100)) + self._nonce
        self._echo_sum = 0x0800 + int.from_bytes(self._echo_start) % 0xFFFF

    def source_port(self, flow: Flow) -> int:
        """Return a fresh source port for a flow, and remember it as used.

        It is never one from which the same service was dialled lately, whose conntrack entry would hide both a repair
        and harm. Two flows dial the same while a published service moves. Nor is it one of another flow in the batch,
        since only its port tells whose SYN has arrived.
        """
        if len(self._style.source_ports) == 1:  # Only for denied flows, which get no reply and so no lasting entry.
            return self._style.source_ports[0]
        recent = self._recent_ports[flow.source, flow.protocol, flow.address, flow.port]
        while (port := self._rng.choice(self._style.source_ports)) in recent or port in self._batch_ports:
            pass
        recent.append(port)
        self._batch_ports.append(port)
        return port

    def other_port(self) -> int:
        """Return a random destination port that no service or rule names.

        A named port may be open, so a check that hit one now and then would fail at random.
        """
        if len(self._style.other_ports) == 1:
            return self._style.other_ports[0]
        while (port := self._rng.choice(self._style.other_ports)) in self._named_ports:
            if self._named_ports.issuperset(self._style.other_ports):
                return max(set(range(65536)) - self._named_ports)
        return port

    def echo_request(self, flow: int) -> bytes:
        """Return a flow's ICMP echo request, with its checksum."""
        length = self._datagram_size(flow) - 28 - TOKEN_BYTES
        if length not in self._padding_sums:
            self._padding_sums[length] = int.from_bytes(self._padding[:length] + bytes(length % 2)) % 0xFFFF
        checksum = -(self._echo_sum + flow + self._padding_sums[length]) % 0xFFFF
        return b"\x08\0" + checksum.to_bytes(2) + self._echo_start + flow.to_bytes(4) + self._padding[:length]

    def message(self, flow: int, *, stream: bool, reply: bool = False) -> bytes:
        """Return a flow's TCP or UDP payload. A reply has a nonce of its own, so nothing on the way can forge it."""
        size = self._draw(self._style.stream_sizes, flow) if stream else self._datagram_size(flow) - 28
        return (self._reply_nonce if reply else self._nonce) + flow.to_bytes(4) + self._padding[: size - TOKEN_BYTES]

    def flow_of(self, payload: bytes) -> int | None:
        """Return the number of the flow whose request of this round starts `payload`, if there is one."""
        return int.from_bytes(payload[_NONCE_BYTES:TOKEN_BYTES]) if payload[:_NONCE_BYTES] == self._nonce else None

    def _datagram_size(self, flow: int) -> int:
        """Return the size in bytes of a flow's ICMP or UDP packet. About half of the flows get the style's largest."""
        sizes = self._style.datagram_sizes
        return sizes[-1] if self._size_draws[flow] % 2 else self._draw(sizes, flow)

    def _draw(self, sizes: range, flow: int) -> int:
        """Return the one of `sizes` that this flow gets, which is the same for the whole episode."""
        return sizes[self._size_draws[flow] * len(sizes) // 256]
