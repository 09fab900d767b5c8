"""The Pods' network of an incident, where nothing is dropped in silence, so that no client waits for a timeout."""

import contextlib

from netarena_gym.emulator.namespace import NetworkNamespace, write_sysctls
from netarena_gym.envs.k8s.dataplane.pods import PodNetwork, pod_address

REFUSE = "goto refuse"
HAIRPIN = "ip saddr . ip daddr @hairpin"

_ETH0 = 2
# A client that is inside connect() misses an ICMP error and tries again a second later. It does not miss a reset.
_TABLE = f"""
table ip cluster {{
    set hairpin {{ type ipv4_addr . ipv4_addr; }}
    chain refuse {{
        meta l4proto tcp reject with tcp reset
        reject
    }}
    chain masquerading {{
        type nat hook postrouting priority 100
        {HAIRPIN} masquerade
    }}
}}
"""


class ServicePodNetwork(PodNetwork):
    """A `PodNetwork` whose outside has every address, and whose Pods can reach themselves through a Service."""

    def __init__(self) -> None:
        super().__init__()
        self._nftables.apply(_TABLE)
        self.node.enter()
        with contextlib.suppress(OSError):  # CoreDNS may take seconds to give up on an upstream server.
            write_sysctls({f"netfilter/nf_conntrack_udp_timeout{ending}": "30" for ending in ("", "_stream")})
        self.outside.netlink.add_route("10.244.0.0/16", via="10.244.0.1", index=_ETH0)
        for half in ("0.0.0.0/1", "128.0.0.0/1"):
            self.outside.netlink.add_route(half, index=1, kind="local")

    @property
    def outside(self) -> NetworkNamespace:
        """The namespace of all that is outside the cluster."""
        return self._outside

    def pod(self, slot: int) -> NetworkNamespace:
        """Return the namespace in a slot, which is made if it is new."""
        added = [*map(pod_address, range(self._pods, slot + 1))]
        self.grow(slot + 1)
        for address in added:
            self._nftables.apply(f"add element ip cluster hairpin {{ {address} . {address} }}")
            # A closed connection would keep its port from the next Pod in this slot.
            self.host(address).set_sysctl("ipv4/tcp_max_tw_buckets", 0)
        return self.host(pod_address(slot))

    def forget_connections(self) -> None:
        """Empty the node's connection-tracking table, so that no old entry leads to a Pod that is gone."""
        self.node.netfilter.flush_connections()
