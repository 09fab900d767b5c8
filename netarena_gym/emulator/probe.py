"""The probe, which finds the failing flows by sending real packets, with no sleep."""

import contextlib
import socket
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from netarena_gym.core.errors import EmulatorError
from netarena_gym.emulator import packets
from netarena_gym.emulator.delivery import DeliveryBarrier, on_one_cpu
from netarena_gym.emulator.exchanges import Datagrams, Pings, Streams, Wires
from netarena_gym.emulator.netlink import Netlink
from netarena_gym.emulator.network import Network
from netarena_gym.netmodel.flows import Flow

_QUEUE_WAIT_SECONDS, _MAX_QUEUE_WAITS = 0.0005, 800  # Counted and not timed, so that a stall changes no verdict.
_PINGS_THAT_CLOG_NOTHING = 16


@contextlib.contextmanager
def room_in_the_arp_table(netlink: Netlink) -> Iterator[None]:
    """Raise `EmulatorError` if the host's ARP table overflows during the `with` block."""
    overflows = netlink.neighbour_table().overflows
    yield
    table = netlink.neighbour_table()
    if table.overflows != overflows:
        raise EmulatorError(
            f"the host's ARP table overflowed its {table.limit} entries, so this episode cannot be graded. "
            f"Run fewer environments, or: sudo sysctl -w net.ipv4.neigh.default.gc_thresh3={table.limit * 16}"
        )


