"""A made-up application as Kubernetes objects, in one of the many styles that teams write them in."""

import random
from collections.abc import Iterator, Sequence

from netarena_gym.envs.k8s.apps.call_graph import Member, call_graph
from netarena_gym.envs.k8s.apps.parts import (
    EXTRA_POLICY_WORDS,
    addresses,
    expression,
    in_namespace,
    labelled,
    network_policy,
    pods,
    workload,
)
from netarena_gym.envs.k8s.model.application import (
    DNS,
    DNS_LABELS,
    Application,
    ContainerPort,
    Namespace,
    Service,
    ServicePort,
    Workload,
    with_dns,
)
from netarena_gym.envs.k8s.model.policy import EVERYTHING, NetworkPolicy, Peer, PolicyPort, Rule

_HOMES = ["shop", "prod", "platform", "market", "travel", "retail", "fintech", "apps", "studio", "core"]
_NAME_KEYS = ("app", "app", "app.kubernetes.io/name", "component", "service", "workload")
_TIER_KEYS = ("tier", "layer", "role")
_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
_OFFICES = ("10.20.0.0/16", "172.22.0.0/16", "192.168.40.0/24")
_PARTNERS = (("198.51.100.0/24", "198.51.100.128/26"), ("203.0.113.0/24", "203.0.113.64/27"))
_DNS_PORTS = (PolicyPort(protocol="UDP", port=53), PolicyPort(port=53))


def generated_app(rng: random.Random, services: int) -> Application:
    """Return a random healthy application of `services` workloads, plus monitoring and DNS."""
    return _AppWriter(rng, call_graph(rng, services)).application()


