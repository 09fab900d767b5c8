"""A small rtnetlink client, with the few requests that build and inspect a network.

The messages are packed by hand because they are the hot path of every reset and every probe. pyroute2 takes about five
times as long to build the same network, as `benchmarks/libraries.py` shows.
"""

import contextlib
import os
import socket
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

RTM_NEWLINK, RTM_GETLINK, RTM_SETLINK = 16, 18, 19
RTM_NEWADDR, RTM_NEWROUTE, RTM_GETROUTE, RTM_NEWRULE, RTM_NEWQDISC = 20, 24, 26, 32, 36
RTM_NEWNEIGH, RTM_DELNEIGH, RTM_GETNEIGH, RTM_GETQDISC, RTM_GETNEIGHTBL = 28, 29, 30, 38, 66
RTM_GETADDR, RTM_DELROUTE, RTM_GETRULE = 22, 25, 34
NETLINK_NETFILTER, _CONNTRACK_DELETE = 12, 1 << 8 | 2
NLM_F_DUMP, NLM_F_CREATE = 0x300, 0x400
IFF_UP = 0x1
VXLAN_PORT = 4789

HEADER = struct.Struct("IHHII")
LINK_HEADER = struct.Struct("BxHiII")

_NLMSG_ERROR, _NLMSG_DONE = 2, 3
_REQUEST, _ACK = 0x1, 0x4
_IFF_RUNNING, _IFF_LOWER_UP = 0x40, 0x10000
_IFLA_ADDRESS, _IFLA_IFNAME, _IFLA_MTU, _IFLA_MASTER, _IFLA_LINKINFO, _IFLA_NET_NS_FD = 1, 3, 4, 10, 18, 28
_IFLA_NUM_TX_QUEUES, _IFLA_NUM_RX_QUEUES, _IFLA_EXT_MASK, _SKIP_STATISTICS = 31, 32, 29, 8
_IFLA_OPERSTATE, _IFLA_IFALIAS, _HELD_BACK_STATES = 16, 20, (b"\x04", b"\x05")  # Testing and dormant.
_IFLA_STATS64, _IFLA_GSO_MAX_SEGS, _DORMANT, _OPERATING = 23, 40, b"\x05", b"\x06"
_VXLAN_ID, _VXLAN_REMOTE, _VXLAN_LOCAL, _VXLAN_LEARNING, _VXLAN_PORT = 1, 2, 4, 7, 15
_IFLA_INFO_KIND, _IFLA_INFO_DATA, _VETH_INFO_PEER, _IFLA_BR_MCAST_SNOOPING = 1, 2, 1, 23
_IFA_ADDRESS, _IFA_LOCAL, _IFA_RT_PRIORITY = 1, 2, 9
_RTA_DST, _RTA_OIF, _RTA_GATEWAY, _RTA_PRIORITY, _RTA_PREFSRC, _RTA_MULTIPATH, _RTA_TABLE = 1, 4, 5, 6, 7, 9, 15
_FRA_DST, _FRA_SRC, _FRA_IIFNAME, _FRA_PRIORITY, _FRA_FWMARK, _FRA_TABLE = 1, 2, 3, 6, 10, 15
_NDA_DST, _NDA_LLADDR, _NUD_INCOMPLETE, _NUD_NOARP, _NUD_PERMANENT = 1, 2, 0x01, 0x40, 0x80
_NUD_RESOLVED = 0x1E  # Reachable, stale, delay and probe.
_NDTA_THRESH3, _NDTA_STATS = 4, 7
_TCA_KIND, _TCA_OPTIONS, _TCA_STATS, _TCA_TBF_PARMS, _TCA_TBF_BURST = 1, 2, 3, 1, 6
_TC_ROOT, _TC_HANDLE, _TC_LINKLAYER_ETHERNET = 0xFFFFFFFF, 0x10000, 1
RTM_F_CLONED = 0x200
_RTPROT_BOOT, _SCOPE_UNIVERSE, _SCOPE_LINK, _SCOPE_HOST = 3, 0, 253, 254
# Route types and rule actions share their numbers.
_TYPES = {"unicast": 1, "lookup": 1, "local": 2, "blackhole": 6, "unreachable": 7, "prohibit": 8}

