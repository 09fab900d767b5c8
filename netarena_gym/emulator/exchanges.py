"""Sending flows through real sockets, one class for each protocol, and collecting the evidence.

An allowed flow holds if its target saw it, from the right address, and the reply came back. A denied flow holds
if its target saw nothing. An error on a socket is only missing evidence: the agent may have caused it.
"""

import contextlib
import errno
import select
import socket
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from netarena_gym.emulator.namespace import NetworkNamespace, keep_no_half_open_connections
from netarena_gym.emulator.packets import TOKEN_BYTES, Packets
from netarena_gym.netmodel.flows import Flow

_IP_MTU_DISCOVER, _IP_PMTUDISC_PROBE, _IP_FREEBIND = 10, 3, 15
_ECHO_REPLY, _ECHO_REQUEST = 0, 8
_SYN, _SYN_OR_ACK = 0x02, 0x12
_HEADERS_AND_TOKEN = 60 + 20 + TOKEN_BYTES
_WHOLE_MESSAGE = 2048
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


@dataclass
class Wires:
    """What the senders of all protocols share: the namespaces, the flows, the packets' contents and the barrier.

    Args:
        namespaces: each node's network namespace.
        flows: all the flows. A flow's number is its index here.
        packets: the source of the ports and payloads.
        await_delivery: blocks until every packet that was sent is delivered or dropped.
    """

    namespaces: Mapping[str, NetworkNamespace]
    flows: Sequence[Flow]
    packets: Packets
    await_delivery: Callable[[], None]
    lasting: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    """The sockets that stay open for the whole episode, and are closed together."""

    def open(self, node: str, kind: int, protocol: int = 0) -> socket.socket:
        """Open a non-blocking socket on a node."""
        self.namespaces[node].enter()
        opened = socket.socket(socket.AF_INET, kind | socket.SOCK_NONBLOCK, protocol)
        if kind == socket.SOCK_STREAM:
            opened.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        else:
            opened.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, _IP_PMTUDISC_PROBE)  # Never fragment.
        return opened


class _PolledSockets:
    """A group of sockets that last for the episode, polled together so that only those with data are read."""

    def __init__(self, wires: Wires) -> None:
        self._wires = wires
        self._events = wires.lasting.enter_context(select.epoll())
        self._sockets: dict[int, tuple[str, socket.socket]] = {}

    def open(self, node: str, kind: int, protocol: int = 0) -> socket.socket:
        """Open a socket on a node, and add it to the group."""
        opened = self._wires.lasting.enter_context(self._wires.open(node, kind, protocol))
        self._sockets[opened.fileno()] = node, opened
        self._events.register(opened, select.EPOLLIN)
        return opened

    def ready(self) -> list[tuple[str, socket.socket]]:
        """Return the sockets that have something to read, each with its node."""
        return [self._sockets[descriptor] for descriptor, _ in self._events.poll(0)]

    def raw_packets(self) -> Iterator[tuple[str, bytes, bytes]]:
        """Yield the node, the sender's address and the start of the IP payload of each packet that was captured."""
        for node, raw in self.ready():
            try:
                while packet := raw.recv(_HEADERS_AND_TOKEN):
                    yield node, packet[12:16], packet[(packet[0] & 0xF) * 4 :]
            except BlockingIOError:
                pass


