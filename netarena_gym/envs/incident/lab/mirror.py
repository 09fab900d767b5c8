"""Copying a node's links, sysctls, addresses, routes, rules and static neighbours from one namespace into another.

The kernel takes back what it dumps, once the counters and the passing states are left out.
"""

import contextlib
import socket
import struct
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterator

from netarena_gym.emulator import netlink
from netarena_gym.emulator.namespace import NetworkNamespace, read_sysctl, write_sysctls
from netarena_gym.emulator.netlink import LINK_HEADER, Netlink, attribute, attributes
from netarena_gym.emulator.review.refusals import GLOBAL_SYSCTLS, INTERFACE_SYSCTLS

FURTHER_SYSCTLS = ("ipv4/conf/{}/src_valid_mark", "ipv6/conf/{}/forwarding")
"""The sysctls of an interface, or of `all`, that an agent may set here and not in routing."""
ROOT_QDISC, RTM_DELQDISC = 0xFFFFFFFF, 37

_APPEND = netlink.NLM_F_CREATE | 0x800
_UP_NOARP_PROMISCUOUS_MULTICAST = 0x1181
_MAC_NAME_MTU_GROUP, _IFLA_IFNAME, _IFLA_LINKINFO = (1, 3, 4, 27), 3, 18
_VXLAN_REMOTE_LINK_LOCAL_TTL_LEARNING_DF = (2, 3, 4, 5, 7, 29)
_ADDRESS_LOCAL_BROADCAST_METRIC, _TENTATIVE = (1, 2, 4, 9), 0x40
_RTA_DST, _RTA_OIF, _RTA_GATEWAY, _RTA_PRIORITY, _RTA_MULTIPATH, _RTA_CACHEINFO, _RTA_TABLE = 1, 4, 5, 6, 9, 12, 15
_DEAD, _ONLINK, _INVERTED = 0x1, 0x4, 0x2
_PERMANENT_OR_NOARP, _PROXY, _UNICAST = 0xC0, 0x08, 1
_FAMILIES = (socket.AF_INET, socket.AF_INET6)
_SLEEP_SECONDS, _MAX_SLEEPS = 0.0005, 4000

Routes = dict[tuple[object, ...], list[list[bytes]]]
"""For each destination, table and metric: its routes in order, each as one message for each of its next hops."""


def copy_settings(source: NetworkNamespace, target: NetworkNamespace) -> None:
    """Make `target` equal to `source` in all but its routes and its firewall, or raise `OSError`."""
    names = _copy_links(source.netlink, target.netlink)
    _copy_sysctls(source, target, names)
    for namespace in (source, target):
        await_addresses(namespace.netlink)
    _copy_all(addresses, netlink.RTM_NEWADDR, source.netlink, target.netlink)
    await_addresses(target.netlink)
    _copy_all(routing_rules, netlink.RTM_NEWRULE, source.netlink, target.netlink)
    copy_neighbours(source.netlink, target.netlink)
    for index in _shaped(target.netlink) - _shaped(source.netlink):  # An agent can delete a qdisc, and add none.
        delete_qdisc(target.netlink, index)


def copy_neighbours(source: Netlink, target: Netlink) -> None:
    """Copy a node's static neighbours."""
    _copy_all(static_neighbours, netlink.RTM_NEWNEIGH, source, target)


def await_addresses(node: Netlink) -> None:
    """Wait until a node's new IPv6 addresses can be used. The kernel readies them in a thread of its own."""
    for _ in range(_MAX_SLEEPS):
        found = node.dump(netlink.RTM_GETADDR, bytes([socket.AF_INET6]).ljust(8, b"\0"))
        waiting = {struct.unpack_from("I", body, 4)[0] for body in found if body[2] & _TENTATIVE}
        if not waiting & _running(node) if found else True:
            return
        time.sleep(_SLEEP_SECONDS)


def delete_qdisc(node: Netlink, index: int) -> None:
    """Delete an interface's root qdisc."""
    node.send(RTM_DELQDISC, struct.pack("4xiIII", index, 0, ROOT_QDISC, 0))


