"""A node's whole configuration as the kernel has it, and the difference between two such snapshots."""

import difflib
import itertools
import socket
import struct
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator
from typing import NamedTuple

from netarena_gym.emulator import netlink
from netarena_gym.emulator.namespace import LOOPBACK, NetworkNamespace, read_sysctl
from netarena_gym.emulator.netlink import attributes
from netarena_gym.emulator.review.matches import HeaderField, Match, Predicate, prefix
from netarena_gym.emulator.review.nft_rules import SetElement, decode
from netarena_gym.emulator.review.refusals import GLOBAL_SYSCTLS, INTERFACE_SYSCTLS, FirewallSize


class ConfigEntry(NamedTuple):
    """One setting of a node as it was read from the kernel, in a form that can be compared between snapshots."""

    group: tuple[Hashable, ...]
    """What it is a setting of, starting with its kind. A firewall's chain is one group, in which order matters."""
    value: Hashable
    match: Match = ()
    """The packets that it can affect."""
    metric: int = 0
    """A route's metric. It has no effect unless its table has another route to the same prefix."""
    translates: HeaderField | None = None
    """The address that it rewrites by NAT."""
    jumps: bool = False
    """Whether it is a firewall rule that can send a packet through another chain and back."""
    action: Hashable = None
    """What a firewall rule does."""
    interface: int = 0
    """The index of the one interface that it is a property of, if any."""
    implied: bool = False
    """Whether the kernel made it because of another setting, as it makes the route to an address's subnet."""


Snapshot = list[ConfigEntry]

_SYSCTLS = [f"ipv4/{name}" for name in GLOBAL_SYSCTLS] + [f"ipv4/conf/all/{name}" for name in INTERFACE_SYSCTLS[1:]]
_FORWARDING, _RP_FILTER = 0, 7  # Places in an interface's `IFLA_INET_CONF`.
_LINK_ATTRIBUTES = {1: "mac", 2: "broadcast", 3: "name", 4: "mtu", 13: "queue length", 17: "mode", 20: "alias"}
_LINK_ATTRIBUTES |= {27: "group", 40: "GSO segments", 41: "GSO size"}
_IFLA_AF_SPEC, _LINK_FLAGS = 26, {"up": 0x1, "noarp": 0x80, "promiscuous": 0x100, "multicast": 0x1000}
_ONLINK, _BY_THE_KERNEL, _INVERTED = 0x4, 2, 0x2
_CONNECTED, _LOCAL, _BROADCAST = (254, 1), (255, 2), (255, 3)  # The table and the type of each route of an address.
_LOCAL_TYPES = range(2, 6)  # Local, broadcast, anycast and multicast.
_STATIC_NEIGHBOUR, _PROXY, _UNICAST = 0xC0, 0x08, 1
_GET_TABLES, _GET_CHAINS, _GET_RULES, _GET_SETS, _GET_ELEMENTS = (10 << 8 | kind for kind in (1, 4, 7, 10, 13))
_ANONYMOUS, _INTERVAL, _ACCEPT = 0x1, 0x4, (1).to_bytes(4)


def take_snapshot(
    namespace: NetworkNamespace, further_sysctls: Iterable[str] = (), learnt: Container[int] = ()
) -> Snapshot:
    """Read a node's IPv4 configuration and its firewall from the kernel. The thread stays in that node's namespace.

    The routes of the protocols whose numbers are in `learnt` are left out.
    """
    namespace.enter()
    sysctls = {path: read_sysctl(path) for path in dict.fromkeys([*_SYSCTLS, *further_sysctls])}
    addresses = [dict(attributes(body[8:])) | {0: body[:8]} for body in _dump(namespace, netlink.RTM_GETADDR, 8)]
    return [
        *(ConfigEntry(("sysctl", path), value) for path, value in sysctls.items()),
        *_links(namespace, forwards=sysctls["ipv4/ip_forward"] != "0"),
        *(_address(fields) for fields in addresses),
        *_routes(namespace, {(fields[2], fields[0][1]) for fields in addresses}, learnt),
        *map(_routing_rule, _dump(namespace, netlink.RTM_GETRULE, 12)),
        *_neighbours(namespace),
        *_qdiscs(namespace),
        *_firewall(namespace),
    ]