class Pings:
    """The sender of ICMP flows.

    The target's kernel answers. A raw socket there gets a copy of each request that passed its firewall.
    """

    def __init__(self, wires: Wires) -> None:
        self._wires = wires
        self._watched = _PolledSockets(wires)
        self._sockets = {
            node: self._watched.open(node, socket.SOCK_RAW, socket.IPPROTO_ICMP) for node in wires.namespaces
        }

    def discard_arrivals(self) -> None:
        """Throw away what has arrived so far, so that it is no evidence for the next round."""
        for _ in self._watched.raw_packets():
            pass

    def holding(self, numbers: Sequence[int]) -> set[int]:
        """Send the flows with these numbers, and return the numbers of those that hold."""
        flows, packets = self._wires.flows, self._wires.packets
        for number in numbers:
            self._send(flows[number], packets.echo_request(number))
        self._wires.await_delivery()
        arrived, genuine, answered = set(), set(), set()
        for node, sender, icmp in self._watched.raw_packets():
            if (found := packets.flow_of(icmp[8:])) is None or found >= len(flows):
                continue
            flow = flows[found]
            if icmp[0] == _ECHO_REQUEST and node == flow.target:
                arrived.add(found)
                if sender == socket.inet_aton(flow.source_address):
                    genuine.add(found)
            elif icmp[0] == _ECHO_REPLY and node == flow.source and sender == socket.inet_aton(flow.address):
                answered.add(found)
        working = genuine & answered
        return {n for n in numbers if (n in working if flows[n].allowed else n not in arrived)}

    def _send(self, flow: Flow, request: bytes, retry: bool = True) -> None:
        """Send one echo request. If the socket's buffer is full, flush the source's ARP entries and try once more."""
        try:
            self._sockets[flow.source].sendto(request, (flow.address, 0))
        except OSError as error:
            if retry and error.errno in (errno.ENOBUFS, errno.EAGAIN):  # Full of requests that wait for ARP in vain.
                self._wires.namespaces[flow.source].netlink.forget_neighbours()
                self._send(flow, request, retry=False)


class _Transport:
    """The base of the TCP and UDP senders. Each service has a real listener, and each attempt a socket of its own."""

    protocol: str
    kind: int
    number: int

    def __init__(self, wires: Wires) -> None:
        self._wires = wires
        self._services, self._captures = _PolledSockets(wires), _PolledSockets(wires)
        flows = [flow for flow in wires.flows if flow.protocol == self.protocol]
        for node, address, port in sorted({(f.target, f.target_address, f.target_port) for f in flows if f.port}):
            service = self._services.open(node, self.kind)
            service.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)  # A fault may have taken the address away.
            service.bind((address, port))
            self._listen(service)
        for node in sorted({flow.target for flow in flows if not flow.allowed}):
            self._captures.open(node, socket.SOCK_RAW, self.number)

    def discard_arrivals(self) -> None:
        """Throw away the captured packets, and answer the waiting requests, so that neither counts later."""
        for _ in self._captures.raw_packets():
            pass
        with contextlib.ExitStack() as connections:
            self._serve(connections)

    def holding(self, numbers: Sequence[int]) -> set[int]:
        """Send the flows with these numbers, which are all allowed or all denied, and return those that hold."""
        allowed = self._wires.flows[numbers[0]].allowed
        if not allowed:
            self.discard_arrivals()
        with contextlib.ExitStack() as connections:
            clients = {number: connections.enter_context(self._dial(number)) for number in numbers}
            if not allowed:
                return set(numbers) - self._arrivals(clients)
            self._request(clients)
            self._serve(connections)
            self._wires.await_delivery()
            return {number for number, client in clients.items() if self._answered(number, client)}

    def _dial(self, number: int) -> socket.socket:
        """Return a client socket that has begun to connect for a flow."""
        flow, packets = self._wires.flows[number], self._wires.packets
        client = self._wires.open(flow.source, self.kind)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        for _ in range(8):
            with contextlib.suppress(OSError):  # The port is taken.
                client.bind(("", packets.source_port(flow)))
                break
        client.connect_ex((flow.address, flow.port or packets.other_port()))
        return client

    def _request(self, clients: Mapping[int, socket.socket]) -> None:
        """Send each flow's request from its client socket, and wait until the packets are delivered."""
        for number, client in clients.items():
            with contextlib.suppress(OSError):
                client.send(self._message(number), socket.MSG_NOSIGNAL)
        self._wires.await_delivery()

    def _reply_to(self, request: bytes, node: str, service: socket.socket, sender: str) -> bytes | None:
        """Return the reply to a request, or None unless it came from the right address to the right service."""
        number = self._wires.packets.flow_of(request)
        if number is None or number >= len(self._wires.flows) or request != self._message(number):
            return None
        flow = self._wires.flows[number]
        meant = (node, service.getsockname()[1], sender) == (flow.target, flow.target_port, flow.source_address)
        return self._message(number, reply=True) if meant and flow.allowed else None

    def _answered(self, number: int, client: socket.socket) -> bool:
        """Return whether a flow's client has received the right reply."""
        try:
            return client.recv(_WHOLE_MESSAGE) == self._message(number, reply=True)
        except OSError:
            return False

    def _message(self, number: int, reply: bool = False) -> bytes:
        """Return the payload of the request, or of the reply, of the flow with this number."""
        return self._wires.packets.message(number, stream=self.kind == socket.SOCK_STREAM, reply=reply)

    def _listen(self, service: socket.socket) -> None:
        """Make a bound socket ready to serve."""

    def _serve(self, connections: contextlib.ExitStack) -> None:
        """Answer every request that waits at a service."""
        raise NotImplementedError

    def _arrivals(self, clients: Mapping[int, socket.socket]) -> set[int]:
        """Return the numbers of the denied flows that have reached their target."""
        raise NotImplementedError


