"""Short ways to write workloads, policies and their pieces."""

from collections.abc import Iterable, Mapping

from netarena_gym.envs.k8s.model.application import ContainerPort, Workload
from netarena_gym.envs.k8s.model.policy import NAMESPACE_LABEL, IpBlock, NetworkPolicy, Peer, Rule, Selector

EXTRA_POLICY_WORDS = ("admin", "audit", "canary", "debug", "healthcheck", "migration", "ops", "sync")
"""Healthy policies and stray ones are named from the same words, so a name gives nothing away."""


def workload(
    namespace: str, name: str, labels: dict[str, str], ports: Iterable[ContainerPort], calls: Iterable[tuple[str, int]]
) -> Workload:
    """Return a workload that has an environment variable for the name and port of each Service that it `calls`."""
    env = {f"{service.upper().replace('-', '_')}_ADDR": f"{service}:{port}" for service, port in calls}
    image = f"registry.example/{name}"
    return Workload(namespace=namespace, name=name, labels=labels, ports=tuple(ports), image=image, env=env)


def network_policy(namespace: str, name: str, selector: Selector, **rules: tuple[Rule, ...]) -> NetworkPolicy:
    """Return a policy that governs the directions for which rules are given, as `ingress=` and `egress=`."""
    types = [direction.capitalize() for direction in rules]
    return NetworkPolicy.read(namespace, name, {"pod_selector": selector, "policy_types": types, **rules})


def labelled(labels: Mapping[str, str]) -> Selector:
    """Return a selector that matches these labels."""
    return Selector(match_labels=dict(labels))


def expression(key: str, operator: str, *values: str) -> Selector:
    """Return a selector with one `matchExpressions` entry."""
    return Selector.model_validate({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})


def in_namespace(name: str) -> Selector:
    """Return a namespace selector that matches one namespace by its name."""
    return labelled({NAMESPACE_LABEL: name})


def pods(selector: Selector, namespaces: Selector | None = None) -> Peer:
    """Return a peer of the Pods that `selector` matches, in `namespaces` or else in the policy's own namespace."""
    return Peer(pod_selector=selector, namespace_selector=namespaces)


def addresses(cidr: str, *excepted: str) -> Peer:
    """Return an `ipBlock` peer."""
    return Peer(ip_block=IpBlock(cidr=cidr, excepted=excepted))