def addresses_in(snapshot: Snapshot) -> list[str]:
    """Return a node's addresses, without the loopback's own."""
    numbers = (entry.match[0].low for entry in snapshot if entry.group == ("address",))
    return [socket.inet_ntoa(number.to_bytes(4)) for number in numbers if number >> 24 != 127]


def interface_name(snapshot: Snapshot, index: int) -> str:
    """Return the name of a node's interface, or "" if it has none with this index."""
    name = next((entry.value for entry in snapshot if entry.group == ("link", index, "name")), None)
    return name.rstrip(b"\0").decode(errors="replace") if isinstance(name, bytes) else ""


def forwards(snapshot: Snapshot) -> bool:
    """Return whether a node forwards packets on any interface."""
    switches = (
        e for e in snapshot if e.group == ("sysctl", "ipv4/ip_forward") or e.group[::2] == ("conf", _FORWARDING)
    )
    return any(entry.value not in ("0", 0) for entry in switches)


def firewall_size(snapshot: Snapshot) -> FirewallSize:
    """Return how many rules and set elements a node's firewall has, and how many of the rules jump."""
    return FirewallSize(sum(e.group[0] in ("rule", "set") for e in snapshot), sum(e.jumps for e in snapshot))


def is_reverse_path_filter(entry: ConfigEntry) -> bool:
    """Return whether an entry is the `rp_filter` sysctl, of one interface or of all."""
    return entry.group[::2] == ("conf", _RP_FILTER) or entry.group == ("sysctl", "ipv4/conf/all/rp_filter")


def differences(old: Snapshot, new: Snapshot) -> Iterator[tuple[list[ConfigEntry], list[ConfigEntry]]]:
    """Yield the entries that were removed and those that were added, for each group that differs."""
    before, after = _by_group(old), _by_group(new)
    for group in {**before, **after}:
        ones, others = before.get(group, []), after.get(group, [])
        if ones == others:
            continue
        if group[0] == "rule":
            blocks = difflib.SequenceMatcher(None, ones, others, autojunk=False).get_opcodes()
            changed = [block for block in blocks if block[0] != "equal"]
            yield (
                [entry for _, start, end, _, _ in changed for entry in ones[start:end]],
                [entry for _, _, _, start, end in changed for entry in others[start:end]],
            )
        elif Counter(ones) != Counter(others):
            yield list((Counter(ones) - Counter(others)).elements()), list((Counter(others) - Counter(ones)).elements())


def changed_groups(old: Snapshot, new: Snapshot) -> list[str]:
    """Return the entries of each group that differs, as text that is equal for two nodes with the same changes."""
    before, after = _by_group(old), _by_group(new)
    texts = []
    for group in {**before, **after}:
        if group[::2] == ("link", "mac") and group not in before:  # The kernel picks a new link's at random.
            continue
        was, now = ([repr((e.value, e.metric)) for e in each.get(group, [])] for each in (before, after))
        if group[0] != "rule":
            was, now = sorted(was), sorted(now)
        if was != now:
            texts.append(repr((group, now)))
    return texts


def changed_settings(old: Snapshot, new: Snapshot) -> int:
    """Return the number of settings in which two snapshots differ. One that takes another's place counts once."""
    counted = ([e._replace(match=()) if e.match else e for e in each if not e.implied] for each in (old, new))
    return sum(max(len(removed), len(added)) for removed, added in differences(*counted))


def in_effect(snapshot: Snapshot) -> Snapshot:
    """Return a snapshot without the route metrics that have no effect, so that equivalent ones compare equal."""
    rivals = Counter((entry.group, entry.match) for entry in snapshot if entry.group[0] == "route")
    return [e._replace(metric=0) if e.metric and rivals[e.group, e.match] == 1 else e for e in snapshot]


def chains(snapshot: Snapshot) -> dict[tuple[Hashable, ...], list[ConfigEntry]]:
    """Return the rules of each firewall chain, in order."""
    return {group: entries for group, entries in _by_group(snapshot).items() if group[0] == "rule"}


def _by_group(snapshot: Snapshot) -> dict[tuple[Hashable, ...], list[ConfigEntry]]:
    """Return a snapshot's entries by their group, each group in its order."""
    groups = defaultdict(list)
    for entry in snapshot:
        groups[entry.group].append(entry)
    return groups


