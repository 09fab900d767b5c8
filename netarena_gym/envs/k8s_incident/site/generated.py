"""A made-up cluster as objects and programs."""

import random
from collections.abc import Iterator

from netarena_gym.envs.k8s.model.application import DNS, Namespace, ServicePort
from netarena_gym.envs.k8s_incident.model.objects import (
    Cluster,
    Deployment,
    DnsConfig,
    DnsOption,
    HostAlias,
    ReadinessProbe,
    ServiceOrAlias,
    key_of,
)
from netarena_gym.envs.k8s_incident.model.programs import Dependency, ExternalHost, Program, full_name
from netarena_gym.envs.k8s_incident.site.addresses import ENDINGS, AddressBook, variable_for
from netarena_gym.envs.k8s_incident.site.dns import DNS_PROGRAM, with_coredns
from netarena_gym.envs.k8s_incident.site.layout import ClusterLayout
from netarena_gym.envs.k8s_incident.site.plan import CANARY, STABLE, ClusterPlan, PlannedWorkload
from netarena_gym.envs.k8s_incident.site.policies import PolicyWriter
from netarena_gym.envs.k8s_incident.site.resolvers import LOW_NDOTS, is_captured
from netarena_gym.envs.k8s_incident.task import ClusterSite

HEALTH_PATHS = ("/healthz", "/healthz", "/health", "/ready", "/readyz")


def generated_site(rng: random.Random, layout: ClusterLayout) -> ClusterSite:
    """Return a random healthy cluster with the features of a layout."""
    return _SiteWriter(ClusterPlan(rng, layout)).site()


