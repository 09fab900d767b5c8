"""Following the kernel settings and the firewalls of the nodes that an agent changes."""

import contextlib
import socket
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.emulator.netlink import attributes
from netarena_gym.emulator.network import Network
from netarena_gym.emulator.review import snapshot
from netarena_gym.emulator.review.progress import NodeProgress, last_was_wasted
from netarena_gym.emulator.review.snapshot import ConfigEntry, Snapshot
from netarena_gym.envs.incident.lab import mirror
from netarena_gym.envs.incident.lab.waste import WriteEffect
from netarena_gym.envs.incident.lab.wire import LayerProgress, NodeReading

LEARNT = (186, 188)
"""The protocol numbers of the routes of BGP and OSPF, which are no settings."""

_FIREWALL = ("rule", "policy", "set", "container")
_IPV6_FORWARDING = "ipv6/conf/all/forwarding"
_BY_THE_KERNEL = 2
_DUMP_AND_NAME = {"table": (10 << 8 | 1, 1), "chain": (10 << 8 | 4, 3), "set": (10 << 8 | 10, 2)}


class SettingsHistory:
    """The snapshots of each changed node of the live network, from the start until now.

    Args:
        live: the agent's network.
        plan: the arguments of the service's `load()`. Under `healthy` are the plans of the nodes with a fault.
    """

    def __init__(self, live: Network, plan: Mapping[str, Any]) -> None:
        self._network, self._live, self._plan = live, live.namespaces, plan
        self._states: dict[str, list[Snapshot]] = {}
        self._healthy: dict[str, Snapshot] = {}

    def of(self, node: str) -> list[Snapshot]:
        """Return a node's snapshots so far. Call it before the node's first change."""
        if node not in self._states:
            self._states[node] = [_read(self._live[node])]
        return self._states[node]

    def note_change(self, node: str) -> WriteEffect:
        """Take a new snapshot of a node, and return what the change that led to it has done."""
        history = self.of(node)
        history.append(_read(self._live[node]))
        if not any(snapshot.differences(*history[-2:])):
            return WriteEffect.NOTHING
        return WriteEffect.UNDOES if last_was_wasted(history) else WriteEffect.NEW

    def changed_groups(self) -> list[tuple[str, str]]:
        """Return each group of settings that differs from the start, with its node."""
        return [(node, each) for node, had in self._states.items() for each in snapshot.changed_groups(had[0], had[-1])]

    def reading(self, node: str) -> NodeReading:
        """Compare a node's last snapshot with its first, and with its healthy one."""
        start, now = self.of(node)[0], self.of(node)[-1]
        healthy = self._healthy_snapshot(node) if node in self._plan["healthy"] else start
        layers = {}
        for layer, is_firewall in (("kernel", False), ("firewall", True)):
            own = ([e for e in each if (e.group[0] in _FIREWALL) == is_firewall] for each in (healthy, start, now))
            progress = NodeProgress.of(*own)
            layers[layer] = LayerProgress(progress.changes, len(progress.faulty_kinds), progress.is_lacking)
        prefixes = [
            {e.match for e in each if e.group[0] == "route" and not e.implied} for each in (healthy, start, now)
        ]
        forwards = snapshot.forwards(now) or ConfigEntry(("sysctl", _IPV6_FORWARDING), "1") in now
        return NodeReading(layers, bool(prefixes[2] - prefixes[0] - prefixes[1]), forwards)

    def _healthy_snapshot(self, node: str) -> Snapshot:
        """Return the snapshot that a node with a fault has without it. The first call builds that node to read it."""
        if node not in self._healthy:
            with contextlib.closing(self._network.copy_apart({node: self._plan["healthy"][node]})) as network:
                self._healthy[node] = _read(network.namespaces[node])
        return self._healthy[node]


def _read(namespace: NetworkNamespace) -> Snapshot:
    """Return a node's snapshot, with its IPv6 settings and its tunnels."""
    mirror.await_addresses(namespace.netlink)
    sysctls = [pattern.format("all") for pattern in mirror.FURTHER_SYSCTLS]
    tunnels = mirror.tunnel_settings(namespace.netlink).items()
    return [
        *snapshot.take_snapshot(namespace, sysctls, LEARNT),
        *(ConfigEntry(("tunnel", index), settings) for index, settings in tunnels),
        *_ipv6_entries(namespace),
        *_containers(namespace),
    ]


def _containers(namespace: NetworkNamespace) -> Iterator[ConfigEntry]:
    """Yield a firewall's tables, chains and named sets. They count as no settings, but making one is no waste."""
    for kind, (request, key) in _DUMP_AND_NAME.items():
        for body in namespace.netfilter.dump(request, bytes(4)):
            if not (fields := dict(attributes(body[4:])))[key].startswith(b"__"):
                yield ConfigEntry(("container", kind), (body[0], fields[1], fields[key]), implied=True)


def _ipv6_entries(namespace: NetworkNamespace) -> Iterator[ConfigEntry]:
    """Yield a node's IPv6 addresses, routes, rules and static neighbours, without those that the kernel makes."""
    node = namespace.netlink
    routes = Counter(body for rivals in mirror.read_routes(node).values() for hops in rivals for body in hops)
    found = {
        "ipv6 address": [body for body in mirror.addresses(node) if not body[3]],  # Of global scope.
        "ipv6 route": [body for body in routes if body[5] != _BY_THE_KERNEL],
        "ipv6 rule": mirror.routing_rules(node),
        "ipv6 neighbour": mirror.static_neighbours(node),
    }
    return (ConfigEntry((kind,), body) for kind, own in found.items() for body in own if body[0] == socket.AF_INET6)
