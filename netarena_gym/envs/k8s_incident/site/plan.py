"""The plan of a made-up cluster: its namespaces and workloads, and who calls whom."""

import random
from dataclasses import dataclass, field
from ipaddress import IPv4Address

from netarena_gym.envs.k8s.apps.call_graph import Member, call_graph
from netarena_gym.envs.k8s.model.application import ContainerPort
from netarena_gym.envs.k8s_incident.model.programs import ExternalHost
from netarena_gym.envs.k8s_incident.site.layout import ClusterLayout, DefaultDeny

STABLE, CANARY = {"track": "stable"}, {"track": "canary"}

_HOMES = (
    "shop",
    "market",
    "travel",
    "store",
    "finance",
    "studio",
    "delivery",
    "clinic",
)  # All public top-level domains.
_FURTHER_NAMESPACES = (("core", "backend", "internal"), ("data", "storage", "persistence"))
_NAME_KEYS = ("app", "app", "app.kubernetes.io/name", "workload")
_COMPANIES = ("alder", "birch", "cedar", "hazel", "larch", "maple")
_PUBLIC_HOSTS = (("api.paywall.example", "203.0.113"), ("relay.postbox.example", "198.51.100"))
_PRIVATE_HOSTS = (("directory", 636), ("erp", 8443), ("archive", 9443), ("hsm", 1792))
_LARGE_ANSWER = 40  # So many addresses do not fit a datagram of 512 bytes.


@dataclass(eq=False)
class PlannedNamespace:
    """A namespace, with the style in which its team writes."""

    name: str
    labels: dict[str, str]
    name_key: str = "app"
    default_deny: DefaultDeny = "none"
    is_ours: bool = False


@dataclass(eq=False)
class PlannedWorkload:
    """A workload, which becomes a Deployment, perhaps a canary of it, and a Service if it has a port."""

    name: str
    namespace: PlannedNamespace
    tier: str = "backend"
    port: ContainerPort | None = None
    service_port: int = 0
    further_ports: list[ContainerPort] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    """Its labels besides the one that names it."""
    role: dict[str, str] = field(default_factory=dict)
    """A label that its Service and its policies select in place of its name, if it has one."""
    calls: dict["PlannedWorkload | ExternalHost", bool] = field(default_factory=dict)
    """Its dependencies, each with whether it is called only occasionally."""
    canary_port: ContainerPort | None = None
    """The main port of its canary, if it has a canary."""
    closed_to: tuple[str, ...] = ()
    """For a shared service, the tiers that alone do not call it."""

    @property
    def key(self) -> str:
        """Its `namespace/name`."""
        return f"{self.namespace.name}/{self.name}"

    @property
    def identity(self) -> dict[str, str]:
        """The label that names it."""
        return {self.namespace.name_key: self.name}


