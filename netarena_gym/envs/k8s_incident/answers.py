"""The names by which a report may give each cause."""

import re
from collections.abc import Iterator, Sequence

from netarena_gym.core.errors import UnreadableActionError
from netarena_gym.envs.k8s.model.application import Namespace
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.strict.entries import entries
from netarena_gym.envs.k8s_incident.model.objects import Cluster, ConfigMap, Deployment, ServiceOrAlias, key_of
from netarena_gym.envs.k8s_incident.task import ClusterFault, ClusterSite
from netarena_gym.envs.tickets.report import RootCause

_MAX_SUBJECTS = 2  # A workload and its canary. A policy for more goes by its namespace.
_WORD = re.compile(r"[a-z0-9][a-z0-9.-]*")
_FILLER = re.compile(
    r"(n|ns|in|the|name|kind|namespaces?|deploy|deployments?|pods?|po|svc|services?|cm|configmaps?|netpol|polic(y|ies)"
    r"|networkpolic(y|ies))(\.apps|\.networking\.k8s\.io)?"
)
_POD_SUFFIX = re.compile(r"(-[b-df-hj-np-tv-z0-9]{5,10}){1,2}")


def true_names(site: ClusterSite, fault: ClusterFault) -> tuple[RootCause, ...]:
    """Return the equally true ways to name a fault. The first is one that the agent can know."""
    own = [(key_of(fault.target), fault.category)]
    others = [*_other_names(site, fault), *fault.also]
    names = [*own, *others] if fault.wrong else [*others, *own]
    return tuple(RootCause(node=key, category=category) for key, category in dict.fromkeys(names))


def object_name(value: object, site: ClusterSite, start: Cluster, pods: Sequence[tuple[str, str]]) -> str:
    """Return the key that a report means, as models write it: perhaps with a kind, without a namespace, or as a Pod.

    Args:
        value: what the report says.
        site: the healthy site.
        start: the cluster as the agent found it.
        pods: the key of each Pod at the start, with that of its Deployment.

    Raises:
        UnreadableActionError: it names nothing, or several things. Any name in a known namespace will do, since it
            may be a missing one.
    """
    namespaces = {each.name for each in start.namespaces}
    owners = {key: key for _, key in start.objects() if "/" in key} | dict(pods)
    namespace, name = _split(str(value)[:400].lower(), namespaces, {key.partition("/")[2] for key in owners})
    if namespace and not name:
        return namespace
    keys = [f"{each}/{name}" for each in ([namespace] if namespace else namespaces)]
    found = {owners[key] for key in keys if key in owners} or {_owner_of_new_pod(key, site) for key in keys} - {""}
    # The documents call a Deployment of ours by its name alone, though staging has one of that name too.
    found = {key for key in found if key in site.programs and site.is_ours(key)} or found
    found = found or set(keys if namespace and len(keys[0]) <= 320 else ())
    if len(found) != 1:
        problem = "ambiguous" if found else "unknown"
        raise UnreadableActionError(f"{problem} object {str(value)[:80]!r}: give NAMESPACE/NAME, or a namespace's name")
    return found.pop()


def _split(text: str, namespaces: set[str], names: set[str]) -> tuple[str, str]:
    """Return the namespace and the name in a text, given those that exist. Either may be empty."""
    words = [word.rstrip(".") for word in _WORD.findall(text)]
    words = [word for word in words if word in names or word in namespaces or not _FILLER.fullmatch(word)]
    if len(words) == 1 and words[0] not in names and namespaces.intersection(words[0].split(".")[1:2]):
        words = words[0].split(".")[1::-1]  # A name in DNS.
    namespace = next((word for word in words if word in namespaces), "")
    if namespace:
        words.remove(namespace)
    return namespace, next((word for word in words if word in names), words[0] if words else "")


def _owner_of_new_pod(key: str, site: ClusterSite) -> str:
    """Return the Deployment that would give a Pod or a ReplicaSet this key, or "" if there is none."""
    fitting = (each for each in site.programs if key.startswith(each) and _POD_SUFFIX.fullmatch(key, len(each)))
    return max(fitting, key=len, default="")


def _other_names(site: ClusterSite, fault: ClusterFault) -> Iterator[tuple[str, str]]:
    """Yield the workloads that an object is for, and the other end of a mismatch, each with its category."""
    healthy, faulty = Inventory(site.cluster), Inventory(site.cluster.with_object(fault.right, fault.wrong))
    target, category = fault.target, fault.category
    if isinstance(target, NetworkPolicy):
        subjects = healthy.subjects(fault.right if isinstance(fault.right, NetworkPolicy) else target)
        yield from ((key, category) for key in (subjects if 0 < len(subjects) <= _MAX_SUBJECTS else [target.namespace]))
        yield from ((key, category) for key in (*subjects, target.namespace) if not fault.wrong)
    elif isinstance(target, ConfigMap):
        stored = fault.model_copy(update={"seen_in": "both"})
        yield from ((key, category) for key in site.restarts_for(stored))
        yield from [(target.key, "config")] + [
            (key, "pods") for key in site.restarts_for(fault) if fault.seen_in == "pods"
        ]
    elif isinstance(target, ServiceOrAlias):
        yield from [(target.key, "dns")] if target.external_name else []
    elif isinstance(target, Deployment | Namespace) and fault.may_stay:
        for policy in site.cluster.policies:
            effects = [
                [(e.scope.subjects(index), e.peers(index), e.port_numbers(index)) for e in entries([policy])]
                for index in (healthy, faulty)
            ]
            yield from [(policy.key, "policy")] * (effects[0] != effects[1])
        for service in site.cluster.services:
            routes = [[index.backends(service, port) for port in service.ports] for index in (healthy, faulty)]
            yield from [(service.key, "service")] * (routes[0] != routes[1])
