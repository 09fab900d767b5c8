"""An application: its namespaces, workloads, Services and policies."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

from netarena_gym.envs.k8s.model.policy import (
    NAMESPACE_LABEL,
    K8sModel,
    Labels,
    NamespacedObject,
    NetworkPolicy,
    ObjectName,
    PortNumber,
    PortOrName,
)
from netarena_gym.envs.k8s.model.ports import Protocol


class ContainerPort(K8sModel):
    """A port that a workload listens on."""

    name: str | None = None
    container_port: PortNumber
    protocol: Protocol = "TCP"


class Workload(NamespacedObject):
    """A set of identical Pods, such as a Deployment's. The emulator runs one Pod for it."""

    labels: Labels = {}  # noqa: RUF012
    ports: tuple[ContainerPort, ...] = ()
    image: str = "registry.example/app"
    env: dict[str, str] = {}  # noqa: RUF012
    """The addresses of the Services that it calls."""
    owner: str | None = None
    """The name that it shares with other workloads, where Pods of one controller differ in their labels or ports."""
    replicas: int = 1
    """How many Pods it can have at once. Where the manifests set no limit, as for a DaemonSet, it is 2."""

    def port_number(self, port: int | str, protocol: Protocol) -> int | None:
        """Return the number that a port's number or name means on this workload, or None for a name it lacks."""
        if isinstance(port, int):
            return port
        return next((own.container_port for own in self.ports if (own.name, own.protocol) == (port, protocol)), None)


class ServicePort(K8sModel):
    """One port of a Service, and the port of the Pods that it leads to."""

    name: str | None = None
    protocol: Protocol = "TCP"
    port: PortNumber
    target_port: PortOrName | None = None

    @property
    def target(self) -> int | str:
        """The Pods' port, by number or name. It defaults to the Service's own."""
        return self.target_port or self.port


class Service(NamespacedObject):
    """A Kubernetes Service. An ExternalName one counts as headless, with no selector."""

    selector: Labels = {}  # noqa: RUF012
    ports: tuple[ServicePort, ...] = ()
    headless: bool = False

    def spec(self) -> dict[str, Any]:
        """Return the `spec` of its manifest."""
        ports = [{**port.model_dump(exclude_none=True), "targetPort": port.target} for port in self.ports]
        spec = {"selector": self.selector, "ports": ports, "clusterIP": self.headless and "None"}
        return {field: value for field, value in spec.items() if value}

    @classmethod
    def read(cls, namespace: str, name: str, spec: Mapping[str, Any]) -> Self:
        """Build a Service from the `spec` of a manifest, ignoring the fields that do not affect where it leads."""
        alias = spec.get("type") == "ExternalName"
        selector, headless = None if alias else spec.get("selector"), alias or spec.get("clusterIP") == "None"
        fields = {"selector": selector, "ports": known_fields(spec.get("ports"), ServicePort), "headless": headless}
        return cls.model_validate({**fields, "namespace": namespace, "name": name})


Writable = NetworkPolicy | Service
"""An object that an agent may change."""


def manifest(target: Writable) -> dict[str, Any]:
    """Return a policy or a Service as the document that `kubectl apply` takes."""
    version = "v1" if isinstance(target, Service) else "networking.k8s.io/v1"
    metadata = {"name": target.name, "namespace": target.namespace}
    return {"apiVersion": version, "kind": target.kind, "metadata": metadata, "spec": target.spec()}


class Namespace(K8sModel):
    """A Kubernetes namespace."""

    name: ObjectName
    labels: Labels = {}  # noqa: RUF012

    @property
    def all_labels(self) -> dict[str, str]:
        """Its labels, with the one for its name that the API server adds."""
        return {**self.labels, NAMESPACE_LABEL: self.name}


class Application(K8sModel):
    """All the Kubernetes objects of a task."""

    namespaces: tuple[Namespace, ...]
    workloads: tuple[Workload, ...]
    services: tuple[Service, ...] = ()
    policies: tuple[NetworkPolicy, ...] = ()

    @property
    def home(self) -> str:
        """The namespace with the most workloads: kubectl's default."""
        return Counter(workload.namespace for workload in self.workloads).most_common(1)[0][0]

    def replacing(self, old: Writable | None, new: Writable | None) -> Self:
        """Return a copy with `new` in place of `old`. None for `old` adds an object, and None for `new` removes one."""
        field = "services" if isinstance(old or new, Service) else "policies"
        kept = [each for each in getattr(self, field) if not old or each.key != old.key]
        return self.but(**{field: (*kept, new) if new else tuple(kept)})


def known_fields(data: object, model: type[K8sModel]) -> object:
    """Return a mapping, or each mapping of a list, with only the fields that `model` has.

    Anything else is returned as it is, for validation to refuse.
    """
    if isinstance(data, list):
        return [known_fields(entry, model) if isinstance(entry, dict) else entry for entry in data]
    known = {field.alias for field in model.model_fields.values()}
    return {key: data[key] for key in known if key in data} if isinstance(data, dict) else data


DNS_LABELS = {"k8s-app": "kube-dns"}
DNS = Workload(
    namespace="kube-system",
    name="coredns",
    labels=DNS_LABELS,
    ports=(
        ContainerPort(name="dns", container_port=53, protocol="UDP"),
        ContainerPort(name="dns-tcp", container_port=53),
    ),
    image="registry.example/coredns:1.12",
)
DNS_SERVICE = Service(
    namespace=DNS.namespace,
    name="kube-dns",
    selector=DNS_LABELS,
    ports=tuple(ServicePort(name=port.name, protocol=port.protocol, port=53) for port in DNS.ports),
)


def with_dns(app: Application) -> Application:
    """Return the application with CoreDNS added if it is absent: every cluster has it, but few manifests show it."""
    if any(w.namespace == DNS.namespace and DNS_LABELS.items() <= w.labels.items() for w in app.workloads):
        return app
    known = {namespace.name for namespace in app.namespaces}
    return app.but(
        namespaces=app.namespaces if DNS.namespace in known else (*app.namespaces, Namespace(name=DNS.namespace)),
        workloads=(*(workload for workload in app.workloads if workload.key != DNS.key), DNS),
        services=(*(service for service in app.services if service.key != DNS_SERVICE.key), DNS_SERVICE),
    )
