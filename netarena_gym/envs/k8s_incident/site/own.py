"""A user's own application as a healthy cluster, with a stand-in program in each of its workloads."""

import itertools
import random
from collections.abc import Iterator, Sequence

from netarena_gym.envs.k8s.cluster.resources import suffix
from netarena_gym.envs.k8s.model.application import DNS, DNS_LABELS, DNS_SERVICE, Application, ContainerPort, Workload
from netarena_gym.envs.k8s.model.ports import NO_PORTS
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.model.selectors import selected_labels
from netarena_gym.envs.k8s_incident.model.objects import Cluster, Deployment, ReadinessProbe, ServiceOrAlias
from netarena_gym.envs.k8s_incident.model.programs import Dependency, Program
from netarena_gym.envs.k8s_incident.site.addresses import AddressBook, variable_for
from netarena_gym.envs.k8s_incident.site.dns import DNS_PROGRAM, with_coredns
from netarena_gym.envs.k8s_incident.site.layout import ClusterLayout
from netarena_gym.envs.k8s_incident.task import ClusterSite

_MAX_REPLICAS, _MAX_INFERRED_CALLS, _MAX_PORTS = 2, 4, 64
_MAX_LABEL_VALUE = 63


def own_site(rng: random.Random, layout: ClusterLayout, app: Application) -> ClusterSite:
    """Return a site with an application's workloads, Services and policies, whose traffic is the intent."""
    is_dns = {e.key: e.namespace == DNS.namespace and DNS_LABELS.items() <= e.labels.items() for e in app.workloads}
    workloads = [each for each in app.workloads if not is_dns[each.key] and each.key != DNS.key]
    services = [ServiceOrAlias.model_validate(dict(each)) for each in app.services if each.key != DNS_SERVICE.key]
    spare_label = _spare_label(app)
    bare = Cluster(
        namespaces=app.namespaces,
        workloads=tuple(_deployment(each, app.workloads, spare_label) for each in workloads),
        services=tuple(services),
        policies=app.policies,
    )
    cluster = with_coredns(rng, bare, ())
    dns = cluster.get(Deployment, DNS.key)
    for own in (each for each in app.workloads if each not in workloads):  # Policies may select it by any of these.
        cluster = cluster.with_object(dns, dns := dns.but(labels={**own.labels, **dns.labels}))
    traffic, book, programs = _OwnTraffic(cluster), AddressBook(rng, layout.config), {DNS.key: DNS_PROGRAM}
    for given, each in zip(workloads, bare.workloads, strict=True):
        calls, listens = tuple(traffic.calls_of(given)), traffic.ports_of(each)
        programs[each.key] = Program(listens=listens, calls=calls, min_replicas=each.replicas)
        first = next((port.container_port for port in listens[:1] if port.protocol == "TCP"), None)
        probed = each.but(probe=ReadinessProbe(port=first, path=programs[each.key].health_path) if first else None)
        cluster = cluster.with_object(each, book.configured(probed, calls)[0])
    for each_map in book.config_maps():
        cluster = cluster.with_object(None, each_map)
    return ClusterSite(cluster=cluster, programs=programs, home=app.home)


def _spare_label(app: Application) -> str:
    """Return the key of a label that no workload has and no selector names, so adding it changes no selection."""
    taken = {*selected_labels([*app.services, *app.policies]), *(key for each in app.workloads for key in each.labels)}
    return next(key for number in itertools.count() if (key := f"deployment{number or ''}") not in taken)


def _deployment(workload: Workload, everyone: Sequence[Workload], spare_label: str) -> Deployment:
    """Return a Deployment for a workload.

    It selects its Pods by one label, so that the others can be changed. No neighbour may have that label, or
    `kubectl exec deploy/NAME` could enter the wrong Pod. A workload without such a label is given `spare_label`.
    """
    neighbours = [each for each in everyone if each.namespace == workload.namespace and each.key != workload.key]
    own = (label for label in workload.labels.items() if not any(label in each.labels.items() for each in neighbours))
    name = workload.name if len(workload.name) <= _MAX_LABEL_VALUE else suffix(workload.key)
    selector = dict([next(own, (spare_label, name))])
    names = [port.name for port in workload.ports]
    # One container cannot have two ports of one name, and the first is the one that counts.
    ports = [port.but(name=None) if port.name in names[:at] else port for at, port in enumerate(workload.ports)]
    return Deployment(
        namespace=workload.namespace,
        name=workload.name,
        labels={**workload.labels, **selector},
        selector=selector,
        ports=tuple(ports),
        image=workload.image,
        replicas=max(1, min(workload.replicas, _MAX_REPLICAS)),
    )


class _OwnTraffic:
    """Works out where an application's workloads listen, and what they call."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._inventory = cluster, Inventory(cluster)
        self._flows = self._inventory.allowed(cluster.policies)
        self._guarded = self._inventory.permits(cluster.policies, "ingress", ()).keys()

    def ports_of(self, deployment: Deployment) -> tuple[ContainerPort, ...]:
        """Return the ports that Services send to a workload, then the others that it declares, with TCP first."""
        targeted = (
            (port.protocol, number)
            for service in self._cluster.services
            for port in service.ports
            for key, number in self._inventory.backends(service, port)
            if key == deployment.key
        )
        ports = dict.fromkeys([*targeted, *((port.protocol, port.container_port) for port in deployment.ports)])
        listed = [ContainerPort(container_port=number, protocol=protocol) for protocol, number in ports]
        return tuple(sorted(listed, key=lambda port: port.protocol != "TCP"))[:_MAX_PORTS]

    def calls_of(self, workload: Workload) -> Iterator[Dependency]:
        """Yield the calls that a workload's variables name, or else some that the policies single out.

        A call that the policies do not allow in full is left out, and so is each call of a workload without DNS.
        """
        if not self._flows.get((workload.key, DNS.key), NO_PORTS).has("UDP", 53):
            return
        named = {
            address.rpartition("//")[2].partition(":")[0].partition(".")[0].rstrip("/"): variable
            for variable, address in workload.env.items()
        }
        usable = {each.key: port for each in self._cluster.services if (port := self._usable_port(workload, each))}
        found: dict[str, Dependency] = {}
        for service in sorted(self._cluster.services, key=lambda each: each.namespace != workload.namespace):
            is_guarded = all(each.key in self._guarded for each in self._inventory.selected_by(service))
            is_inferred = not named and is_guarded and len(found) < _MAX_INFERRED_CALLS
            if service.key in usable and (service.name in named or is_inferred):
                variable = named.get(service.name, "")
                variable = variable if variable.isascii() and variable.isidentifier() else variable_for(service.name)
                found.setdefault(variable, Dependency(variable=variable, target=service.key, port=usable[service.key]))
        yield from found.values()

    def _usable_port(self, caller: Workload, service: ServiceOrAlias) -> int | None:
        """Return the first TCP port of a Service through which a workload may reach every Pod behind it."""
        for port in (each for each in service.ports if each.protocol == "TCP" and service.key != DNS_SERVICE.key):
            backends = self._inventory.backends(service, port)
            allowed = [self._flows.get((caller.key, key), NO_PORTS).has("TCP", number) for key, number in backends]
            if allowed and all(allowed):
                return port.port
        return None
