"""What NetworkPolicies allow and where Services lead, worked out exactly."""

from collections.abc import Iterable, Sequence

from netarena_gym.envs.k8s.model.application import Application, Service, ServicePort, Workload
from netarena_gym.envs.k8s.model.outside import Region
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, Direction, Peer, Policy, Rule, Selector
from netarena_gym.envs.k8s.model.ports import ALL_PORTS, LAST_PORT, NO_PORTS, Ports

Pair = tuple[str, str]
"""A source and a destination: each a workload's key, or a region's name."""
Flows = dict[Pair, Ports]
"""A pair that is absent has no ports."""
Backend = tuple[str, int]


class Inventory:
    """An application's workloads, which never change, and what any policies or Services mean for them."""

    def __init__(self, app: Application) -> None:
        self.workloads = {workload.key: workload for workload in app.workloads}
        self._namespaces = {namespace.name: namespace.all_labels for namespace in app.namespaces}
        self._matches: dict[tuple[str | Selector, Selector | None], tuple[str, ...]] = {}

    def subjects(self, policy: Policy) -> tuple[str, ...]:
        return self._matching(policy.namespace, policy.pod_selector)

    def peers(self, policy: Policy, peer: Peer) -> tuple[str, ...]:
        """An `ipBlock` matches no Pod, as with Cilium: it is for addresses outside the cluster."""
        return () if peer.ip_block else self._matching(peer.namespace_selector or policy.namespace, peer.pod_selector)

    def rule_peers(self, policy: Policy, rule: Rule) -> list[str]:
        if not rule.peers:
            return list(self.workloads)
        return list(dict.fromkeys(key for peer in rule.peers for key in self.peers(policy, peer)))

    def selected_by(self, service: Service) -> list[Workload]:
        wanted = service.selector.items()
        return [
            w
            for w in self.workloads.values()
            if wanted and wanted <= w.labels.items() and w.namespace == service.namespace
        ]

    def backends(self, service: Service, port: ServicePort) -> list[Backend]:
        """Where a connection to one port of a Service may end up. A headless Service translates no ports."""
        target = port.port if service.headless else port.target
        numbers = {workload.key: workload.port_number(target, port.protocol) for workload in self.selected_by(service)}
        return [(key, number) for key, number in numbers.items() if number]

    def allowed(self, policies: Sequence[Policy], outside: Sequence[Region] = ()) -> Flows:
        """A connection needs both the source's egress and the destination's ingress to allow it."""
        ingress, egress = (self._permits(policies, direction, outside) for direction in DIRECTIONS)
        pods = dict.fromkeys(self.workloads, ALL_PORTS)
        everyone = pods | {region.name: ALL_PORTS for region in outside}
        flows = {}
        for destination in everyone:
            for source, ports in ingress.get(destination, everyone if destination in pods else pods).items():
                if source in egress:
                    leaving = egress[source].get(destination)
                    ports = ports & leaving if leaving else NO_PORTS
                if ports.edges and source != destination:
                    flows[source, destination] = ports
        return flows

    def _permits(
        self, policies: Iterable[Policy], direction: Direction, outside: Sequence[Region]
    ) -> dict[str, dict[str, Ports]]:
        """For each workload that is isolated in `direction`, the ports that each peer is allowed."""
        permits: dict[str, dict[str, Ports]] = {}
        for policy in policies:
            if not policy.governs(direction):
                continue
            tables = {subject: permits.setdefault(subject, {}) for subject in self.subjects(policy)}
            for rule in policy.rules(direction):
                blocks = [peer.ip_block for peer in rule.peers if peer.ip_block]
                peers = self.rule_peers(policy, rule)
                peers += [region.name for region in outside if not rule.peers or any(map(region.is_in, blocks))]
                numbered, named = numbered_ports(rule), any(isinstance(port.port, str) for port in rule.ports)
                for subject, table in tables.items():
                    for peer in peers:
                        ports = numbered
                        if named and (server := self.workloads.get(subject if direction == "ingress" else peer)):
                            ports |= named_ports(rule, server)
                        table[peer] = table[peer] | ports if peer in table else ports
        return permits

    def _matching(self, where: str | Selector, pods: Selector | None) -> tuple[str, ...]:
        found = self._matches.get((where, pods))
        if found is None:
            namespaces = (
                [where]
                if isinstance(where, str)
                else [n for n, labels in self._namespaces.items() if where.matches(labels)]
            )
            found = self._matches[where, pods] = tuple(
                key
                for key, workload in self.workloads.items()
                if workload.namespace in namespaces and (pods is None or pods.matches(workload.labels))
            )
        return found


def numbered_ports(rule: Rule) -> Ports:
    ports = NO_PORTS if rule.ports else ALL_PORTS
    for entry in rule.ports:
        if entry.port is None:
            ports |= Ports.of(entry.protocol, 1, LAST_PORT)
        elif isinstance(entry.port, int):
            ports |= Ports.of(entry.protocol, entry.port, entry.end_port)
    return ports


def named_ports(rule: Rule, destination: Workload) -> Ports:
    ports = NO_PORTS
    for entry in rule.ports:
        if isinstance(entry.port, str) and (number := destination.port_number(entry.port, entry.protocol)):
            ports |= Ports.of(entry.protocol, number)
    return ports


def reach(app: Application) -> Flows:
    """What may connect to what, among the workloads. Pods of one owner go by its name, and pool what they may do."""
    names = {w.key: f"{w.namespace}/{w.owner or w.name}" for w in app.workloads}
    flows: Flows = {}
    for (source, destination), ports in Inventory(app).allowed(app.policies).items():
        pair = names[source], names[destination]
        if pair[0] != pair[1]:
            flows[pair] = flows.get(pair, NO_PORTS) | ports
    return dict(sorted(flows.items()))