_ATTRIBUTE = struct.Struct("HH")
_ROUTE_HEADER = struct.Struct("8BI")
_NEXT_HOP_HEADER = struct.Struct("HBBi")
_NEIGHBOUR_HEADER = struct.Struct("BxxxiHBB")
_QDISC_HEADER = struct.Struct("BxxxiIII")


class LinkEnd(NamedTuple):
    """One end of a veth pair: its name, its interface index (`number`), and its namespace's descriptor.

    The caller chooses the index, which saves asking the kernel for it afterwards.
    """

    name: str
    number: int
    namespace: int
    mac: str | None = None


class KernelLink(NamedTuple):
    """An interface as the kernel reports it: its index (`number`), its flags, and its attributes by their type."""

    number: int
    flags: int
    fields: dict[int, bytes]

    @property
    def name(self) -> str:
        """The interface's name."""
        return self.fields[_IFLA_IFNAME].rstrip(b"\0").decode(errors="replace")

    @property
    def mtu(self) -> int:
        """The interface's MTU."""
        return int(struct.unpack("I", self.fields[_IFLA_MTU])[0])

    @property
    def is_up(self) -> bool:
        """Whether the interface is administratively up."""
        return bool(self.flags & IFF_UP)

    @property
    def has_carrier(self) -> bool:
        """Whether the interface is up, and so is its link."""
        return bool(self.flags & _IFF_LOWER_UP)

    @property
    def packets_sent(self) -> int:
        """How many packets the interface has sent, if it was read with its statistics."""
        return int(struct.unpack_from("2Q", self.fields[_IFLA_STATS64])[1])


class KernelRoute(NamedTuple):
    """A route as the kernel reports it."""

    prefix: str
    table: int
    protocol: int
    gateways: list[str]


class NeighbourEntry(NamedTuple):
    """An entry of the ARP table, or of IPv6's like it."""

    key: bytes
    """Its interface and its address, packed as a request names them."""
    is_resolved: bool


class NeighbourTable(NamedTuple):
    """The size limit of the ARP table that all namespaces of the host share, and how often it has overflowed."""

    limit: int
    overflows: int


def attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the type and the value of each netlink attribute in `data`."""
    offset, size, unpack = 0, _ATTRIBUTE.size, _ATTRIBUTE.unpack_from
    last = len(data) - size
    while offset <= last:
        length, kind = unpack(data, offset)
        yield kind & 0x3FFF, data[offset + size : offset + length]
        offset += (length + 3) & ~3 or size


def messages(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yield the type, flags and body of each message in a datagram."""
    offset = 0
    while offset + HEADER.size <= len(data):
        length, kind, flags, _, _ = HEADER.unpack_from(data, offset)
        yield kind, flags, data[offset + HEADER.size : offset + length]
        offset += max(HEADER.size, (length + 3) & ~3)


def read_route(body: bytes) -> KernelRoute:
    """Unpack one of the routes that `Netlink.routes()` returns."""
    _, length, _, _, table, protocol, *_ = _ROUTE_HEADER.unpack_from(body)
    fields = dict(attributes(body[_ROUTE_HEADER.size :]))
    hops, rest = [fields], fields.get(_RTA_MULTIPATH, b"")
    while rest:
        size = _NEXT_HOP_HEADER.unpack_from(rest)[0]
        hops.append(dict(attributes(rest[_NEXT_HOP_HEADER.size : size])))
        rest = rest[size:]
    gateways = [socket.inet_ntoa(hop[_RTA_GATEWAY]) for hop in hops if _RTA_GATEWAY in hop]
    return KernelRoute(f"{socket.inet_ntoa(fields.get(_RTA_DST, bytes(4)))}/{length}", table, protocol, gateways)


def attribute(kind: int, value: bytes | str | int) -> bytes:
    """Pack one netlink attribute of the type `kind`."""
    if isinstance(value, int):
        value = struct.pack("I", value)
    elif isinstance(value, str):
        value = value.encode() + b"\0"
    return _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), kind) + value + bytes(-len(value) % 4)


