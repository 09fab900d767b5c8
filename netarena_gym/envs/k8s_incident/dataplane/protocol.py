"""The data that the caller sends to the Pods' worker, as JSON."""

from typing import TypedDict

DIRECTORY_PORT = 8001
"""Where CoreDNS finds the list of Services, on its own Pod's loopback."""
NODE_RESOLVER = "10.0.0.2"
"""The name server in the nodes' `resolv.conf`, which knows the public names."""
COREDNS_PROGRAM = "/usr/lib/coredns/coredns"


class CallSpec(TypedDict):
    """One dependency of a running program."""

    variable: str
    target: str
    """What logs call its server."""
    servers: list[str]
    """The names by which its servers introduce themselves. A Service may lead to several programs."""
    is_occasional: bool


class PodSpec(TypedDict):
    """A Pod whose container runs."""

    key: str
    owner: str
    """The key of its Deployment."""
    service: str
    """The name by which its program introduces itself."""
    address: str
    slot: int
    environment: dict[str, str]
    files: dict[str, str]
    held: dict[str, str]
    """The IP addresses that its program calls without asking DNS, by their variables."""
    listens: list[tuple[str, int, str]]
    """The protocol, the number and the purpose of each port."""
    health_path: str
    calls: list[CallSpec]
    probe: tuple[int | str, str] | None
    """The port and the path of its readiness probe. The port is a name only if the container declares none such."""
    is_dns: bool


class HostSpec(TypedDict):
    """A server outside the cluster."""

    name: str
    addresses: list[str]
    port: int
    resolver: str | None
    former_address: str | None


class ServiceSpec(TypedDict):
    """What DNS says of one Service."""

    key: str
    address: str
    external_name: str
    ports: list[tuple[str, str, int]]
    """The name, protocol and number of each."""
    endpoints: list[str]
    """The addresses of a headless Service's ready Pods."""


class DnsSpec(TypedDict):
    """All on which CoreDNS's answers depend. It is started anew when any of it changes."""

    corefile: str
    directory_clients: int
    """How many instances of the `kubernetes` plugin the Corefile makes."""
    namespaces: list[str]
    services: list[ServiceSpec]
    egress: list[str]
    """The policies of its namespace, since it remembers which upstream servers it could not reach."""
