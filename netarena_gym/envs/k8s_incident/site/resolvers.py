"""Resolver settings that are harmless in most Pods, and that send some names to a wildcard outside the cluster."""

from netarena_gym.envs.k8s_incident.model.objects import DnsConfig, DnsOption
from netarena_gym.envs.k8s_incident.model.programs import CLUSTER_DOMAIN

LOW_NDOTS = DnsConfig(options=(DnsOption(name="ndots", value="1"),))


def host_in(address: str) -> str:
    """Return the host of an address."""
    return address.removeprefix("http://").rpartition(":")[0]


def is_captured(config: DnsConfig, address: str, home: str) -> bool:
    """Return whether a Pod with these settings finds a wildcard for a healthy address, before the right name.

    With `LOW_NDOTS`, `orders.shop` is first asked for as it is, and the main namespace is named like a public top-level
    domain. With the company's zone on the search path, that is tried before any full name of fewer than five dots.
    """
    host = host_in(address)
    if config == LOW_NDOTS:
        return host.partition(".")[2] == home
    return bool(config.searches) and host.endswith((CLUSTER_DOMAIN, ".example"))
