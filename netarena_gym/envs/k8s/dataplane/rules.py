"""NetworkPolicies and Services as nftables rules for the node that joins the Pods.

Only selectors are resolved here. Address ranges, port ranges and the way that rules add up are left to the kernel. So
the packets test `model.reach` independently, and do not repeat its logic.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from netarena_gym.envs.k8s.dataplane.pods import OUTSIDE, source_ports
from netarena_gym.envs.k8s.model.application import Service
from netarena_gym.envs.k8s.model.outside import network
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, Direction, NetworkPolicy, Rule
from netarena_gym.envs.k8s.model.ports import Protocol
from netarena_gym.envs.k8s.model.reach import Inventory

PROBED_PROTOCOLS: tuple[Protocol, ...] = ("TCP", "UDP")
"""The protocols that are tried with packets. Many kernels lack SCTP, so it is graded without them."""

_MAX_ELEMENTS = 128
# For each direction, nftables' words for the selected Pod's address, the peer's address and the peer's interface.
_SIDES = {"ingress": ("daddr", "saddr", "iifname"), "egress": ("saddr", "daddr", "oifname")}


class RuleCompiler:
    """Compiles policies and Services to nftables rules, given the address of each workload's Pod.

    Args:
        inventory: The index of the application's workloads.
        addresses: The IP address of each workload's Pod, by the workload's key.
        refusal: The statement for a packet that an isolated Pod's policies do not allow.
    """

    def __init__(self, inventory: Inventory, addresses: Mapping[str, str], refusal: str = "reject") -> None:
        self._inventory, self._addresses, self._refusal = inventory, addresses, refusal

    def filters(self, policies: Sequence[NetworkPolicy]) -> dict[str, list[str]]:
        """Return the rules of the ingress chain and of the egress chain. A packet that returns from both may pass."""
        chains: dict[str, list[str]] = {}
        for direction in DIRECTIONS:
            governing = [policy for policy in policies if policy.governs(direction)]
            allows = (m for p in governing for rule in p.rules(direction) for m in self._matches(p, rule, direction))
            isolated = dict.fromkeys(key for policy in governing for key in self._inventory.subjects(policy))
            chains[direction] = [
                *(f"{match} return" for match in dict.fromkeys(allows)),
                *(f"{pods} {self._refusal}" for pods in self._pods(_SIDES[direction][0], isolated)),
            ]
        return chains

    def translations(self, service: Service, address: str) -> Iterator[str]:
        """Yield the DNAT rules of a Service at `address`. A connection's source port picks its backend."""
        for port in service.ports:
            backends = self._inventory.backends(service, port)
            if port.protocol in PROBED_PROTOCOLS and not service.headless:
                protocol = port.protocol.lower()
                for index, (key, number) in enumerate(backends):
                    share = source_ports(index, len(backends))
                    match = f"ip daddr {address} {protocol} dport {port.port} {protocol} sport {share[0]}-{share[-1]}"
                    yield f"{match} dnat to {self._addresses[key]}:{number}"

    def _matches(self, policy: NetworkPolicy, rule: Rule, direction: Direction) -> Iterator[str]:
        """Yield nftables matches that together cover the packets which one rule allows."""
        own_side, far_side, _ = _SIDES[direction]
        subjects, peers = self._inventory.subjects(policy), self._inventory.rule_peers(policy, rule)
        far = [*self._pods(far_side, peers), *_blocks(rule, direction)] if rule.peers else [""]
        own = self._pods(own_side, subjects)
        yield from (f"{a} {b} {ports}" for a in own for b in far for ports in _numbered(rule))
        for entry in rule.ports:
            if isinstance(entry.port, str) and entry.protocol in PROBED_PROTOCOLS:
                servers: dict[int, list[str]] = {}
                for key in subjects if direction == "ingress" else peers:
                    if number := self._inventory.workloads[key].port_number(entry.port, entry.protocol):
                        servers.setdefault(number, []).append(key)
                for number, keys in servers.items():
                    for client in far if direction == "ingress" else own:
                        for server in self._pods("daddr", keys):
                            yield f"{client} {server} {entry.protocol.lower()} dport {number}"

    def _pods(self, side: str, keys: Iterable[str]) -> list[str]:
        """Return matches for these workloads' addresses as `saddr` or `daddr`, in sets of bounded size."""
        addresses = [self._addresses[key] for key in keys]
        parts = (addresses[start : start + _MAX_ELEMENTS] for start in range(0, len(addresses), _MAX_ELEMENTS))
        return [f"ip {side} {part[0] if len(part) == 1 else '{' + ','.join(part) + '}'}" for part in parts]


def _blocks(rule: Rule, direction: Direction) -> Iterator[str]:
    """Yield a match for each IPv4 `ipBlock` of a rule, which applies only to traffic with the outside."""
    _, side, interface = _SIDES[direction]
    for block in (peer.ip_block for peer in rule.peers if peer.ip_block):
        if whole := network(block.cidr):
            holes = sorted(set(filter(None, map(network, block.excepted))))
            # A set may hold no overlapping ranges.
            outermost = [hole for hole in holes if not any(hole != other and hole.subnet_of(other) for other in holes)]
            exceptions = f" ip {side} != {{{','.join(map(str, outermost))}}}" if holes else ""
            yield f'{interface} "{OUTSIDE}" ip {side} {whole}{exceptions}'


def _numbered(rule: Rule) -> Iterator[str]:
    """Yield a match for each port entry of a rule that is not a name. An empty match stands for every port."""
    if not rule.ports:
        yield ""
    for entry in rule.ports:
        if entry.protocol in PROBED_PROTOCOLS and entry.port is None:
            yield f"meta l4proto {entry.protocol.lower()}"
        elif entry.protocol in PROBED_PROTOCOLS and isinstance(entry.port, int):
            span = entry.port if entry.end_port in (None, entry.port) else f"{entry.port}-{entry.end_port}"
            yield f"{entry.protocol.lower()} dport {span}"