def read_routes(node: Netlink) -> Routes:
    """Return a node's IPv4 and IPv6 routes, of every table."""
    routes: Routes = defaultdict(list)
    for body in _dump(node, netlink.RTM_GETROUTE, 12):
        flags, fields = struct.unpack_from("I", body, 8)[0], dict(attributes(body[12:]))
        if not flags & netlink.RTM_F_CLONED:
            fields.pop(_RTA_CACHEINFO, None)
            hops = [*_next_hops(fields.pop(_RTA_MULTIPATH))] if _RTA_MULTIPATH in fields else [(flags, {})]
            key = body[:4], *map(fields.get, (_RTA_DST, _RTA_TABLE, _RTA_PRIORITY))
            routes[key].append([_route(body[:8], own & _ONLINK, fields | hop) for own, hop in hops])
    return routes


def widest(routes: Routes) -> int:
    """Return the largest number of next hops that one of these routes has."""
    return max((len(hops) for rivals in routes.values() for hops in rivals), default=1)


def write_routes(node: Netlink, routes: Routes, member: int) -> None:
    """Make a node's routes equal to these. Of several next hops, each route gets only the one numbered `member`."""
    wanted = {key: [hops[member % len(hops)] for hops in rivals if hops] for key, rivals in routes.items()}
    present = {key: [body for hops in rivals for body in hops] for key, rivals in read_routes(node).items()}
    differing = [key for key in {**present, **wanted} if present.get(key, []) != wanted.get(key, [])]
    for body in (body for key in differing for body in present.get(key, [])):
        node.send(netlink.RTM_DELROUTE, body)
    # A route through a gateway needs the route to that gateway first.
    for key in sorted(differing, key=lambda key: any(map(_has_gateway, wanted.get(key, [])))):
        for body in wanted.get(key, []):
            try:
                node.send(netlink.RTM_NEWROUTE, body, _APPEND)
            except OSError:  # The route to its gateway has been deleted since, and it still works.
                node.send(netlink.RTM_NEWROUTE, body[:8] + struct.pack("I", _ONLINK) + body[12:], _APPEND)


def addresses(node: Netlink) -> list[bytes]:
    """Return a node's addresses as messages that add them. Of IPv4's, the first in a subnet is its primary one."""
    found = [
        body[:2] + b"\0" + body[3:8] + _only(body[8:], _ADDRESS_LOCAL_BROADCAST_METRIC)
        for body in _dump(node, netlink.RTM_GETADDR, 8)
    ]
    return sorted(found, key=lambda body: body if body[0] == socket.AF_INET6 else b"")


def routing_rules(node: Netlink) -> list[bytes]:
    """Return a node's policy routing rules as messages that add them."""
    bodies = _dump(node, netlink.RTM_GETRULE, 12)
    return [body[:8] + struct.pack("I", body[8] & _INVERTED) + body[12:] for body in bodies]


def static_neighbours(node: Netlink) -> list[bytes]:
    """Return a node's permanent and proxy neighbours as messages that add them."""
    found = []
    for flags in (0, _PROXY):
        for body in node.dump(netlink.RTM_GETNEIGH, struct.pack("10xBx", flags)):
            index, state, _, kind = struct.unpack_from("4xiHBB", body)
            if flags or (state & _PERMANENT_OR_NOARP and kind == _UNICAST and index != 1):
                found.append(body[:12] + _only(body[12:], (1, 2)))
    return sorted(found)


def _copy_all(read: Callable[[Netlink], list[bytes]], new: int, source: Netlink, target: Netlink) -> None:
    """Replace the target's objects of one kind by the source's, in each family in which they differ.

    `new` is the type of the message that adds one, and the next type deletes one.
    """
    wanted, present = read(source), read(target)
    for family in _FAMILIES if wanted != present else ():
        ours, theirs = ([body for body in each if body[0] == family] for each in (wanted, present))
        for body in reversed(theirs) if ours != theirs else ():
            with contextlib.suppress(OSError):  # It went with another.
                target.send(new + 1, body)
        for body in ours if ours != theirs else ():
            target.send(new, body, netlink.NLM_F_CREATE)


