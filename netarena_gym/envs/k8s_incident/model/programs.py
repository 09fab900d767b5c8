"""What runs in the images and outside the cluster. No agent can change it, and the documents describe it."""

from ipaddress import IPv4Address

from pydantic import Field

from netarena_gym.envs.k8s.model.application import ContainerPort
from netarena_gym.envs.k8s.model.policy import K8sModel, PortNumber
from netarena_gym.envs.k8s.model.ports import Protocol
from netarena_gym.envs.k8s_incident.model.objects import MAX_REPLICAS, Word

CLUSTER_DOMAIN = "cluster.local"
CLUSTER_DNS = "10.96.0.10"
BIND_VARIABLE = "BIND_ADDRESS"
"""The variable that says on which address a program listens."""


def full_name(service: str) -> str:
    """Return the name in DNS of the Service with this key."""
    namespace, _, name = service.partition("/")
    return f"{name}.{namespace}.svc.{CLUSTER_DOMAIN}"


class Dependency(K8sModel):
    """A service that a program calls, at the address in one of its variables."""

    variable: Word
    target: Word
    """The key of a Service, or the name of a host outside the cluster."""
    port: PortNumber
    alias: Word = ""
    """The key of an ExternalName Service that may stand for the target."""
    is_occasional: bool = False
    """Whether it is called so seldom, as by a nightly run, that no request waits for it."""

    @property
    def is_external(self) -> bool:
        """Whether the target is outside the cluster."""
        return "/" not in self.target

    @property
    def host(self) -> str:
        """The target's full name in DNS."""
        return self.target if self.is_external else full_name(self.target)


class Program(K8sModel):
    """The program in one Deployment's image."""

    listens: tuple[ContainerPort, ...] = Field(default=(), max_length=64)
    """The ports that it listens on, whatever its Deployment declares. A request to the first makes it call others."""
    health_path: Word = "/healthz"
    calls: tuple[Dependency, ...] = Field(default=(), max_length=128)
    min_replicas: int = Field(default=1, ge=1, le=MAX_REPLICAS)
    scrapes: bool = False
    """Whether it asks each Pod that declares a port named `metrics` for its page there."""
    canary_of: Word = ""
    """The key of the Deployment whose next version it is."""

    def purpose_of(self, protocol: Protocol, number: int) -> str:
        """Return what one of its ports is for, such as `main` or `metrics`, or "" if documents go by its number."""
        named = {(port.protocol, port.container_port): port.name for port in self.listens if port.name}
        first = [(port.protocol, port.container_port) for port in self.listens[:1]]
        return (
            "main"
            if (protocol, number) in named and [(protocol, number)] == first
            else named.get((protocol, number)) or ""
        )


class ExternalHost(K8sModel):
    """A server outside the cluster."""

    name: Word
    """Its name, or `*.ZONE` if it answers for every name in a zone that nothing else has."""
    addresses: tuple[IPv4Address, ...] = Field(min_length=1, max_length=64)
    port: PortNumber
    resolver: IPv4Address | None = None
    """The private name server that alone knows the name. Without one, the name is public."""
    former_address: IPv4Address | None = None
    """An address that DNS no longer gives, and at which it still answers."""
