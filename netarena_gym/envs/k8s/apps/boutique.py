"""The shape of Google's Online Boutique, which the NetArena paper uses: its twelve services, ports and calls."""

import functools
from typing import Final

from netarena_gym.envs.k8s.apps.parts import labelled, pods
from netarena_gym.envs.k8s.model.application import (
    Application,
    ContainerPort,
    Namespace,
    Service,
    ServicePort,
    Workload,
    with_dns,
)
from netarena_gym.envs.k8s.model.policy import Policy, PolicyPort, Rule

SERVICES = 12

_HOME = "default"
_BOTH: Final = ("Ingress", "Egress")
# The container's port, the Service's port, and the callers.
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
    workloads, services = [], []
    policies = [Policy(namespace=_HOME, name="deny-all", policy_types=_BOTH)]
    for name in sorted([*_SERVERS, "loadgenerator"]):
        labels = {"app": name}
        env = {
            f"{other.upper().replace('-', '_')}_ADDR": f"{other}:{port}"
            for other, (_, port, callers) in _SERVERS.items()
            if name in callers.split()
        }
        workload = Workload(namespace=_HOME, name=name, labels=labels, image=f"registry.example/{name}", env=env)
        policy = Policy(
            namespace=_HOME, name=name, pod_selector=labelled(labels), policy_types=("Egress",), egress=(Rule(),)
        )
        if name in _SERVERS:
            port, service_port, callers = _SERVERS[name]
            workload = workload.but(ports=(ContainerPort(container_port=port),))
            ports = (ServicePort(port=service_port, target_port=port),)
            services.append(Service(namespace=_HOME, name=name, selector=labels, ports=ports))
            peers = tuple(pods(labelled({"app": caller})) for caller in callers.split())
            rule = Rule() if name == "frontend" else Rule(peers=peers, ports=(PolicyPort(port=port),))
            policy = policy.but(policy_types=_BOTH, ingress=(rule,))
        workloads.append(workload)
        policies.append(policy)
    namespaces = (Namespace(name=_HOME),)
    return with_dns(
        Application(
            namespaces=namespaces, workloads=tuple(workloads), services=tuple(services), policies=tuple(policies)
        )
    )