def _dump(namespace: NetworkNamespace, kind: int, header_bytes: int) -> list[bytes]:
    """Ask a node's kernel for all its IPv4 objects of one kind, and return the messages' bodies."""
    return namespace.netlink.dump(kind, bytes([socket.AF_INET]).ljust(header_bytes, b"\0"))


def _links(namespace: NetworkNamespace, forwards: bool) -> Iterator[ConfigEntry]:
    """Yield each interface's settings, and those of its sysctls that are not 0 or do not follow `ip_forward`."""
    for index, flags, fields in namespace.netlink.links():
        yield from (
            ConfigEntry(("link", index, name), fields.get(key), interface=index)
            for key, name in _LINK_ATTRIBUTES.items()
        )
        yield from (
            ConfigEntry(("link", index, name), flags & flag, interface=index) for name, flag in _LINK_FLAGS.items()
        )
        ipv4 = dict(attributes(dict(attributes(fields.get(_IFLA_AF_SPEC, b""))).get(socket.AF_INET, b"")))
        for place, (value,) in enumerate(struct.iter_unpack("I", ipv4.get(1, b""))):
            if bool(value) != (place == _FORWARDING and forwards):
                yield ConfigEntry(("conf", index, place), value, interface=index)


def _address(fields: dict[int, bytes]) -> ConfigEntry:
    """Return the entry of an address. Its match tells its node from others, and rules nothing out."""
    header, match = fields[0], (prefix(HeaderField.DESTINATION, fields[2], 32, required=False),)
    index = struct.unpack_from("I", header, 4)[0]
    return ConfigEntry(("address",), (header[1], header[3:], fields.get(1), fields[2]), match, interface=index)


def _routes(
    namespace: NetworkNamespace, addresses: set[tuple[bytes, int]], learnt: Container[int]
) -> Iterator[ConfigEntry]:
    """Yield the routes of every table. `addresses` has each of the node's, with its prefix length."""
    for body in (body for body in namespace.netlink.routes() if body[5] not in learnt):
        fields = dict(attributes(body[12:]))
        destination = prefix(HeaderField.DESTINATION, fields.get(1, bytes(4)), body[1])
        lengths = [length for address, length in addresses if address == fields.get(7)]
        is_connected = destination in (prefix(HeaderField.DESTINATION, fields[7], length) for length in lengths)
        is_local = body[1] == 32 and any(address == fields[1] for address, _ in addresses)
        role = body[4], body[7]
        implied = (  # A command can give any route the kernel's protocol number.
            body[5] == _BY_THE_KERNEL
            and bool(lengths)
            and fields.keys().isdisjoint((5, 8))  # A gateway or an MTU.
            and (role == _BROADCAST or (role == _CONNECTED and is_connected) or (role == _LOCAL and is_local))
        )
        metric = int.from_bytes(fields.pop(6, b""), "little")
        fields.pop(12, None)  # Statistics.
        yield ConfigEntry(
            ("route", fields.get(15)),
            (body[1:4], body[7], body[8] & _ONLINK, *fields.items()),
            # What a node takes as its own decides which ARP requests it answers, and so bears on all traffic.
            (destination._replace(required=body[7] not in _LOCAL_TYPES),),
            metric,
            implied=implied,
        )


def _routing_rule(body: bytes) -> ConfigEntry:
    """Return the entry of a policy routing rule, given its netlink message."""
    fields = dict(attributes(body[12:]))
    fields.pop(21, None)  # Who made it.
    inverted = body[8] & _INVERTED
    tests = [
        prefix(field, fields[key], length)
        for field, key, length in [(HeaderField.DESTINATION, 1, body[1]), (HeaderField.SOURCE, 2, body[2])]
        if length
    ]
    tests += [Predicate(HeaderField.PROTOCOL, fields[22][0], fields[22][0])] if 22 in fields else []
    for field, key in [(HeaderField.SOURCE_PORT, 23), (HeaderField.PORT, 24)]:
        tests += [Predicate(field, *struct.unpack("HH", fields[key]))] if key in fields else []
    # A host looks a route up before it has picked its source address, and so with none.
    match = tuple(
        test._replace(required=not inverted and (test.field is not HeaderField.SOURCE or test.low > 0))
        for test in tests
    )
    return ConfigEntry(("routing rule",), (body[:8], inverted, *fields.items()), match)


