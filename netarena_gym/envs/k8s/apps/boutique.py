"""The shape of Google's Online Boutique, which the NetArena paper uses: its twelve services, ports and calls."""

import functools

from netarena_gym.envs.k8s.apps.parts import labelled, network_policy, pods, workload
from netarena_gym.envs.k8s.model.application import (
    Application,
    ContainerPort,
    Namespace,
    Service,
    ServicePort,
    Workload,
    with_dns,
)
from netarena_gym.envs.k8s.model.policy import EVERYTHING, NetworkPolicy, PolicyPort, Rule

BOUTIQUE_SIZE = 12

_HOME = "default"
# For each service: the container's port, the Service's port, and the callers.
_SERVERS = {
    "adservice": (9555, 9555, "frontend"),
    "cartservice": (7070, 7070, "frontend checkoutservice"),
    "checkoutservice": (5050, 5050, "frontend"),
    "currencyservice": (7000, 7000, "frontend checkoutservice"),
    "emailservice": (8080, 5000, "checkoutservice"),
    "frontend": (8080, 80, "loadgenerator"),
    "paymentservice": (50051, 50051, "checkoutservice"),
    "productcatalogservice": (3550, 3550, "frontend checkoutservice recommendationservice"),
    "recommendationservice": (8080, 8080, "frontend"),
    "redis-cart": (6379, 6379, "cartservice"),
    "shippingservice": (50051, 50051, "frontend checkoutservice"),
}


@functools.cache
def boutique() -> Application:
    """Return the healthy Online Boutique: a default-deny policy, and a policy of its own for each service."""
    names = sorted([*_SERVERS, "loadgenerator"])
    app = Application(
        namespaces=(Namespace(name=_HOME),),
        workloads=tuple(map(_workload, names)),
        services=tuple(map(_service, sorted(_SERVERS))),
        policies=(network_policy(_HOME, "deny-all", EVERYTHING, ingress=(), egress=()), *map(_policy, names)),
    )
    return with_dns(app)


def _workload(name: str) -> Workload:
    """Return the boutique's workload of this name, with its port and the calls that it makes."""
    ports = [ContainerPort(container_port=_SERVERS[name][0])] if name in _SERVERS else []
    calls = [(other, port) for other, (_, port, callers) in _SERVERS.items() if name in callers.split()]
    return workload(_HOME, name, {"app": name}, ports, calls)


def _service(name: str) -> Service:
    """Return the Service in front of the boutique's workload of this name."""
    target, port, _ = _SERVERS[name]
    ports = (ServicePort(port=port, target_port=target),)
    return Service(namespace=_HOME, name=name, selector={"app": name}, ports=ports)


def _policy(name: str) -> NetworkPolicy:
    """Return a service's own policy, which allows all egress, and ingress from its callers."""
    if name not in _SERVERS:
        return network_policy(_HOME, name, labelled({"app": name}), egress=(Rule(),))
    port, _, callers = _SERVERS[name]
    peers = tuple(pods(labelled({"app": caller})) for caller in callers.split())
    rule = Rule() if name == "frontend" else Rule(peers=peers, ports=(PolicyPort(port=port),))
    return network_policy(_HOME, name, labelled({"app": name}), ingress=(rule,), egress=(Rule(),))