class _AppWriter:
    """Writes a call graph as Kubernetes objects, in a style of names, labels and policies that it draws once.

    Args:
        rng: The source of every random choice.
        members: The services and batch jobs, each with its callers.
    """

    def __init__(self, rng: random.Random, members: list[Member]) -> None:
        self._rng, self._members = rng, members
        self._home, self._monitoring = rng.choice(_HOMES), rng.choice(["monitoring", "observability"])
        # Labels usually carry a release's name, as Helm's do, so they cannot be guessed from a service's.
        release = "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3))
        self._label = rng.choice([*[f"{release}-{{}}"] * 6, *[f"{{}}-{release}"] * 3, "{}"])
        self._policy_name = rng.choice(["{}", "allow-{}", "{}-policy", f"{release}-{{}}"])
        self._name_key, self._tier_key = rng.choice(_NAME_KEYS), rng.choice(_TIER_KEYS)
        self._monitoring_labels = rng.choice([{}, {"team": "sre"}, {"purpose": "telemetry"}])
        self._denied = rng.choice([*[("Ingress", "Egress")] * 4, *[("Ingress",)] * 3, ()])
        self._metrics = ContainerPort(name="metrics", container_port=rng.choice([9100, 9102, 2112, 9464]))
        self._scraped = rng.choice([("backend", "edge"), ("backend",), ("backend", "data", "edge")])
        self._named_share = rng.choice([0, 0.3, 0.9])
        self._by_expression, self._split = rng.random() < 0.3, rng.random() < 0.4
        self._shared_dns = "Egress" in self._denied and rng.random() < 0.6
        self._dns = Rule(peers=(pods(labelled(DNS_LABELS), in_namespace(DNS.namespace)),), ports=_DNS_PORTS)
        self._egress_styles = rng.choice([["calls"], ["calls", "calls", "namespace"], ["calls", "namespace", "open"]])
        if "Egress" not in self._denied:
            self._egress_styles = rng.choice([["open"], ["open", "calls"]])
        self._calls_out = rng.choice([member for member in members if member.tier == "backend"])

    def application(self) -> Application:
        """Return the whole application: its namespaces, workloads, monitors, Services and policies."""
        monitors = [
            workload(self._monitoring, name, {"app": name}, [ContainerPort(name="web", container_port=port)], calls=())
            for name, port in (("prometheus", 9090), ("grafana", 3000))
        ]
        own = (policy for member in self._members for policy in self._own_policies(member))
        app = Application(
            namespaces=(Namespace(name=self._home), Namespace(name=self._monitoring, labels=self._monitoring_labels)),
            workloads=(*sorted(map(self._workload, self._members), key=lambda w: w.name), *monitors),
            services=tuple(self._service(member) for member in self._members if member.port),
            policies=(*own, *self._shared_policies(), *self._extra_policies()),
        )
        return with_dns(app)

    def _identity(self, member: Member) -> dict[str, str]:
        """Return the label that selects this member alone."""
        return {self._name_key: self._label.format(member.name)}

    def _callees(self, member: Member) -> list[Member]:
        """Return the members that a member calls."""
        return [other for other in self._members if member in other.callers]

    def _workload(self, member: Member) -> Workload:
        """Return a member's workload, with its labels, its ports and the calls that it makes."""
        ports = (member.port, self._metrics if member.tier in self._scraped else None, *member.stream_ports)
        labels = {**self._identity(member), self._tier_key: member.tier}
        calls = [(callee.name, callee.service_port) for callee in self._callees(member)]
        return workload(self._home, member.name, labels, filter(None, ports), calls)

    def _service(self, member: Member) -> Service:
        """Return the Service in front of a member that has a port."""
        assert member.port
        port = ServicePort(
            name=member.port.name, port=member.service_port, target_port=self._number_or_name(member.port)
        )
        return Service(namespace=self._home, name=member.name, selector=self._identity(member), ports=(port,))

    def _number_or_name(self, port: ContainerPort) -> int | str:
        """Return how a policy or a Service refers to a port: at random, by its name or by its number."""
        return port.name if port.name and self._rng.random() < self._named_share else port.container_port

    def _ports_of(self, member: Member) -> tuple[PolicyPort, ...]:
        """Return the policy entries for the ports on which a member is called."""
        assert member.port
        ports = [PolicyPort(port=self._number_or_name(member.port))]
        if run := member.stream_ports:
            first, last = run[0], run[-1]
            ports.append(PolicyPort(protocol=first.protocol, port=first.container_port, end_port=last.container_port))
        return tuple(ports)

    def _peers(self, members: Sequence[Member]) -> tuple[Peer, ...]:
        """Return peers that select exactly these members: one `In` expression, or a label for each."""
        if self._by_expression and len(members) > 1:
            return (pods(expression(self._name_key, "In", *sorted(self._label.format(m.name) for m in members))),)
        return tuple(pods(labelled(self._identity(m))) for m in self._rng.sample(members, len(members)))

    def _ingress(self, member: Member) -> tuple[Rule, ...]:
        """Return the ingress rules that admit a member's callers, which for an edge are outside the cluster."""
        if not member.port:
            return ()
        if member.tier == "edge":
            private = self._rng.sample(_PRIVATE, self._rng.randint(0, 2))
            peers: tuple[Peer, ...] = (addresses("0.0.0.0/0", *sorted(private)),)
        elif member.closed_to:
            peers = (pods(expression(self._tier_key, "NotIn", *member.closed_to)),)
        else:
            peers = self._peers(member.callers)
        return (Rule(peers=peers, ports=self._ports_of(member)),)

    def _egress(self, member: Member) -> tuple[Rule, ...] | None:
        """Return a member's egress rules, or None if no policy of its own governs its egress."""
        style = self._rng.choice(self._egress_styles)
        if member.tier == "data":
            return () if style == "calls" and "Egress" not in self._denied else None
        if style == "open":
            return (Rule(),) if "Egress" in self._denied else None
        rules = [Rule(peers=self._peers([callee]), ports=self._ports_of(callee)) for callee in self._callees(member)]
        if style == "namespace":
            rules = [Rule(peers=(pods(EVERYTHING),))]
        if member is self._calls_out:
            outside = addresses(*self._rng.choice([*_PARTNERS, ("0.0.0.0/0", *_PRIVATE)]))
            rules.append(Rule(peers=(outside,), ports=(PolicyPort(port=443),)))
        return (*rules, *([] if self._shared_dns else [self._dns]))

    def _own_policies(self, member: Member) -> Iterator[NetworkPolicy]:
        """Yield the policies that select one member: one for both directions, or one for each."""
        ingress, egress = self._ingress(member), self._egress(member)
        sides = {"ingress": ingress} if ingress or not self._denied else {}
        if egress or (egress is not None and "Egress" not in self._denied):
            sides["egress"] = egress or ()
        selector = labelled(self._identity(member))
        if self._split:
            for side, rules in sides.items():
                yield network_policy(self._home, f"{member.name}-{side}", selector, **{side: rules})
        elif sides:
            yield network_policy(self._home, self._policy_name.format(member.name), selector, **sides)

    def _monitor_peer(self, name: str) -> Peer:
        """Return the peer that selects Prometheus or Grafana in the monitoring namespace."""
        namespaces = labelled(self._monitoring_labels) if self._monitoring_labels else in_namespace(self._monitoring)
        return pods(labelled({"app": name}), namespaces)

    def _shared_policies(self) -> Iterator[NetworkPolicy]:
        """Yield the policies that select many members: default deny, DNS, and the scraping of metrics."""
        if self._denied:
            name = self._rng.choice(["default-deny", "deny-all", "baseline"])
            yield network_policy(self._home, name, EVERYTHING, **{side.lower(): () for side in self._denied})
        if self._shared_dns:
            clients = self._rng.choice([EVERYTHING, expression(self._tier_key, "NotIn", "data")])
            yield network_policy(self._home, "allow-dns", clients, egress=(self._dns,))
        unscraped = [tier for tier in ("batch", "data", "edge") if tier not in self._scraped]
        targets = self._rng.choice([("In", *self._scraped), ("NotIn", *unscraped)])
        scraping = Rule(
            peers=(self._monitor_peer("prometheus"),), ports=(PolicyPort(port=self._number_or_name(self._metrics)),)
        )
        name = self._rng.choice(["allow-metrics", "allow-scraping", "prometheus"])
        yield network_policy(self._home, name, expression(self._tier_key, *targets), ingress=(scraping,))

    def _extra_policies(self) -> Iterator[NetworkPolicy]:
        """Yield a few policies that admit Grafana or an office network, so that a stray policy does not stand out."""
        servers = [member for member in self._members if member.port]
        for member in self._rng.sample(servers, self._rng.randint(0, 2) + len(servers) // 20):
            peer = self._rng.choice([self._monitor_peer("grafana"), addresses(self._rng.choice(_OFFICES))])
            rule = Rule(peers=(peer,), ports=self._ports_of(member)[: self._rng.choice([0, 1, 1])])
            name = f"{member.name}-{self._rng.choice(EXTRA_POLICY_WORDS)}"
            yield network_policy(self._home, name, labelled(self._identity(member)), ingress=(rule,))
