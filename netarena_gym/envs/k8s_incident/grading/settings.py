"""A cluster taken apart into settings, in which changes are counted and faults are recognised."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from netarena_gym.envs.k8s.model.application import Namespace
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.strict.changes import count_changes
from netarena_gym.envs.k8s.strict.entries import entries, scopes
from netarena_gym.envs.k8s_incident.model import corefile
from netarena_gym.envs.k8s_incident.model.objects import (
    ClusterObject,
    ConfigMap,
    Deployment,
    ServiceOrAlias,
    reference_to,
)
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot


class ClusterSetting(NamedTuple):
    """One setting of one object. Within a group, a deletion and an addition are one replacement."""

    place: tuple[str, str]
    """The object's resource and key."""
    group: str
    value: Hashable


def settings_of(each: ClusterObject | None) -> set[ClusterSetting]:
    """Return an object's settings. Names, annotations and the order of lists are none."""
    return {ClusterSetting(reference_to(each), group, value) for group, value in _parts(each)} if each else set()


def differences(start: ClusterSnapshot, now: ClusterSnapshot) -> tuple[set[ClusterSetting], set[ClusterSetting]]:
    """Return the settings that have been deleted since the start, and those that have been added."""
    old, new = start.cluster.objects(), now.cluster.objects()
    changed = [place for place in old.keys() | new.keys() if old.get(place) != new.get(place)]
    was, are = ({each for place in changed for each in settings_of(objects.get(place))} for objects in (old, new))
    first_labels = {pod.key: pod.labels for pod in start.pods}
    for pod in now.pods:
        for settings, labels in ((was, first_labels.get(pod.key, pod.template.labels)), (are, pod.labels)):
            settings |= {ClusterSetting(("pods", pod.key), "label", label) for label in labels.items()}
    return was - are, are - was


def count_changed(start: ClusterSnapshot, now: ClusterSnapshot) -> int:
    """Return the number of settings in which a cluster differs from its start. Restarting a Pod changes none."""
    deleted, added = (
        Counter(each[:2] for each in settings if each.place[0] != "networkpolicies")
        for settings in differences(start, now)
    )
    was = start.cluster
    return (deleted | added).total() + count_changes(was, now.cluster.policies, was.services, Inventory(was)).total


def _parts(each: ClusterObject) -> Iterator[tuple[str, Hashable]]:
    """Yield the group and the value of each of an object's settings."""
    if isinstance(each, NetworkPolicy):
        yield from (("rule", entry) for entry in (*scopes([each]), *entries([each])))
    elif isinstance(each, ServiceOrAlias):
        yield "selector", (each.headless, each.external_name, *sorted(each.selector.items()))
        yield from (("port", (port.protocol, port.port, port.target)) for port in each.ports)
    elif isinstance(each, ConfigMap) and each.key == corefile.COREFILE_MAP:
        yield from (("line", line) for line in corefile.lines_of(each.data[corefile.COREFILE_KEY]))
    elif isinstance(each, ConfigMap):
        yield from (("data", item) for item in each.data.items())
    if isinstance(each, Namespace | Deployment):
        yield from (("label", label) for label in each.labels.items())
    if isinstance(each, Deployment):
        resolver = each.dns_config
        yield from [("replicas", each.replicas), ("probe", each.probe), ("dnsPolicy", each.dns_policy)]
        yield from (("variable", variable) for variable in (*each.variables, *each.env_from))
        yield from (("port", port) for port in each.ports)
        yield from (("dnsConfig", part) for part in (*resolver.nameservers, *resolver.searches, *resolver.options))
        yield from (("hostAlias", (alias.ip, name)) for alias in each.host_aliases for name in alias.hostnames)
