"""Building a network with Mininet, inside a worker.

Mininet supplies the topology and the build. Its node and link classes are replaced by ours, which keep no shell and
speak netlink.
"""

import contextlib
import itertools
import os
import socket
import sys
import time
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from netarena_gym.emulator.configure import IptablesLoad, apply_calls
from netarena_gym.emulator.namespace import NetworkNamespace, write_sysctls
from netarena_gym.emulator.netlink import LinkEnd
from netarena_gym.emulator.nftables import Nftables

# Mininet imports distutils, which Python 3.12 dropped, only to read Open vSwitch's version.
sys.modules["distutils"] = sys.modules["distutils.version"] = types.ModuleType("distutils")
sys.modules["distutils"].StrictVersion = None  # type: ignore[attr-defined]

from mininet import link, net, node, topo, util  # noqa: E402

net.Mininet.inited = True  # Its own start-up demands the real root, and writes host sysctls.
node.Node.isSetup = True  # Its own check looks for mnexec.
util.numCores.ncores = 1  # Only for pinning shells to cores; it would ask grep.

# The kernel reports a change of carrier within a second. Sleeps are counted, so that a stall cannot use up the wait.
_SETTLE_SLEEPS = 1500
_MAX_FLUSHES = 4
_NOWHERE = "far ends"  # No node of a task can have this name.


class _Topology(topo.Topo):  # type: ignore[misc]
    """A Mininet topology with a host for each node, a switch for each LAN, and a link for each cable."""

    def build(
        self,
        nodes: Mapping[str, Any],
        segments: Sequence[Mapping[str, Any]],
        namespaces: Mapping[str, NetworkNamespace],
        switches: NetworkNamespace,
    ) -> None:
        """Add the hosts, switches and links. `switches` is the namespace that holds all the bridges."""
        for name, configuration in nodes.items():
            self.addHost(name, namespace=namespaces[name], **configuration)
        for segment in segments:
            if segment["switched"]:
                self.addSwitch(segment["name"], namespace=switches, inNamespace=True)
                for port in segment["ports"]:
                    self.addLink(port["node"], segment["name"], **_end(1, port))
            else:
                one, other = segment["ports"]
                self.addLink(one["node"], other["node"], **_end(1, one), **_end(2, other))


def _end(number: int, port: Mapping[str, str]) -> dict[str, Any]:
    """Return the arguments of Mininet's `addLink` that describe end 1 or 2 of a cable."""
    return {f"intfName{number}": port["dev"], f"addr{number}": port["mac"], f"params{number}": {"alias": port["alias"]}}


class _Host(node.Host):  # type: ignore[misc]
    """A Mininet host or router that is a bare network namespace."""

    bridge = None

    def startShell(self) -> None:
        """Take over the node's namespace, and start loading its iptables rules. Mininet would start a shell here."""
        self.namespace: NetworkNamespace = self.params["namespace"]
        self.namespace.enter()
        self.indexes: dict[str, int] = {}
        self.route_cache = os.open("/proc/sys/net/ipv4/route/flush", os.O_WRONLY)
        programs = filter(self.params.get, ("iptables", "ip6tables"))
        self.iptables = [IptablesLoad(self.params[program], program) for program in programs]
        self.nftables = Nftables() if self.params["nft"] else None

    def config(self, **_: Any) -> None:
        """Apply the node's settings and its nftables rules."""
        apply_calls(self.namespace, self.indexes, self.params["calls"])
        if self.nftables:
            self.namespace.enter()
            self.nftables.apply(self.params["nft"])

    def terminate(self) -> None:
        """Close the node's nftables context and descriptors, which releases its namespace."""
        if self.nftables:
            self.nftables.close()
        os.close(self.route_cache)
        self.namespace.close()


class _Bridge(node.Switch):  # type: ignore[misc]
    """A Mininet switch that is a Linux bridge. All of a network's bridges share one namespace."""

    def startShell(self) -> None:
        """Create the bridge. Mininet would start a shell here."""
        self.namespace: NetworkNamespace = self.params["namespace"]
        self.indexes: dict[str, int] = {}
        self.bridge = self.namespace.next_index()
        self.namespace.netlink.add_bridge(self.name, self.bridge)

    def defaultDpid(self, dpid: str | None = None) -> None:
        """Return no datapath ID, since a Linux bridge has none."""


class _Interface(link.Intf):  # type: ignore[misc]
    """A Mininet interface that is configured through netlink."""

    def config(self, alias: str = "", **_: Any) -> None:
        """Bring the interface up, give it its alias, and attach it to its node's bridge if that is a switch."""
        self.node.namespace.netlink.set_link(self.node.indexes[self.name], bridge=self.node.bridge, alias=alias)


