"""What NetworkPolicies allow and where Services lead, worked out exactly."""

import itertools
from collections.abc import Iterable, Sequence

from netarena_gym.envs.k8s.model.application import Application, Service, ServicePort, Workload
from netarena_gym.envs.k8s.model.outside import OutsideRange
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, Direction, NetworkPolicy, Peer, Rule, Selector
from netarena_gym.envs.k8s.model.ports import ALL_PORTS, LAST_PORT, NO_PORTS, Ports

Pair = tuple[str, str]
"""A source and a destination: each a workload's key, or the name of an `OutsideRange`."""
Flows = dict[Pair, Ports]
"""A set of ports for each pair, such as those that are open. A pair that is absent has no ports."""
Permits = dict[str, dict[str, Ports]]
"""For each workload that is isolated in one direction, the ports that each peer is allowed."""
Backend = tuple[str, int]
"""Where a Service sends a connection: a workload's key, and a port number."""


def common(one: Flows, other: Flows) -> Flows:
    """Return the ports of each pair that both have."""
    return {pair: ports for pair in one if pair in other and (ports := one[pair] & other[pair])}


def without(one: Flows, other: Flows) -> Flows:
    """Return the ports of each pair that `one` has and `other` lacks."""
    return {pair: ports for pair in one if (ports := one[pair] - other.get(pair, NO_PORTS))}


def union(parts: Iterable[Flows]) -> Flows:
    """Return the ports of each pair that any of `parts` has."""
    whole: Flows = {}
    for pair, ports in itertools.chain.from_iterable(part.items() for part in parts):
        whole[pair] = whole.get(pair, NO_PORTS) | ports
    return whole


class Inventory:
    """An index of an application's workloads and namespaces, which tells what policies and Services select."""

    def __init__(self, app: Application) -> None:
        self.workloads = {workload.key: workload for workload in app.workloads}
        self._labelled: dict[tuple[str, str] | None, list[Workload]] = {}
        """The workloads that have each label, and under None all of them."""
        for workload in self.workloads.values():
            for label in (None, *workload.labels.items()):
                self._labelled.setdefault(label, []).append(workload)
        self._namespaces = {namespace.name: namespace.all_labels for namespace in app.namespaces}
        self._matches: dict[tuple[str | Selector, Selector | None], tuple[str, ...]] = {}
        self._own_policies = {id(policy): policy for policy in app.policies}
        self._own_permits: dict[tuple[Direction, tuple[OutsideRange, ...]], dict[int, Permits]] = {}
        """What each of the application's own policies permits, by its `id()`. Most of them stay as they are."""

    def subjects(self, policy: NetworkPolicy) -> tuple[str, ...]:
        """Return the keys of the workloads that a policy's own `podSelector` selects."""
        return self.matching(policy.namespace, policy.pod_selector)

    def peers(self, policy: NetworkPolicy, peer: Peer) -> tuple[str, ...]:
        """Return the keys of the workloads that a peer selects. An `ipBlock` selects none, as with Cilium."""
        return () if peer.ip_block else self.matching(peer.namespace_selector or policy.namespace, peer.pod_selector)

    def rule_peers(self, policy: NetworkPolicy, rule: Rule) -> list[str]:
        """Return the keys of the workloads that a rule allows, which is all of them if it lists no peers."""
        if not rule.peers:
            return list(self.workloads)
        return list(dict.fromkeys(key for peer in rule.peers for key in self.peers(policy, peer)))

    def selected_by(self, service: Service) -> list[Workload]:
        """Return the workloads that a Service selects. An empty selector selects none."""
        labelled = self._labelled.get(next(iter(service.selector.items()), None), ())
        neighbours = (w for w in labelled if w.namespace == service.namespace)
        return [w for w in neighbours if service.selector and service.selector.items() <= w.labels.items()]

    def backends(self, service: Service, port: ServicePort) -> list[Backend]:
        """Return where a connection to one port of a Service may end up. A headless Service translates no ports."""
        target = port.port if service.headless else port.target
        numbers = {workload.key: workload.port_number(target, port.protocol) for workload in self.selected_by(service)}
        return [(key, number) for key, number in numbers.items() if number]

    def allowed(self, policies: Sequence[NetworkPolicy], outside: Sequence[OutsideRange] = ()) -> Flows:
        """Return the ports that the policies allow between workloads, and between them and the `outside` ranges.

        A connection needs both the source's egress and the destination's ingress to allow it.
        """
        ingress, egress = (self.permits(policies, direction, outside) for direction in DIRECTIONS)
        pods = dict.fromkeys(self.workloads, ALL_PORTS)
        everyone = pods | {each.name: ALL_PORTS for each in outside}
        flows = {}
        for destination in everyone:
            for source, ports in ingress.get(destination, everyone if destination in pods else pods).items():
                if source in egress:
                    leaving = egress[source].get(destination)
                    ports = ports & leaving if leaving else NO_PORTS
                if ports.edges and source != destination:
                    flows[source, destination] = ports
        return flows

    def allowed_among_replicas(self, policies: Sequence[NetworkPolicy]) -> Flows:
        """Return the ports that the policies allow from one Pod to another of each workload that can have several."""
        tables = [self.permits(policies, direction, ()) for direction in DIRECTIONS]
        flows = {}
        for key in (key for key, workload in self.workloads.items() if workload.replicas > 1):
            entering, leaving = (table[key].get(key, NO_PORTS) if key in table else ALL_PORTS for table in tables)
            if ports := entering & leaving:
                flows[key, key] = ports
        return flows

    def permits(
        self, policies: Iterable[NetworkPolicy], direction: Direction, outside: Sequence[OutsideRange]
    ) -> Permits:
        """Return what the policies permit in one direction. The inner tables are shared, and must not be changed."""
        permits: Permits = {}
        known = self._own_permits.setdefault((direction, tuple(outside)), {})
        for policy in policies:
            if (own := known.get(id(policy))) is None:
                own = self._permits_of(policy, direction, outside)
                if id(policy) in self._own_policies:
                    known[id(policy)] = own
            for subject, table in own.items():
                if (earlier := permits.setdefault(subject, table)) is not table:
                    both = {peer: earlier[peer] | table[peer] for peer in earlier.keys() & table.keys()}
                    permits[subject] = earlier | table | both
        return permits

    def _permits_of(self, policy: NetworkPolicy, direction: Direction, outside: Sequence[OutsideRange]) -> Permits:
        """Return what one policy adds to `permits()`."""
        if not policy.governs(direction):
            return {}
        tables: Permits = {subject: {} for subject in self.subjects(policy)}
        for rule in policy.rules(direction):
            blocks = [peer.ip_block for peer in rule.peers if peer.ip_block]
            peers = self.rule_peers(policy, rule)
            peers += [each.name for each in outside if not rule.peers or any(map(each.is_in, blocks))]
            numbered, named = _rule_ports(rule), any(isinstance(port.port, str) for port in rule.ports)
            for subject, table in tables.items():
                for peer in peers:
                    server = subject if direction == "ingress" else peer
                    ports = _rule_ports(rule, self.workloads.get(server)) if named else numbered
                    table[peer] = table[peer] | ports if peer in table else ports
        return tables

    def matching(self, where: str | Selector, pods: Selector | None) -> tuple[str, ...]:
        """Return the keys of the workloads that `pods` selects, in the namespaces that `where` names or selects."""
        found = self._matches.get((where, pods))
        if found is None:
            namespaces = [where] if isinstance(where, str) else self.namespaces_matching(where)
            label = next(iter(pods.match_labels.items()), None) if pods else None
            inside = (w for w in self._labelled.get(label, ()) if w.namespace in namespaces)
            found = self._matches[where, pods] = tuple(w.key for w in inside if pods is None or pods.matches(w.labels))
        return found

    def namespaces_matching(self, selector: Selector) -> list[str]:
        """Return the names of the namespaces that a selector selects."""
        return [name for name, labels in self._namespaces.items() if selector.matches(labels)]


