"""The cluster's network, inside a worker: a namespace for each Pod, one for the outside, and a node that joins them."""

import contextlib
import time
from collections.abc import Mapping, Sequence

from netarena_gym.core.errors import EmulatorError
from netarena_gym.emulator.namespace import NetworkNamespace, write_sysctls
from netarena_gym.emulator.netlink import LinkEnd
from netarena_gym.emulator.nftables import Nftables

OUTSIDE = "outside"

_GATEWAY, _FAR_GATEWAY = "10.244.0.1", "10.244.0.2"
_NODE_MAC, _POD_MAC = "02:00:00:00:00:01", "02:00:00:00:00:02"
_ETH0 = 2
_SOURCE_PORTS = range(1024, 65536)
_BATCH_CHARACTERS, _BATCH_RULES = 6000, 60
_SHORT_LIVED = ("udp_timeout", "udp_timeout_stream", "tcp_timeout_close", "tcp_timeout_syn_sent")
_TABLE = """
table ip cluster {
    chain ingress_rules {}
    chain egress_rules {}
    chain services_rules {}
    chain filter {
        type filter hook forward priority 0
        ct direction reply accept
        jump egress_rules
        jump ingress_rules
    }
    chain translate {
        type nat hook prerouting priority -100
        jump services_rules
    }
}
"""


def pod_address(index: int) -> str:
    """Return the IP address of the Pod with this index."""
    return f"10.244.{1 + index // 200}.{10 + index % 200}"


def source_ports(index: int, count: int) -> range:
    """Return the source ports that lead to the backend at `index`, among a Service's `count` backends."""
    share = len(_SOURCE_PORTS) // count
    return _SOURCE_PORTS[index * share : (index + 1) * share if index + 1 < count else None]


class PodNetwork:
    """The network namespaces of the Pods, the outside and the node. No agent can touch them, so tasks reuse them."""

    def __init__(self) -> None:
        self.node = NetworkNamespace()
        write_sysctls({"ipv4/ip_forward": "1"})
        self._nftables = Nftables()
        self._nftables.apply(_TABLE)
        with contextlib.suppress(OSError):  # Only to keep the table of connections small.
            write_sysctls({f"netfilter/nf_conntrack_{name}": "2" for name in _SHORT_LIVED})
        self._hosts: dict[str, NetworkNamespace] = {}
        self._pods = 0
        self._outside, index = self._attach(OUTSIDE, _FAR_GATEWAY)
        self.node.netlink.add_route("0.0.0.0/0", via=_FAR_GATEWAY, index=index)

    def grow(self, pods: int) -> None:
        """Add Pods until there are at least this many."""
        for index in range(self._pods, pods):
            self._attach(f"pod{index}", pod_address(index))
        self._pods = max(pods, self._pods)

    def host(self, address: str) -> NetworkNamespace:
        """Return the namespace of the Pod with this address. Any other address is added to the outside's namespace."""
        if address not in self._hosts:
            self._outside.netlink.add_address(_ETH0, f"{address}/32")
            self._hosts[address] = self._outside
        return self._hosts[address]

    def enforce(self, chains: Mapping[str, Sequence[str]]) -> None:
        """Replace the rules of these chains. No packet is sent meanwhile, so it need not be atomic."""
        batch = [f"flush chain ip cluster {chain}_rules" for chain in chains]
        size = 0
        for chain, rules in chains.items():
            for rule in rules:
                if size > _BATCH_CHARACTERS or len(batch) > _BATCH_RULES:
                    self._nftables.apply("\n".join(batch))
                    batch, size = [], 0
                batch.append(f"add rule ip cluster {chain}_rules {rule}")
                size += len(rule)
        self._nftables.apply("\n".join(batch))

    def _attach(self, name: str, address: str) -> tuple[NetworkNamespace, int]:
        """Create a host that is linked to the node. Return its namespace, and the index of the node's end of the link.

        Neighbour entries are static, so nothing waits for ARP or takes room in the machine's ARP table.
        """
        host = self._hosts[address] = NetworkNamespace()
        node, index = self.node.netlink, self.node.next_index(peer=_ETH0)
        pod_end = LinkEnd("eth0", _ETH0, host.descriptor, _POD_MAC)
        node.add_veth(LinkEnd(name, index, self.node.descriptor, _NODE_MAC), pod_end)
        ends = ((node, index, _GATEWAY, address, _POD_MAC), (host.netlink, _ETH0, address, _GATEWAY, _NODE_MAC))
        for netlink, link, own, neighbour, mac in ends:
            netlink.set_link(link)
            netlink.add_address(link, f"{own}/32")
            netlink.add_route(neighbour, index=link)
            netlink.add_neighbour(link, neighbour, mac)
        host.netlink.add_route("0.0.0.0/0", via=_GATEWAY, index=_ETH0)
        deadline = time.monotonic() + 10
        while not all(netlink.link_is_settled(link) for netlink, link, *_ in ends):
            if time.monotonic() > deadline:
                raise EmulatorError(f"the link to {name} never came up")
            time.sleep(0.001)
        return host, index