class Datagrams(_Transport):
    """The sender of UDP flows."""

    protocol, kind, number = "udp", socket.SOCK_DGRAM, socket.IPPROTO_UDP

    def _serve(self, connections: contextlib.ExitStack) -> None:
        """Read each datagram that waits at a service, and reply if it is an allowed flow's request."""
        for node, service in self._services.ready():
            with contextlib.suppress(BlockingIOError):
                while True:
                    request, sender = service.recvfrom(_WHOLE_MESSAGE)
                    if reply := self._reply_to(request, node, service, sender[0]):
                        with contextlib.suppress(OSError):
                            service.sendto(reply, sender)

    def _arrivals(self, clients: Mapping[int, socket.socket]) -> set[int]:
        """Send the denied flows' datagrams, and return the numbers of those that were captured at their target."""
        self._request(clients)
        seen = {(node, self._wires.packets.flow_of(udp[8:])) for node, _, udp in self._captures.raw_packets()}
        return {number for number in clients if (self._wires.flows[number].target, number) in seen}


class Streams(_Transport):
    """The sender of TCP flows."""

    protocol, kind, number = "tcp", socket.SOCK_STREAM, socket.IPPROTO_TCP
    _in_doubt: set[int]

    def holding(self, numbers: Sequence[int]) -> set[int]:
        """Send TCP flows, and return those that hold.

        A SYN is matched to its flow by its source port, which NAT may change. If several denied flows could have sent
        such a SYN, each is sent again alone.
        """
        self._in_doubt = set()
        held, doubtful = super().holding(numbers), sorted(self._in_doubt)
        for number in doubtful if len(doubtful) > 1 else ():
            held |= super().holding([number])
        return held

    def _listen(self, service: socket.socket) -> None:
        """Listen on a bound socket, with SYN cookies always on."""
        keep_no_half_open_connections()
        service.listen(128)

    def _request(self, clients: Mapping[int, socket.socket]) -> None:
        """Wait for the handshakes, and then send each flow's request."""
        self._wires.await_delivery()  # The handshakes.
        super()._request(clients)

    def _serve(self, connections: contextlib.ExitStack) -> None:
        """Accept each connection that waits at a service, and reply if it carries an allowed flow's request."""
        for node, service in self._services.ready():
            with contextlib.suppress(BlockingIOError):
                while True:
                    connection, sender = service.accept()
                    connections.enter_context(connection)
                    with contextlib.suppress(OSError):
                        request = connection.recv(_WHOLE_MESSAGE, socket.MSG_DONTWAIT)
                        if reply := self._reply_to(request, node, service, sender[0]):
                            connection.send(reply, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)

    def _arrivals(self, clients: Mapping[int, socket.socket]) -> set[int]:
        """Wait for delivery, read the captured packets, and return the denied flows whose SYN has arrived.

        A SYN has no payload, so its source port tells which flow it belongs to. If NAT has changed that port, every
        flow to that target is a suspect, and is recorded in `_in_doubt`.
        """
        self._wires.await_delivery()
        by_port: defaultdict[str, defaultdict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        for number, client in clients.items():
            by_port[self._wires.flows[number].target][client.getsockname()[1]].add(number)
        arrived: set[int] = set()
        for node, sender, tcp in self._captures.raw_packets():
            if len(tcp) > 13 and tcp[13] & _SYN_OR_ACK == _SYN:
                if not (suspects := by_port[node].get(int.from_bytes(tcp[:2]))):
                    suspects = set().union(*by_port[node].values())
                    self._in_doubt |= suspects
                address = socket.inet_ntoa(sender)
                arrived |= {n for n in suspects if self._wires.flows[n].source_address == address} or suspects
        return arrived