class _SiteWriter:
    """Writes a plan's Deployments, Services and programs."""

    def __init__(self, plan: ClusterPlan) -> None:
        self._plan, self._rng = plan, plan.rng
        self._book = AddressBook(plan.rng, plan.layout.config)
        self._programs = {DNS.key: DNS_PROGRAM}
        self._aliases: dict[str, ServiceOrAlias] = {}

    def site(self) -> ClusterSite:
        """Return the whole site."""
        plan = self._plan
        policies = PolicyWriter(plan).policies()  # First, since it adds labels and ports to the plan.
        planned = [*plan.ours, *plan.theirs.values()]
        for each, staging in plan.copies.items():
            labels = each.labels | each.identity
            planned.append(
                PlannedWorkload(each.name, staging, "other", each.port, each.service_port, [], labels, each.role)
            )
        deployments = [deployment for each in planned for deployment in self._deployments(each)]
        services = [*(self._service(each) for each in planned if each.port), *self._aliases.values()]
        spaces = list(dict.fromkeys([*plan.own_namespaces, *(each.namespace for each in planned)]))
        cluster = Cluster(
            namespaces=tuple(Namespace(name=each.name, labels=each.labels) for each in spaces),
            workloads=tuple(deployments),
            services=tuple(services),
            policies=tuple(sorted(policies, key=key_of)),
            config_maps=tuple(self._book.config_maps()),
        )
        foreign = [each.name for each in spaces if not each.is_ours] + [DNS.namespace] * (not plan.layout.owns_dns)
        return ClusterSite(
            cluster=with_coredns(self._rng, cluster, plan.externals),
            programs=self._programs,
            externals=tuple(plan.externals),
            wildcards=plan.wildcards(),
            home=plan.own_namespaces[0].name,
            read_only=tuple(sorted(foreign)),
        )

    def _deployments(self, each: PlannedWorkload) -> Iterator[Deployment]:
        """Yield a workload's Deployment and any canary of it, and note their programs."""
        rng, is_ours = self._rng, each.namespace.is_ours
        selector = each.identity | (STABLE if is_ours and self._plan.layout.has_canaries else {})
        replicas = rng.choice([1, 2, 2]) if is_ours and each.tier in ("edge", "backend") else 1
        calls = tuple(self._dependency(each, target, is_rare) for target, is_rare in each.calls.items())
        ports, path = tuple(filter(None, [each.port, *each.further_ports])), rng.choice(HEALTH_PATHS)
        page = "" if each.tier == "data" else path
        probe = ReadinessProbe(port=each.port.container_port, path=page) if each.port else None
        stable = Deployment(
            namespace=each.namespace.name,
            name=each.name,
            labels={**selector, **each.role, **each.labels},
            selector=selector,
            ports=ports,
            image=f"registry.example/{each.name}:1.{(version := rng.randint(2, 30))}",
            replicas=replicas,
            probe=probe,
        )
        stable, addresses = self._book.configured(stable, calls)
        yield (stable := self._with_history(stable, addresses))
        program = self._programs[stable.key] = Program(
            listens=ports,
            health_path=path,
            calls=calls,
            min_replicas=replicas,
            scrapes=each is self._plan.theirs["scraper"],
        )
        if each.canary_port and probe:
            ports, key = (each.canary_port, *ports[1:]), f"{stable.key}-canary"
            self._programs[key] = program.but(listens=ports, min_replicas=1, canary_of=stable.key)
            yield stable.but(
                name=f"{each.name}-canary",
                labels=stable.labels | CANARY,
                selector=selector | CANARY,
                ports=ports,
                image=f"registry.example/{each.name}:1.{version + 1}",
                replicas=1,
                probe=probe.but(port=each.canary_port.container_port),
            )

    def _dependency(self, caller: PlannedWorkload, target: PlannedWorkload | ExternalHost, is_rare: bool) -> Dependency:
        """Return a call. One that leaves the application may go through an ExternalName Service."""
        if isinstance(target, ExternalHost):
            words = target.name.split(".")
            name, key, host, port = words[0 if target.resolver else 1], target.name, target.name, target.port
        else:
            name, key, host, port = target.name, target.key, full_name(target.key), target.service_port
        call = Dependency(
            variable=variable_for(name, self._rng.choice(ENDINGS)), target=key, port=port, is_occasional=is_rare
        )
        is_ours = isinstance(target, PlannedWorkload) and target.namespace.is_ours
        is_large = (
            isinstance(target, ExternalHost) and target.addresses[1:]
        )  # CoreDNS loses such an answer to an alias.
        if is_ours or is_large or not caller.namespace.is_ours or self._rng.random() < 0.65:
            return call
        alias = ServiceOrAlias(namespace=caller.namespace.name, name=name, headless=True, external_name=host)
        self._aliases[alias.key] = alias
        return call.but(alias=alias.key)

    def _with_history(self, deployment: Deployment, addresses: list[str]) -> Deployment:
        """Return a Deployment, at times with resolver settings that do no harm to the addresses that it calls."""
        rng = self._rng
        two_dots = DnsConfig(options=(DnsOption(name="ndots", value="2"),))
        setting = rng.choice([LOW_NDOTS, DnsConfig(searches=(self._plan.corporate_zone,))] * 2 + [two_dots])
        home = self._plan.own_namespaces[0].name
        if rng.random() < 0.5 and addresses and not any(is_captured(setting, each, home) for each in addresses):
            return deployment.but(dns_config=setting)
        if rng.random() < 0.1:
            name = f"{rng.choice(['licences', 'ntp', 'syslog'])}.{self._plan.corporate_zone}"
            alias = HostAlias(ip=f"{self._plan.corporate_range}.9.{rng.randint(2, 120)}", hostnames=(name,))
            return deployment.but(host_aliases=(alias,))
        return deployment

    def _service(self, each: PlannedWorkload) -> ServiceOrAlias:
        """Return the Service in front of a workload that has a port."""
        assert each.port
        by_name = each.canary_port not in (None, each.port) or self._rng.random() < 0.5
        target = each.port.name if by_name else each.port.container_port
        names_track = self._plan.layout.has_canaries and each.namespace.is_ours and not each.canary_port
        selector = (each.role or each.identity) | (STABLE if names_track and self._rng.random() < 0.25 else {})
        port = ServicePort(name=each.port.name, port=each.service_port, target_port=target)
        return ServiceOrAlias(namespace=each.namespace.name, name=each.name, selector=selector, ports=(port,))
