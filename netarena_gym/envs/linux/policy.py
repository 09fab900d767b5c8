"""A site's security policy, both as intents and as the firewall rules that enforce them.

One subnet is guarded by a firewall on its router, which lets in pings and a few services. A guest subnet may not
reach it at all. Another host offers a service behind its own firewall. The outside, if any, is reached through NAT.
"""

from typing import NamedTuple

from netarena_gym.envs.linux.blueprint import Blueprint
from netarena_gym.netmodel.firewall import ChainPolicy, Protocol
from netarena_gym.netmodel.settings import PolicyRule
from netarena_gym.netmodel.topology import Port, Segment

_MAX_CLIENT_SUBNETS = 6
_MAX_INTERFACES_LISTED = 6


class NetworkService(NamedTuple):
    """A protocol and a port on which a host listens."""

    protocol: Protocol
    port: int


_TCP = [NetworkService("tcp", port) for port in (80, 443, 993, 1883, 3306, 5432, 6379, 8080, 8443, 9200)]
_UDP = [NetworkService("udp", port) for port in (53, 123, 514, 1812, 5060)]
_ADMINISTRATIVE = [NetworkService("tcp", port) for port in (22, 3389, 9100)]


class SecurityPolicy:
    """The generator of a security policy. It gives each subnet a role, and `write()` adds intents and rules.

    Args:
        plan: the healthy network under construction, to which the policy is added.
    """

    def __init__(self, plan: Blueprint) -> None:
        self.plan, self.rng = plan, plan.rng
        self.inside, self.outside = plan.open_lans, plan.cabling.outside
        self.guarded = self.rng.choice(self.inside)
        self.firewall = self.guarded.gateway.node
        self.others = [lan for lan in self.inside if lan is not self.guarded]
        self.guest = self.rng.choice(self.others) if len(self.others) > 1 else None
        self.trusted = [lan for lan in self.others if lan is not self.guest]
        self.isolation = self.rng.choice(["iptables", "iptables", "nft", "ip rule"]) if self.guest else None
        self.refusal = self.rng.choice(["DROP", "DROP", "REJECT"])
        self.services = self.rng.sample(_TCP, 4)

    def write(self) -> None:
        """Add the policy's intents and firewall rules to the blueprint."""
        self._intend_pings()
        self.plan.add_rule(self.firewall, established=True, target="ACCEPT")
        self._add_decoy_rules()
        self._isolate_guest()
        self.plan.add_rule(self.firewall, destination=self.guarded.subnet, protocol="icmp", target="ACCEPT")
        servers = [
            self._offer(service) for service in [self.services.pop(), *self.rng.sample(_UDP, self.rng.randint(0, 1))]
        ]
        self._keep_private(self.plan.any_host(self.guarded))
        if self.outside:
            self._add_nat(self.outside, servers[0])
        self._deny_the_rest({*servers, self.plan.any_host(self.guarded)})
        self._offer_behind_host_firewall()

    def _separates(self, source: Segment, target: Segment) -> bool:
        """Return whether the policy separates two subnets. A routing rule is stateless, so it cuts both ways."""
        if source is self.guest and target is self.guarded:
            return True
        return self.isolation == "ip rule" and source is self.guarded and target is self.guest

    def _intend_pings(self) -> None:
        """Add the intents that hosts can ping their router and each other, unless the policy separates them."""
        for lan in filter(None, [*self.inside, self.outside]):
            self.plan.intend([lan], lan.gateway.node)
        for target in self.inside:
            self.plan.intend([lan for lan in self.inside if not self._separates(lan, target)], target.name)
            self.plan.intend([lan for lan in self.inside if self._separates(lan, target)], target.name, allowed=False)

    def _add_decoy_rules(self) -> None:
        """Add decoy rules, which look like faults and match nothing that is meant to pass."""
        if self.rng.random() < 0.4:
            side = self.rng.choice(["source", "destination"])
            self.plan.add_rule(self.firewall, target=self.refusal, **{side: self.plan.cabling.spare_subnets[0]})
        if self.rng.random() < 0.3:
            self.plan.add_rule(self.firewall, protocol="tcp", port=self.rng.choice((23, 445)), target="DROP")

    def _isolate_guest(self) -> None:
        """Keep the guest subnet from the guarded one, with iptables, nftables or routing rules."""
        if self.guest is None:
            return
        between = {"source": self.guest.subnet, "destination": self.guarded.subnet}
        if self.isolation == "iptables":
            self.plan.add_rule(self.firewall, target=self.refusal, **between)
        elif self.isolation == "nft":
            self.plan.add_rule(self.firewall, nft_table=self.plan.nft_table, established=True, target="ACCEPT")
            self.plan.add_rule(self.firewall, nft_table=self.plan.nft_table, target="DROP", **between)
        else:
            router = self.guest.gateway.node
            for source, target in [(self.guest, self.guarded), (self.guarded, self.guest)]:
                priority = self.plan.free_priority(router)
                rule = PolicyRule(priority=priority, source=source.subnet, destination=target.subnet, action="prohibit")
                self.plan.add(router, rule)

    def _offer(self, service: NetworkService) -> Port:
        """Open a service on a guarded host to some trusted subnets, and return that host."""
        server = self.plan.any_host(self.guarded)
        clients = self.rng.sample(self.trusted, self.rng.randint(1, min(len(self.trusted), _MAX_CLIENT_SUBNETS)))
        for lan in clients:
            self._let_in(lan, server, service)
        self._intend_service(server, service, [self.guarded, *clients])
        return server

    def _keep_private(self, server: Port) -> None:
        """Give a guarded host a service that only its own subnet may use."""
        self._intend_service(server, self.rng.choice(_ADMINISTRATIVE), [self.guarded])

    def _let_in(self, clients: Segment, server: Port, service: NetworkService) -> None:
        """Add the firewall rule that lets the subnet `clients` reach a service."""
        match = {"source": clients.subnet, "destination": f"{server.address}/32", **service._asdict()}
        self.plan.add_rule(self.firewall, target="ACCEPT", **match)

    def _intend_service(self, server: Port, service: NetworkService, clients: list[Segment]) -> None:
        """Add the intents that `clients` reach a service, and that no other subnet does."""
        names = {lan.name for lan in clients}
        for allowed in (True, False):
            sources = [lan for lan in self.inside if (lan.name in names) == allowed]
            self.plan.intend(sources, server.node, allowed=allowed, **service._asdict())

    def _add_nat(self, outside: Segment, server: Port) -> None:
        """Masquerade traffic to the outside, and publish one of the server's ports there."""
        edge, public = outside.gateway, outside.gateway.address
        self.plan.add_rule(edge.node, chain="POSTROUTING", outgoing=edge.dev, target="MASQUERADE")
        self.plan.intend(self.inside, outside.name, masqueraded_as=public)
        self.plan.intend(self.inside, outside.hosts[0].node, "tcp", port=443, masqueraded_as=public)

        service = self.services.pop()
        public_port = self.rng.choice([service.port, self.rng.randrange(8000, 9000)])
        forward = {"to_address": server.address, "to_port": service.port, "protocol": "tcp", "port": public_port}
        self.plan.add_rule(edge.node, chain="PREROUTING", destination=f"{public}/32", target="DNAT", **forward)
        self._let_in(outside, server, service)
        published = {"protocol": "tcp", "published_address": public}
        self.plan.intend([outside], server.node, port=service.port, published_port=public_port, **published)
        self.plan.intend([outside], server.node, allowed=False, **published)

    def _deny_the_rest(self, hosts: set[Port]) -> None:
        """End the firewall with its default deny, and add the intents that these hosts' other ports are closed."""
        for host in sorted(hosts, key=lambda port: port.node):
            for protocol in ("tcp", "udp"):
                self.plan.intend(self.others, host.node, protocol, allowed=False)
        ports = [port for segment in self.plan.cabling.segments for port in segment.ports if port.node == self.firewall]
        if len(ports) <= _MAX_INTERFACES_LISTED and self.rng.random() < 0.5:
            self.plan.add(self.firewall, ChainPolicy(chain="FORWARD", target="DROP"))
            for dev in sorted(port.dev for port in ports if port is not self.guarded.gateway):
                self.plan.add_rule(self.firewall, outgoing=dev, target="ACCEPT")
        else:
            self.plan.add_rule(self.firewall, destination=self.guarded.subnet, target=self.refusal)

    def _offer_behind_host_firewall(self) -> None:
        """Give an unguarded host a service, which its own firewall may close to one subnet."""
        home = self.rng.choice(self.others)
        server, service = self.plan.any_host(home), self.rng.choice([self.services.pop(), self.rng.choice(_UDP)])
        clients = [lan for lan in self.inside if not self._separates(lan, home)]
        outsiders = [lan for lan in self.others if lan is not home]
        if outsiders and self.rng.random() < 0.6:
            clients.remove(barred := self.rng.choice(outsiders))
            self.plan.add_rule(
                server.node, chain="INPUT", source=barred.subnet, target=self.refusal, **service._asdict()
            )
        self._intend_service(server, service, clients)
