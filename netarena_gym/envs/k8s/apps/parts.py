"""Short ways to write the pieces of a policy."""

from collections.abc import Mapping

from netarena_gym.envs.k8s.model.policy import NAMESPACE_LABEL, Expression, IpBlock, Peer, Selector

EXTRA_POLICY_WORDS = ("admin", "audit", "canary", "debug", "healthcheck", "migration", "ops", "sync")
"""Healthy policies and stray ones are named from the same words, so a name gives nothing away."""


def labelled(labels: Mapping[str, str]) -> Selector:
    return Selector(match_labels=dict(labels))


def expression(key: str, operator: str, *values: str) -> Selector:
    return Selector(
        match_expressions=(Expression.model_validate({"key": key, "operator": operator, "values": values}),)
    )


def in_namespace(name: str) -> Selector:
    return labelled({NAMESPACE_LABEL: name})


def pods(selector: Selector, namespaces: Selector | None = None) -> Peer:
    return Peer(pod_selector=selector, namespace_selector=namespaces)


def addresses(cidr: str, *excepted: str) -> Peer:
    return Peer(ip_block=IpBlock(cidr=cidr, excepted=excepted))