def family_of(address: str) -> socket.AddressFamily:
    """Return the family of an IPv4 or IPv6 address or prefix."""
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _prefix(cidr: str) -> tuple[bytes, int]:
    """Return a prefix as its packed address and its length."""
    address, _, length = cidr.partition("/")
    packed = socket.inet_pton(family_of(address), address)
    return packed, int(length or 8 * len(packed))


def _mac(text: str) -> bytes:
    """Return the six bytes of a MAC address that is written with colons."""
    return bytes.fromhex(text.replace(":", ""))


def _neighbour_key(body: bytes) -> bytes:
    """Return the part of a neighbour's message that names it: the header, and the address, which comes first."""
    return body[: _NEIGHBOUR_HEADER.size + _ATTRIBUTE.unpack_from(body, _NEIGHBOUR_HEADER.size)[0]]


def _link_end(end: LinkEnd) -> bytes:
    """Pack the header and attributes that describe one end of a veth pair."""
    return b"".join(
        [
            LINK_HEADER.pack(0, 0, end.number, 0, 0),
            attribute(_IFLA_IFNAME, end.name),
            attribute(_IFLA_NET_NS_FD, end.namespace),
            attribute(_IFLA_NUM_TX_QUEUES, 1),  # The default is one for each CPU, and each costs time.
            attribute(_IFLA_NUM_RX_QUEUES, 1),
            attribute(_IFLA_ADDRESS, _mac(end.mac)) if end.mac else b"",
        ]
    )