def _rule_ports(rule: Rule, destination: Workload | None = None) -> Ports:
    """Return the ports that a rule allows. Named ports are looked up on `destination`, and left out without one."""
    ports = NO_PORTS if rule.ports else ALL_PORTS
    for entry in rule.ports:
        if entry.port is None:
            ports |= Ports.of(entry.protocol, 1, LAST_PORT)
        elif isinstance(entry.port, int):
            ports |= Ports.of(entry.protocol, entry.port, entry.end_port)
        elif destination and (number := destination.port_number(entry.port, entry.protocol)):
            ports |= Ports.of(entry.protocol, number)
    return ports


def reach(app: Application, *, per_pod: bool = False) -> Flows:
    """Return the ports on which each workload may connect to each one, for `netarena reach`.

    A workload is paired with itself for the traffic between its Pods, if it can have several. Workloads that share an
    owner go by its name and have the union of their ports, unless `per_pod` keeps them apart.
    """
    inventory = Inventory(app)
    allowed = inventory.allowed(app.policies) | inventory.allowed_among_replicas(app.policies)
    if not per_pod:
        names = _owner_names(app)
        allowed = union({(names[s], names[d]): ports} for (s, d), ports in allowed.items())
    return dict(sorted(allowed.items()))


def uneven_pairs(app: Application) -> list[Pair]:
    """Return the pairs of `reach()` whose ports are open for only some of their Pods."""
    if not any(workload.owner for workload in app.workloads):
        return []
    names, whole, parts = _owner_names(app), reach(app), reach(app, per_pod=True)
    pairs = ((s.key, d.key) for s in app.workloads for d in app.workloads if s is not d or s.replicas > 1)
    return sorted({(names[s], names[d]) for s, d in pairs if parts.get((s, d)) != whole.get((names[s], names[d]))})


def _owner_names(app: Application) -> dict[str, str]:
    """Return the name by which `reach()` shows each workload, by the workload's key."""
    return {w.key: f"{w.namespace}/{w.owner or w.name}" for w in app.workloads}