class _Veth(link.Link):  # type: ignore[misc]
    """A Mininet link whose veth pair is made through netlink."""

    @classmethod
    def makeIntfPair(cls, name1: str, name2: str, mac1: str, mac2: str, node1: Any, node2: Any, **_: Any) -> None:
        """Create the veth pair, with one end in each node's namespace."""
        index = node1.params.get("indexes", {}).get(name1) or node1.namespace.next_index()
        one = LinkEnd(name1, index, node1.namespace.descriptor, mac1)
        other = LinkEnd(name2, node2.namespace.next_index(peer=one.number), node2.namespace.descriptor, mac2)
        node1.indexes[name1], node2.indexes[name2] = one.number, other.number
        node1.namespace.netlink.add_veth(one, other)


class Network:
    """A running network.

    Args:
        nodes: for each node, its kernel `calls` and its `iptables`, `nft` and perhaps `ip6tables` scripts.
        segments: the subnets and links, as plain data.
        blank: the source of new namespaces.
    """

    def __init__(
        self,
        nodes: Mapping[str, Any],
        segments: Sequence[Mapping[str, Any]],
        blank: Callable[[], NetworkNamespace] = NetworkNamespace,
    ) -> None:
        self._segments, self._blank = segments, blank
        self._switches = blank()
        self.namespaces = {name: blank() for name in nodes}
        topology = _Topology(nodes, segments, self.namespaces, self._switches)
        built = net.Mininet(topology, host=_Host, switch=_Bridge, link=_Veth, intf=_Interface, controller=None)
        self._hosts: dict[str, _Host] = {host.name: host for host in built.hosts}
        self._await_carrier(built.links)
        for host in built.hosts:
            for load in host.iptables:
                load.finish()
                _shorten_ping_tracking(host.namespace)

    def copy_apart(self, nodes: Mapping[str, Any]) -> "Network":
        """Build only some of the nodes again, with other settings and the same interfaces, which lead nowhere."""
        ports = [port for segment in self._segments for port in segment["ports"] if port["node"] in nodes]
        far_ends = ({"node": _NOWHERE, "dev": f"end{number}", "mac": None, "alias": ""} for number in itertools.count())
        plans = {name: {**plan, "indexes": self._hosts[name].indexes} for name, plan in nodes.items()}
        cables = [{"switched": False, "ports": ends} for ends in zip(ports, far_ends, strict=False)]
        return Network({**plans, _NOWHERE: {"calls": [], "nft": ""}}, cables, self._blank)

    def await_links(self, name: str) -> None:
        """Wait until both ends of each of a node's cables have noticed their carrier."""
        self._await_carrier([interface.link for interface in self._hosts[name].intfList()])

    def forget_paths(self, family: int = socket.AF_INET) -> bool:
        """Flush the ARP and route caches, which would otherwise hide both a repair and harm.

        Returns whether an ARP request was still pending. The packets that waited for it are then answered with ICMP
        errors, which fill the caches again. With the `family` `AF_UNSPEC`, IPv6's neighbours go too.
        """
        stirred = False
        for host in self._hosts.values():
            stirred |= host.namespace.netlink.forget_neighbours(family)
            os.pwrite(host.route_cache, b"1", 0)
        return stirred

    def drain_path_caches(self, await_delivery: Callable[[], None], family: int = socket.AF_INET) -> None:
        """Flush the ARP and route caches, and repeat that a few times if ICMP errors fill them again."""
        for _ in range(_MAX_FLUSHES):
            if not self.forget_paths(family):
                return
            await_delivery()

    def forget_path_mtus(self) -> None:
        """Flush the route caches alone."""
        for host in self._hosts.values():
            os.pwrite(host.route_cache, b"1", 0)

    def forget_connections(self) -> None:
        """Flush the connection-tracking tables, through which one conversation could let another in."""
        for namespace in self.namespaces.values():
            namespace.netfilter.flush_connections()

    def close(self) -> None:
        """Close the namespaces. They take the cables with them, much sooner than deleting each would."""
        for host in self._hosts.values():
            host.terminate()
        self._switches.close()

    @staticmethod
    def _await_carrier(cables: Sequence[Any]) -> None:
        """Wait until the ends of these cables have noticed their carrier."""
        sleeps = 0
        for end in (end for cable in cables for end in (cable.intf1, cable.intf2)):
            with contextlib.suppress(OSError):  # The agent may have deleted it.
                while not end.node.namespace.netlink.link_is_settled(end.node.indexes[end.name]):
                    if (sleeps := sleeps + 1) > _SETTLE_SLEEPS:
                        break
                    time.sleep(0.001)


def _shorten_ping_tracking(namespace: NetworkNamespace) -> None:
    """Make conntrack forget pings quickly. Probes of a large network would otherwise fill its table."""
    namespace.enter()
    with contextlib.suppress(FileNotFoundError):
        write_sysctls({"netfilter/nf_conntrack_icmp_timeout": "3"})