class ClusterPlan:
    """A random cluster with the features of a layout. Policies and objects are written from it.

    Attributes:
        ours: the application's workloads.
        theirs: the workloads of other teams, by what they are for.
        copies: the look-alikes in the staging namespace.
        estate: the labels that all of the application's namespaces have, and no other has together.
    """

    def __init__(self, rng: random.Random, layout: ClusterLayout) -> None:
        self.rng, self.layout = rng, layout
        home = rng.choice(_HOMES)
        self.estate = {"team": home, "env": "prod"}
        self.tier_key = rng.choice(["tier", "layer"])
        self.corporate_zone = f"corp.{rng.choice(_COMPANIES)}.example"
        self.corporate_range = f"10.{rng.randint(20, 60)}"
        self.own_namespaces = self._own_namespaces(home)
        self.ours = self._application(call_graph(rng, layout.services))
        self.backends = [each for each in self.ours if each.tier == "backend" and not each.closed_to] or self.ours[:1]
        self.theirs = self._other_teams()
        self.externals = self._externals()
        for each in rng.sample(self.backends, min(len(self.backends), 2 * layout.has_canaries)):
            assert each.port
            each.canary_port = each.port.but(container_port=each.port.container_port + rng.choice([0, 1, 10]))
        staging = PlannedNamespace(f"{home}-staging", {"team": home, "env": "staging"})
        called = [each for each in self.ours if each.port and each.tier != "edge"]
        self.copies = dict.fromkeys(rng.sample(called, 3), staging)

    def callers_of(self, target: PlannedWorkload) -> list[PlannedWorkload]:
        """Return the workloads of any team that call one."""
        return [each for each in (*self.ours, *self.theirs.values()) if target in each.calls]

    def wildcards(self) -> tuple[ExternalHost, ...]:
        """Return the hosts that answer for any unknown name in the company's zone, and in one public domain."""
        intranet, resolver = (IPv4Address(f"{self.corporate_range}.{end}") for end in ("9.200", "0.53"))
        return (
            ExternalHost(name=f"*.{self.corporate_zone}", addresses=(intranet,), port=443, resolver=resolver),
            ExternalHost(name=f"*.{self.own_namespaces[0].name}", addresses=(IPv4Address("198.18.0.80"),), port=443),
        )

    def _own_namespaces(self, home: str) -> list[PlannedNamespace]:
        """Return the application's namespaces, of which the first is the main one."""
        rng, zones = self.rng, ["front", *map(self.rng.choice, _FURTHER_NAMESPACES)]
        denies: list[DefaultDeny] = ["both", "ingress", "none"]
        return [
            PlannedNamespace(
                f"{home}-{zone}" if number else home,
                {**self.estate, "zone": zone},
                rng.choice(_NAME_KEYS),
                rng.choice(denies) if number else self.layout.default_deny,
                is_ours=True,
            )
            for number, zone in enumerate(zones[: self.layout.namespaces])
        ]

    def _application(self, members: list[Member]) -> list[PlannedWorkload]:
        """Spread a call graph over the namespaces, and make some of its calls occasional ones."""
        rng, spaces, planned = self.rng, self.own_namespaces, {}
        for member in members:
            places = {"edge": spaces[:1], "data": spaces[-1:]}.get(member.tier, spaces[:2])
            each = PlannedWorkload(member.name, rng.choice(places), member.tier, member.port, member.service_port)
            each.labels, each.closed_to = {self.tier_key: member.tier}, member.closed_to
            each.further_ports = list(member.stream_ports)
            each.role = {"component": member.name} if member.port and rng.random() < 0.35 else {}
            planned[member] = each
        for member, each in planned.items():
            for number, caller in enumerate(member.callers):
                planned[caller].calls[each] = bool(number) and not member.closed_to and rng.random() < 0.4
        ordered = [each for each in planned.values() if each.port and not each.closed_to]
        for _ in range(1 + len(members) // 4):
            upper, lower = sorted(rng.sample(ordered, 2), key=ordered.index)
            if upper.tier == "backend" and lower.tier != "edge":
                upper.calls.setdefault(lower, True)
        return list(planned.values())

    def _other_teams(self) -> dict[str, PlannedWorkload]:
        """Return an ingress controller, monitoring, and a partner team that calls us and is called."""
        rng = self.rng
        ingress = PlannedNamespace(rng.choice(["ingress", "ingress-system"]), {"team": "platform", "role": "ingress"})
        monitoring = PlannedNamespace(
            rng.choice(["monitoring", "observability"]), {"team": "sre", "purpose": "telemetry"}
        )
        partner = PlannedNamespace(
            name := rng.choice(["insights", "corporate", "tools"]), {"team": name, "env": "prod"}
        )

        def web(name: str, namespace: PlannedNamespace, port: int) -> PlannedWorkload:
            """Return a workload that serves HTTP."""
            return PlannedWorkload(name, namespace, "other", ContainerPort(name="http", container_port=port), 80)

        theirs = {
            "ingress": web("ingress-controller", ingress, 8080),
            "scraper": web("prometheus", monitoring, 9090),
            "dashboard": web("grafana", monitoring, 3000),
            "server": web("sso", partner, 8443),
            "client": PlannedWorkload("reporter", partner, "other"),
        }
        theirs["ingress"].calls = {each: False for each in self.ours if each.tier == "edge"}
        theirs["client"].calls = {rng.choice(self.backends): rng.random() < 0.6}
        rng.choice(self.backends).calls[theirs["server"]] = rng.random() < 0.3
        return theirs

    def _externals(self) -> list[ExternalHost]:
        """Return a public host, one with many addresses and two of the company's, and have a backend call each."""
        rng, resolver = self.rng, IPv4Address(f"{self.corporate_range}.0.53")
        name, prefix = rng.choice(_PUBLIC_HOSTS)
        many = tuple(IPv4Address(f"192.0.2.{10 + number}") for number in range(_LARGE_ANSWER))
        hosts = [
            ExternalHost(name=name, addresses=(IPv4Address(f"{prefix}.{rng.randint(2, 120)}"),), port=443),
            ExternalHost(name="objects.cloudstore.example", addresses=many, port=443),
        ]
        for number, (name, port) in enumerate(rng.sample(_PRIVATE_HOSTS, 2), start=1):
            address = IPv4Address(f"{self.corporate_range}.{number}.{rng.randint(2, 120)}")
            host = ExternalHost(
                name=f"{name}.{self.corporate_zone}", addresses=(address,), port=port, resolver=resolver
            )
            hosts.append(host.but(former_address=address + 4 * 256 if rng.random() < 0.7 else None))
        for host in hosts:
            rng.choice([each for each in self.ours if each.tier in ("backend", "batch")]).calls[host] = (
                rng.random() < 0.45
            )
        return hosts