class Probe:
    """The probe of one network: it sends the flows as real packets, and tells which fail.

    Args:
        network: the running network.
        flows: the traffic to send. A flow's number is its index here.
        source: the generator of the packets' ports and payloads.
        barrier: tells when the packets that were sent have been delivered or dropped.
        open_ports: the addresses and ports that a flow or a rule names at the start. They may be open, so `try_ports()`
            does not count traffic to one as a hole among the ports with no service.
    """

    def __init__(
        self,
        network: Network,
        flows: Sequence[Flow],
        source: packets.Packets,
        barrier: DeliveryBarrier,
        open_ports: set[tuple[str, int]],
    ) -> None:
        self.shaped_nodes: set[str] = set()
        """The nodes whose qdiscs may hold packets back."""
        self.may_be_throttled = False
        """Whether the task has slow qdiscs of its own. The limit on waiting is then for a probe, not a burst."""
        self.tries_every_style = False
        """Whether each probe sends every flow in every packet style, and not only the flows that seem fixed."""
        self._flows_by_extra_style: dict[packets.Style, set[int]] = {}
        """The packet styles with the ports given to `try_ports()`, each with the denied flows to send in it."""
        self._open_ports = open_ports
        self._network, self._flows, self._barrier = network, flows, barrier
        self._wires = Wires(network.namespaces, flows, source, self.await_delivery)
        self._exchanges: dict[str, Pings | Streams | Datagrams] = {
            "icmp": Pings(self._wires),
            "tcp": Streams(self._wires),
            "udp": Datagrams(self._wires),
        }
        self._first_flows = {flow.source: flow for flow in reversed(flows) if flow.allowed}
        self._failing: set[int] = set()
        self._denied = {n: flow for n, flow in enumerate(flows) if flow.protocol != "icmp" and not flow.allowed}
        self._queue_waits = 0

    def failing(self, affected: set[int] | None = None) -> list[int]:
        """Send test packets, and return the numbers of the flows that fail now.

        `affected` has the flows that the changes since the last call can have affected. By default, all are.
        """
        netlink = next(iter(self._network.namespaces.values())).netlink
        self._queue_waits = 0
        if affected is None or self._flows_by_extra_style or self.tries_every_style:
            affected = set(range(len(self._flows)))
        with room_in_the_arp_table(netlink), on_one_cpu():
            self._failing = self._probe_and_list_failing(affected)
            self._forget_paths()  # An idle network takes no room in the host's ARP table.
        return sorted(self._failing)

    def try_ports(self, ports: Iterable[tuple[str, int, int]]) -> None:
        """From now on, also send the denied flows with each of these protocols, source ports and ports.

        A flow to the ports with no service would otherwise hardly find a hole that is one port wide. Port 0 is any.
        """
        self._flows_by_extra_style = {}
        for protocol, source_port, port in ports:
            style = packets.ORDINARY._replace(other_ports=(port,)) if port else packets.ORDINARY
            style = style._replace(source_ports=range(source_port, source_port + 1)) if source_port else style
            self._flows_by_extra_style.setdefault(style, set()).update(
                number
                for number, flow in self._denied.items()
                if flow.protocol == protocol
                and (source_port if flow.port else (flow.address, port) not in self._open_ports)
            )

    def discard_arrivals(self) -> None:
        """Throw away the packets and the connections that wait at the flows' targets."""
        for exchange in self._exchanges.values():
            exchange.discard_arrivals()

    def close(self) -> None:
        """Close the sockets that the probe keeps between rounds."""
        self._wires.lasting.close()

    def _probe_and_list_failing(self, affected: set[int]) -> set[int]:
        """Probe the `affected` flows, and return every flow of the network that fails.

        Any other flow keeps its last result, unless none fails: then all are sent, to confirm the success.

        A flow counts as fixed only after it has held in every packet style, so a rule that lets only one size of packet
        through is no repair.
        """
        everything = set(range(len(self._flows)))
        failing = self._send_round(affected, packets.ORDINARY) | (self._failing - affected)
        for style, numbers in self._flows_by_extra_style.items():
            failing |= self._send_round(numbers - failing, style)
        to_confirm = everything if self.tries_every_style else self._failing - failing
        for style in (packets.SMALL, packets.FULL, packets.MIDDLING):
            failing |= self._send_round(to_confirm - failing, style)
        if not failing:
            # Success ends the episode: send the flows not yet sent, and look for harm that only small packets show.
            failing = self._send_round(everything - affected, packets.ORDINARY)
            failing |= self._send_round(everything - to_confirm - failing, packets.SMALL)
        return failing

    def _send_round(self, numbers: set[int], style: packets.Style) -> set[int]:
        """Flush the caches, send each of these flows once in one packet style, and return those that fail."""
        if not numbers:
            return set()
        self._wires.packets.begin_round(style)
        self.discard_arrivals()
        # A node that sends from another's address poisons ARP caches, so its flows go alone, after a flush.
        misaddressed = {node for node, flow in self._first_flows.items() if self._has_wrong_source_address(flow)}
        batches: defaultdict[str, defaultdict[tuple[str, bool], list[int]]] = defaultdict(lambda: defaultdict(list))
        for number in sorted(numbers):
            flow = self._flows[number]
            batches[flow.source if flow.source in misaddressed else ""][flow.protocol, flow.allowed].append(number)
        failing = set(numbers)
        for group in batches.values():
            self._forget_paths()
            for (protocol, _), batch in group.items():
                for start in range(0, len(batch), packets.FLOWS_AT_ONCE):
                    failing -= self._holding(protocol, batch[start : start + packets.FLOWS_AT_ONCE])
        return failing

    def _holding(self, protocol: str, numbers: list[int]) -> set[int]:
        """Send a batch of flows, and return those that hold. Pings that no node could answer are sent again."""
        held = self._exchanges[protocol].holding(numbers)
        if protocol == "icmp" and len(held) < len(numbers) and self._barrier.is_icmp_clogged():
            doubtful = [number for number in numbers if number not in held]
            for start in range(0, len(doubtful), _PINGS_THAT_CLOG_NOTHING):
                self._barrier.unclog_icmp(self._forget_paths)
                held |= self._exchanges[protocol].holding(doubtful[start : start + _PINGS_THAT_CLOG_NOTHING])
        return held

    def _forget_paths(self) -> None:
        """Flush the ARP and route caches."""
        self._network.drain_path_caches(self.await_delivery)

    def _has_wrong_source_address(self, flow: Flow) -> bool:
        """Return whether a flow's source would send from another address than its assigned one."""
        with self._wires.open(flow.source, socket.SOCK_DGRAM) as unsent:
            return not unsent.connect_ex((flow.address, 1)) and unsent.getsockname()[0] != flow.source_address

    def await_delivery(self) -> None:
        """Wait until the packets that were sent are delivered or dropped, also those that a qdisc holds back.

        A node whose qdisc still holds packets after the last wait is not waited for again, until its qdiscs change.
        """
        self._barrier.wait()
        if not self.may_be_throttled:
            self._queue_waits = 0
        while stuck := {node for node in self.shaped_nodes if self._network.namespaces[node].netlink.queued_packets()}:
            self._queue_waits += 1
            if self._queue_waits > _MAX_QUEUE_WAITS:
                self.shaped_nodes -= stuck  # Until their qdiscs are changed again, what they hold counts as lost.
            time.sleep(_QUEUE_WAIT_SECONDS)
            self._barrier.wait()