class Netlink:
    """A netlink socket of the network namespace in which it was made. Interfaces go by their index.

    Args:
        protocol: the netlink family: routing by default, or `NETLINK_NETFILTER`.
    """

    def __init__(self, protocol: int = socket.NETLINK_ROUTE) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)

    def close(self) -> None:
        self._socket.close()

    def dump(self, kind: int, query: bytes) -> list[bytes]:
        """Return the body of each object that a dump request lists."""
        return self._request(kind, NLM_F_DUMP, query)

    def send(self, kind: int, body: bytes, flags: int = 0) -> None:
        """Send a request that changes something, and raise `OSError` if the kernel refuses it."""
        self._request(kind, _ACK | flags, body)

    def flush_connections(self) -> None:
        """Empty the connection-tracking table. Only a `NETLINK_NETFILTER` socket can."""
        self._request(_CONNTRACK_DELETE, _ACK, bytes(4))

    def add_veth(self, one: LinkEnd, other: LinkEnd) -> None:
        """Create a veth pair, with each end in its own namespace."""
        data = attribute(_IFLA_INFO_DATA, attribute(_VETH_INFO_PEER, _link_end(other)))
        info = attribute(_IFLA_LINKINFO, attribute(_IFLA_INFO_KIND, "veth") + data)
        self._create(RTM_NEWLINK, _link_end(one) + info)

    def add_bridge(self, name: str, index: int) -> None:
        """Create a bridge that is up, and does no multicast snooping."""
        data = attribute(_IFLA_INFO_DATA, attribute(_IFLA_BR_MCAST_SNOOPING, b"\0"))
        info = attribute(_IFLA_LINKINFO, attribute(_IFLA_INFO_KIND, "bridge") + data)
        self._create(RTM_NEWLINK, LINK_HEADER.pack(0, 0, index, IFF_UP, IFF_UP) + attribute(_IFLA_IFNAME, name) + info)

    def add_vxlan(self, name: str, mac: str, vni: int, local: str, remote: str, mtu: int) -> None:
        """Create a point-to-point VXLAN tunnel that is up, on the standard UDP port."""
        data = attribute(_VXLAN_ID, vni) + attribute(_VXLAN_PORT, VXLAN_PORT.to_bytes(2))
        data += attribute(_VXLAN_LOCAL, _prefix(local)[0]) + attribute(_VXLAN_REMOTE, _prefix(remote)[0])
        data += attribute(_VXLAN_LEARNING, b"\0")
        info = attribute(_IFLA_LINKINFO, attribute(_IFLA_INFO_KIND, "vxlan") + attribute(_IFLA_INFO_DATA, data))
        own = attribute(_IFLA_IFNAME, name) + attribute(_IFLA_ADDRESS, _mac(mac)) + attribute(_IFLA_MTU, mtu)
        self._create(RTM_NEWLINK, LINK_HEADER.pack(0, 0, 0, IFF_UP, IFF_UP) + own + info)

    def send_single_segments(self, index: int) -> None:
        """Have TCP hand an interface one segment at a time. A veth lets larger bundles past any MTU."""
        self._request(RTM_SETLINK, _ACK, LINK_HEADER.pack(0, 0, index, 0, 0) + attribute(_IFLA_GSO_MAX_SEGS, 1))

    def set_dormant(self, index: int, dormant: bool) -> None:
        """Report an interface as not running, or as running again. Its addresses and routes stay."""
        state = attribute(_IFLA_OPERSTATE, _DORMANT if dormant else _OPERATING)
        self._request(RTM_SETLINK, _ACK, LINK_HEADER.pack(0, 0, index, 0, 0) + state)

    def set_mtu(self, index: int, size: int) -> None:
        """Set the MTU of the interface with this index."""
        self._request(RTM_SETLINK, _ACK, LINK_HEADER.pack(0, 0, index, 0, 0) + attribute(_IFLA_MTU, size))

    def set_link(self, index: int, *, up: bool = True, bridge: int | None = None, alias: str = "") -> None:
        """Bring an interface up or down, and give it its bridge and its alias."""
        body = LINK_HEADER.pack(0, 0, index, IFF_UP if up else 0, IFF_UP)
        body += attribute(_IFLA_MASTER, bridge) if bridge else b""
        body += attribute(_IFLA_IFALIAS, alias) if alias else b""
        self._request(RTM_SETLINK, _ACK, body)

    def link_is_settled(self, index: int) -> bool:
        """Return whether the kernel has updated a link's operational state since its carrier last changed.

        On recent kernels, the request itself triggers that update.
        """
        question = LINK_HEADER.pack(0, 0, index, 0, 0) + attribute(_IFLA_EXT_MASK, _SKIP_STATISTICS)
        (link,) = self._request(RTM_GETLINK, 0, question)
        flags = LINK_HEADER.unpack_from(link)[3]
        if bool(flags & _IFF_RUNNING) == bool(flags & _IFF_LOWER_UP):
            return True
        return dict(attributes(link[LINK_HEADER.size :]))[_IFLA_OPERSTATE] in _HELD_BACK_STATES

    def add_address(self, index: int, cidr: str, metric: int = 0) -> None:
        """Give an interface an address. `metric` is that of the route to its subnet."""
        address, length = _prefix(cidr)
        header = struct.pack("BBBBI", family_of(cidr), length, 0, _SCOPE_UNIVERSE, index)
        body = header + attribute(_IFA_LOCAL, address) + attribute(_IFA_ADDRESS, address)
        self._create(RTM_NEWADDR, body + attribute(_IFA_RT_PRIORITY, metric))

    def add_route(
        self,
        prefix: str,
        *,
        via: str | None = None,
        index: int | None = None,
        metric: int = 0,
        table: int = 254,
        kind: str = "unicast",
        source: str | None = None,
    ) -> bytes:
        """Add a route, ahead of any other with the same prefix and metric, and return it for `delete_route`."""
        address, length = _prefix(prefix)
        scope = _SCOPE_HOST if kind == "local" else _SCOPE_LINK if index and not via else _SCOPE_UNIVERSE
        body = _ROUTE_HEADER.pack(family_of(prefix), length, 0, 0, 0, _RTPROT_BOOT, scope, _TYPES[kind], 0)
        body += attribute(_RTA_DST, address) + attribute(_RTA_TABLE, table) + attribute(_RTA_PRIORITY, metric)
        body += attribute(_RTA_GATEWAY, _prefix(via)[0]) if via else b""
        body += attribute(_RTA_OIF, index) if index else b""
        body += attribute(_RTA_PREFSRC, _prefix(source)[0]) if source else b""
        self._create(RTM_NEWROUTE, body)
        return body

    def delete_route(self, route: bytes) -> None:
        """Delete a route, given the body of its netlink message."""
        self._request(RTM_DELROUTE, _ACK, route)

    def links(self, with_statistics: bool = False) -> Iterator[KernelLink]:
        """Yield the namespace's interfaces."""
        mask = attribute(_IFLA_EXT_MASK, 0 if with_statistics else _SKIP_STATISTICS)
        for body in self.dump(RTM_GETLINK, bytes(LINK_HEADER.size) + mask):
            _, _, index, flags, _ = LINK_HEADER.unpack_from(body)
            yield KernelLink(index, flags, dict(attributes(body[LINK_HEADER.size :])))

    def addresses(self) -> list[str]:
        """Return the namespace's IPv4 addresses."""
        found = self._request(RTM_GETADDR, NLM_F_DUMP, struct.pack("B7x", socket.AF_INET))
        return [socket.inet_ntoa(dict(attributes(body[8:]))[_IFA_LOCAL]) for body in found]

    def routes(self) -> list[bytes]:
        """Return the routes of every table, still packed, which is enough to tell whether they have changed.

        The kernel also lists what ICMP has taught it of single paths. That is left out, since it changes as it ages.
        """
        bodies = self._request(RTM_GETROUTE, NLM_F_DUMP, _ROUTE_HEADER.pack(socket.AF_INET, *bytes(8)))
        return [body for body in bodies if not _ROUTE_HEADER.unpack_from(body)[-1] & RTM_F_CLONED]

    def add_rule(
        self,
        priority: int,
        *,
        source: str,
        destination: str,
        incoming: str | None,
        action: str,
        table: int,
        mark: int = 0,
    ) -> None:
        """Add a policy routing rule. `table` is used only if the action is `lookup`."""
        (from_address, from_length), (to_address, to_length) = _prefix(source), _prefix(destination)
        body = _ROUTE_HEADER.pack(socket.AF_INET, to_length, from_length, 0, 0, 0, 0, _TYPES[action], 0)
        body += attribute(_FRA_PRIORITY, priority)
        body += attribute(_FRA_TABLE, table) if action == "lookup" else b""
        body += attribute(_FRA_SRC, from_address) if from_length else b""
        body += attribute(_FRA_DST, to_address) if to_length else b""
        body += attribute(_FRA_IIFNAME, incoming) if incoming else b""
        body += attribute(_FRA_FWMARK, mark) if mark else b""
        self._create(RTM_NEWRULE, body)

    def add_neighbour(self, index: int, address: str, mac: str) -> None:
        """Add a permanent ARP entry."""
        body = _NEIGHBOUR_HEADER.pack(socket.AF_INET, index, _NUD_PERMANENT, 0, 0)
        body += attribute(_NDA_DST, socket.inet_aton(address)) + attribute(_NDA_LLADDR, _mac(mac))
        self._create(RTM_NEWNEIGH, body)

    def add_qdisc(self, index: int, limit: int, bits_per_second: int, burst: int) -> None:
        """Add a root qdisc: a token bucket if it has a rate, and otherwise a packet FIFO."""
        kind, options = "pfifo", struct.pack("I", limit)
        if bits_per_second:
            rate = struct.pack("BBHhHI", 0, _TC_LINKLAYER_ETHERNET, 0, -1, 0, bits_per_second // 8)
            parameters = rate + bytes(len(rate)) + struct.pack("III", limit, 0, 0)
            kind, options = "tbf", attribute(_TCA_TBF_PARMS, parameters) + attribute(_TCA_TBF_BURST, burst)
        header = _QDISC_HEADER.pack(0, index, _TC_HANDLE, _TC_ROOT, 0)  # An automatic handle would rise at each reset.
        self._create(RTM_NEWQDISC, header + attribute(_TCA_KIND, kind) + attribute(_TCA_OPTIONS, options))

    def queued_packets(self) -> int:
        """Return how many packets wait in this namespace's qdiscs."""
        qdiscs = self._request(RTM_GETQDISC, NLM_F_DUMP, bytes(_QDISC_HEADER.size))
        statistics = (dict(attributes(body[_QDISC_HEADER.size :])).get(_TCA_STATS) for body in qdiscs)
        return sum(struct.unpack_from("Q6I", counters)[6] for counters in statistics if counters)

    def forget_neighbours(self, family: int = socket.AF_INET) -> bool:
        """Delete the ARP entries, or with `AF_UNSPEC` IPv6's too, that were learnt, or that failed. Static ones stay.

        Returns whether any was still being resolved: the packets that waited for it are then answered with errors.
        """
        deletions, states = [], 0
        for body in self._request(RTM_GETNEIGH, NLM_F_DUMP, _NEIGHBOUR_HEADER.pack(family, 0, 0, 0, 0)):
            if not (state := _NEIGHBOUR_HEADER.unpack_from(body)[2]) & (_NUD_PERMANENT | _NUD_NOARP):
                entry = _neighbour_key(body)
                deletions.append(HEADER.pack(HEADER.size + len(entry), RTM_DELNEIGH, _REQUEST, 0, 0) + entry)
                states |= state
        if deletions:
            self._socket.send(b"".join(deletions))
            while self._discard_reply():  # An entry may have expired meanwhile.
                pass
        return bool(states & _NUD_INCOMPLETE)

    def dynamic_neighbours(self) -> list[NeighbourEntry]:
        """Return the IPv4 and IPv6 neighbours that count against the host's limit: all but the permanent ones."""
        found = []
        for body in self._request(RTM_GETNEIGH, NLM_F_DUMP, bytes(_NEIGHBOUR_HEADER.size)):
            if not (state := _NEIGHBOUR_HEADER.unpack_from(body)[2]) & _NUD_PERMANENT:
                found.append(NeighbourEntry(_neighbour_key(body), bool(state & _NUD_RESOLVED)))
        return found

    def delete_neighbours(self, entries: Iterable[NeighbourEntry]) -> None:
        """Delete these entries, or those of them that are still there."""
        for key, _ in entries:
            with contextlib.suppress(OSError):
                self._request(RTM_DELNEIGH, _ACK, key)

    def neighbours_ever_made(self) -> int:
        """Return how many IPv4 and IPv6 neighbour entries the host has made since it started, in all namespaces."""
        tables = (dict(attributes(body[4:])) for body in self._request(RTM_GETNEIGHTBL, NLM_F_DUMP, bytes(4)))
        return sum(struct.unpack_from("Q", fields[_NDTA_STATS])[0] for fields in tables if _NDTA_STATS in fields)

    def neighbour_table(self) -> NeighbourTable:
        """Return the size limit and the overflow count of the host's ARP table."""
        table = self._request(RTM_GETNEIGHTBL, NLM_F_DUMP, struct.pack("Bxxx", socket.AF_INET))[0]
        fields = dict(attributes(table[4:]))
        return NeighbourTable(
            struct.unpack("I", fields[_NDTA_THRESH3])[0], struct.unpack_from("11Q", fields[_NDTA_STATS])[10]
        )

    def _create(self, kind: int, body: bytes) -> None:
        """Send a request that creates an object, and ask the kernel to acknowledge it."""
        self._request(kind, _ACK | NLM_F_CREATE, body)

    def _discard_reply(self) -> bool:
        """Drop one waiting reply, and return whether there was one."""
        try:
            return bool(self._socket.recv(1, socket.MSG_DONTWAIT))
        except BlockingIOError:
            return False

    def _request(self, kind: int, flags: int, body: bytes) -> list[bytes]:
        """Send one request, and return the bodies of its replies."""
        self._socket.send(HEADER.pack(HEADER.size + len(body), kind, _REQUEST | flags, 0, 0) + body)
        replies: list[bytes] = []
        while True:
            for reply_kind, _, reply in messages(self._socket.recv(32768)):
                if reply_kind in (_NLMSG_ERROR, _NLMSG_DONE):
                    if error := -struct.unpack_from("i", reply)[0]:
                        raise OSError(error, f"netlink request {kind}: {os.strerror(error)}")
                    return replies
                replies.append(reply)
            if not flags:
                return replies
