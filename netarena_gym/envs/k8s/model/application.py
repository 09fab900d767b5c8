"""An application: its namespaces, workloads, Services and policies."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

from netarena_gym.envs.k8s.model.policy import (
    NAMESPACE_LABEL,
    Labels,
    Name,
    Named,
    Part,
    Policy,
    PortNumber,
    PortOrName,
)
from netarena_gym.envs.k8s.model.ports import Protocol


class ContainerPort(Part):
    name: str | None = None
    container_port: PortNumber
    protocol: Protocol = "TCP"


class Workload(Named):
    """A set of identical Pods, which one Pod stands for."""

    labels: Labels = {}  # noqa: RUF012
    ports: tuple[ContainerPort, ...] = ()
    image: str = "registry.example/app"
    env: dict[str, str] = {}  # noqa: RUF012
    """The addresses of the Services that it calls."""
    owner: str | None = None
    """The name that it shares with other workloads, where one owner's Pods differ."""

    def port_number(self, port: int | str, protocol: Protocol) -> int | None:
        """What a port in a policy or a Service means on this workload."""
        if isinstance(port, int):
            return port
        return next((own.container_port for own in self.ports if (own.name, own.protocol) == (port, protocol)), None)


class ServicePort(Part):
    name: str | None = None
    protocol: Protocol = "TCP"
    port: PortNumber
    target_port: PortOrName | None = None

    @property
    def target(self) -> int | str:
        return self.target_port or self.port


class Service(Named):
    selector: Labels = {}  # noqa: RUF012
    ports: tuple[ServicePort, ...] = ()
    headless: bool = False

    def spec(self) -> dict[str, Any]:
        ports = [{**port.model_dump(exclude_none=True), "targetPort": port.target} for port in self.ports]
        spec = {"selector": self.selector, "ports": ports, "clusterIP": self.headless and "None"}
        return {field: value for field, value in spec.items() if value}

    def manifest(self) -> dict[str, Any]:
        metadata = {"name": self.name, "namespace": self.namespace}
        return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": self.spec()}

    @classmethod
    def read(cls, namespace: str, name: str, spec: Mapping[str, Any]) -> Self:
        alias = spec.get("type") == "ExternalName"
        return cls.model_validate(
            {
                "namespace": namespace,
                "name": name,
                "selector": None if alias else spec.get("selector"),
                "ports": known_fields(spec.get("ports"), ServicePort),
                "headless": alias or spec.get("clusterIP") == "None",
            }
        )


class Namespace(Part):
    name: Name
    labels: Labels = {}  # noqa: RUF012

    @property
    def all_labels(self) -> dict[str, str]:
        return {**self.labels, NAMESPACE_LABEL: self.name}


class Application(Part):
    namespaces: tuple[Namespace, ...]
    workloads: tuple[Workload, ...]
    services: tuple[Service, ...] = ()
    policies: tuple[Policy, ...] = ()

    @property
    def home(self) -> str:
        """The namespace with the most workloads: kubectl's default."""
        return Counter(workload.namespace for workload in self.workloads).most_common(1)[0][0]

    def replacing(self, old: Policy | Service | None, new: Policy | Service | None) -> Self:
        """With one object changed, added or removed."""
        field = "services" if isinstance(old or new, Service) else "policies"
        kept = [
            each for each in getattr(self, field) if not old or (each.name, each.namespace) != (old.name, old.namespace)
        ]
        return self.but(**{field: (*kept, new) if new else tuple(kept)})


def known_fields(entries: object, model: type[Part]) -> object:
    """A list of mappings without the fields that `model` has no use for. Anything else is left for it to refuse."""
    if not isinstance(entries, list):
        return entries
    known = {field.alias for field in model.model_fields.values()}
    return [
        {key: entry[key] for key in known if key in entry} if isinstance(entry, dict) else entry for entry in entries
    ]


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
    """Every cluster has DNS, though an application's manifests rarely show it."""
    if any(w.namespace == DNS.namespace and DNS_LABELS.items() <= w.labels.items() for w in app.workloads):
        return app
    known = {namespace.name for namespace in app.namespaces}
    return app.but(
        namespaces=app.namespaces if DNS.namespace in known else (*app.namespaces, Namespace(name=DNS.namespace)),
        workloads=(*(workload for workload in app.workloads if workload.key != DNS.key), DNS),
        services=(*(service for service in app.services if service.key != DNS_SERVICE.key), DNS_SERVICE),
    )