def _neighbours(namespace: NetworkNamespace) -> Iterator[ConfigEntry]:
    """Yield the static and the proxy ARP entries. One may be of a gateway, so its match rules nothing out."""
    for flags in (0, _PROXY):
        for body in namespace.netlink.dump(netlink.RTM_GETNEIGH, struct.pack("B9xBx", socket.AF_INET, flags)):
            index, state, _, kind = struct.unpack_from("4xiHBB", body)
            if flags or (state & _STATIC_NEIGHBOUR and kind == _UNICAST and index != LOOPBACK):
                fields = dict(attributes(body[12:]))
                yield ConfigEntry(
                    ("neighbour",),
                    (index, flags, fields[1], fields.get(2)),
                    (prefix(HeaderField.DESTINATION, fields[1], 32, False),),
                )


def _qdiscs(namespace: NetworkNamespace) -> Iterator[ConfigEntry]:
    """Yield an entry for each qdisc but the kernel's defaults."""
    for body in namespace.netlink.dump(netlink.RTM_GETQDISC, bytes(20)):
        fields = dict(attributes(body[20:]))
        if fields[1] not in (b"noqueue\0", b"noop\0"):
            yield ConfigEntry(("qdisc",), (body[4:8], body[12:16], fields[1], fields.get(2)))


def _firewall(namespace: NetworkNamespace) -> Iterator[ConfigEntry]:
    """Yield the policies, set elements and rules of nftables, which holds iptables' too. An empty chain is nothing."""

    def dump(kind: int, family: int = 0, query: bytes = b"") -> Iterator[tuple[int, dict[int, bytes]]]:
        """Ask nftables for all its objects of one kind, and yield the family and the attributes of each."""
        for body in namespace.netfilter.dump(kind, bytes([family, 0, 0, 0]) + query):
            yield body[0], dict(attributes(body[4:]))

    if not (tables := {(family, fields[1]): fields[2] for family, fields in dump(_GET_TABLES)}):
        return
    sets: dict[tuple[int, bytes, bytes], list[SetElement]] = {}
    for family, fields in dump(_GET_SETS):
        flags, name = int.from_bytes(fields.get(3, b"")), (family, fields[1], fields[2])
        parts = dump(_GET_ELEMENTS, family, netlink.attribute(1, fields[1]) + netlink.attribute(2, fields[2]))
        raw = itertools.chain.from_iterable(attributes(part.get(3, b"")) for _, part in parts)
        sets[name] = sorted((_element(each, bool(flags & _INTERVAL)) for _, each in raw), key=lambda each: each.raw)
        if not flags & _ANONYMOUS:
            yield from (ConfigEntry(("set", *name), each.raw, implied=_ends_interval(each)) for each in sets[name])
    hooks = {}
    for family, fields in dump(_GET_CHAINS):
        chain = hooks[family, fields[1], fields[3]] = (
            family,
            fields[1],
            fields[3],
            fields.get(4),
            tables[family, fields[1]],
        )
        if fields.get(5, _ACCEPT) != _ACCEPT:
            yield ConfigEntry(("policy", *chain), fields[5])
    for family, fields in dump(_GET_RULES):
        rule = decode(fields.get(4, b""), lambda name: sets[family, fields[1], name], family)  # noqa: B023
        yield ConfigEntry(
            ("rule", *hooks[family, fields[1], fields[2]]),
            rule.identity,
            rule.match,
            translates=rule.translates,
            jumps=rule.jumps,
            action=rule.identity[-1:],
        )


def _element(raw: bytes, in_interval_set: bool) -> SetElement:
    """Unpack one element of an nftables set."""
    fields = dict(attributes(raw))
    key, last_key = (dict(attributes(fields.get(each, b""))).get(1, b"") for each in (1, 10))
    return SetElement(key, last_key or (None if in_interval_set else key), raw)


def _ends_interval(element: SetElement) -> bool:
    """Return whether a set's element only marks the end of an interval."""
    return bool(int.from_bytes(dict(attributes(element.raw)).get(3, b"")) & 1)