def _copy_links(source: Netlink, target: Netlink) -> list[str]:
    """Copy each interface's flags, MAC address, name, MTU and tunnel ends, and return the names."""
    wanted, present = dict(_links(source)), dict(_links(target))
    for index, (flags, fields, tunnel) in wanted.items():
        if wanted[index] != present[index]:
            changed = b"".join(attribute(*each) for each in fields.items() - present[index][1].items())
            header = LINK_HEADER.pack(0, 0, index, flags, _UP_NOARP_PROMISCUOUS_MULTICAST)
            info = attribute(_IFLA_LINKINFO, attribute(1, "vxlan") + attribute(2, tunnel))
            target.send(netlink.RTM_NEWLINK, header + changed + (info if tunnel != present[index][2] else b""))
    return [fields[_IFLA_IFNAME].rstrip(b"\0").decode(errors="surrogateescape") for _, fields, _ in wanted.values()]


def _links(node: Netlink) -> Iterator[tuple[int, tuple[int, dict[int, bytes], bytes]]]:
    """Yield each interface's index, with its flags, its attributes, and its settings if it is a tunnel."""
    for index, flags, fields in node.links():
        data = dict(attributes(fields.get(_IFLA_LINKINFO, b""))).get(2, b"")
        own = {key: fields[key] for key in _MAC_NAME_MTU_GROUP}
        yield (
            index,
            (flags & _UP_NOARP_PROMISCUOUS_MULTICAST, own, _only(data, _VXLAN_REMOTE_LINK_LOCAL_TTL_LEARNING_DF)),
        )


def tunnel_settings(node: Netlink) -> dict[int, bytes]:
    """Return the packed settings of each of a node's tunnels, by its index."""
    return {index: tunnel for index, (_, _, tunnel) in _links(node) if tunnel}


def _running(node: Netlink) -> set[int]:
    """Return the indexes of the interfaces that are up and have a carrier."""
    return {link.number for link in node.links() if link.has_carrier}


def _copy_sysctls(source: NetworkNamespace, target: NetworkNamespace, names: list[str]) -> None:
    """Copy the sysctls that an agent may set. Those that overwrite others come first."""
    patterns = [*(f"ipv4/conf/{{}}/{name}" for name in INTERFACE_SYSCTLS), *FURTHER_SYSCTLS]
    paths = [f"ipv4/{name}" for name in GLOBAL_SYSCTLS]
    paths += [pattern.format(name) for name in ("all", *names) for pattern in patterns]
    source.enter()
    values = {path: read_sysctl(path) for path in paths}
    target.enter()
    for path, value in values.items():
        if value and value != read_sysctl(path):
            write_sysctls({path: value})


def _shaped(node: Netlink) -> set[int]:
    """Return the indexes of the interfaces that have a root qdisc of their own."""
    headers = (struct.unpack_from("4xiII", body) for body in node.dump(netlink.RTM_GETQDISC, bytes(20)))
    return {index for index, handle, parent in headers if handle and parent == ROOT_QDISC}


def _dump(node: Netlink, kind: int, header_bytes: int) -> list[bytes]:
    """Return a node's IPv4 and IPv6 objects of one kind."""
    return [body for body in node.dump(kind, bytes(header_bytes)) if body[0] in _FAMILIES]


def _only(packed: bytes, kinds: Container[int]) -> bytes:
    """Return packed attributes without those of other kinds."""
    return b"".join(attribute(kind, value) for kind, value in attributes(packed) if kind in kinds)


def _next_hops(packed: bytes) -> Iterator[tuple[int, dict[int, bytes]]]:
    """Yield the flags and the attributes of each live next hop of a multipath route."""
    while packed:
        size, flags, _, index = struct.unpack_from("HBBi", packed)
        if not flags & _DEAD:
            yield flags, {**dict(attributes(packed[8:size])), _RTA_OIF: struct.pack("I", index)}
        packed = packed[size:]


def _route(header: bytes, flags: int, fields: dict[int, bytes]) -> bytes:
    """Pack a route, with its attributes in a fixed order so that equal routes compare equal."""
    return header + struct.pack("I", flags) + b"".join(attribute(*each) for each in sorted(fields.items()))


def _has_gateway(route: bytes) -> bool:
    """Return whether a packed route goes through a gateway."""
    return _RTA_GATEWAY in dict(attributes(route[12:]))
