"""Telling whether each fault is still in place, whatever has been laid over it."""

from collections.abc import Hashable, Sequence
from functools import cached_property

from netarena_gym.core.checks import Check
from netarena_gym.envs.k8s.model.outside import POD_NETWORK, SERVICE_NETWORK, network
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, Direction, NetworkPolicy
from netarena_gym.envs.k8s.model.ports import ALL_PORTS, NO_PORTS, Ports
from netarena_gym.envs.k8s.strict.entries import RuleEntry, entries
from netarena_gym.envs.k8s_incident.grading.access import NEW_POD, AccessIntent
from netarena_gym.envs.k8s_incident.grading.settings import settings_of
from netarena_gym.envs.k8s_incident.model.objects import (
    Cluster,
    ClusterObject,
    ConfigMap,
    Deployment,
    ServiceOrAlias,
    key_of,
    reference_to,
)
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot, Pod, environment_of
from netarena_gym.envs.k8s_incident.model.programs import BIND_VARIABLE
from netarena_gym.envs.k8s_incident.task import ClusterFault, ClusterSite

_Side = tuple[Direction, str, str]
"""One end's say on a pair: a direction, the workload whose policies have the say, and its peer."""


class _Permits:
    """What each workload's own policies allow in a cluster, whatever those at the other end do."""

    def __init__(self, intent: AccessIntent, cluster: Cluster) -> None:
        self._inventory, self._policies = intent.templates(cluster), cluster.policies
        tables = {each: self._inventory.permits(cluster.policies, each, intent.outside) for each in DIRECTIONS}
        self.tables = {(direction, key): table for direction in DIRECTIONS for key, table in tables[direction].items()}

    def __getitem__(self, side: _Side) -> Ports:
        return self.tables[side[:2]].get(side[2], NO_PORTS) if side[:2] in self.tables else ALL_PORTS

    @cached_property
    def dead_entries(self) -> set[RuleEntry]:
        """The entries whose policy, peer or named port matches no Deployment."""
        return {entry for entry in entries(self._policies) if self._is_dead(entry)}

    def dead_beyond(self, healthy: "_Permits") -> set[Hashable]:
        """Return the two ends of each dead entry that the healthy cluster lacks, which no respelling changes."""
        return {
            (each.scope.namespace, each.scope.direction, *map(frozenset, self._ends(each)))
            for each in self.dead_entries - healthy.dead_entries
        }

    def _ends(self, entry: RuleEntry) -> list[list[str]]:
        """Return the Deployments that an entry's policy selects, and those that its peer does."""
        ends = entry.scope.subjects(self._inventory), entry.peers(self._inventory)
        return [[key for key in keys if not key.endswith(NEW_POD)] for keys in ends]

    def _is_dead(self, entry: RuleEntry) -> bool:
        """Return whether an entry allows nothing to any Deployment."""
        subjects, peers = self._ends(entry)
        block = entry.peer and entry.peer.ip_block
        has_peer = not _is_inside(block.cidr) if block else bool(peers)
        return not (subjects and has_peer) or entry.names_unknown_port(self._inventory)


def _is_inside(cidr: str) -> bool:
    """Return whether a range has only addresses of Pods or Services, which no `ipBlock` matches."""
    block = network(cidr)
    return block is not None and (block.subnet_of(POD_NETWORK) or block.subnet_of(SERVICE_NETWORK))


class _AccessMarks:
    """What one fault, by itself, does to the policies' effect. It is gone when none of that is left."""

    def __init__(self, intent: AccessIntent, healthy: _Permits, faulty: _Permits) -> None:
        self._no_longer_isolated = healthy.tables.keys() - faulty.tables.keys()
        self._healthy, self._dead = healthy, faulty.dead_beyond(healthy)
        self._excess: dict[_Side, Ports] = {}
        self._lacking: dict[_Side, Ports] = {}
        for scope, table in faulty.tables.items():
            if table != healthy.tables.get(scope):
                sides = ((*scope, peer) for peer in table if peer != scope[1])
                self._excess |= {side: ports for side in sides if (ports := faulty[side] - healthy[side])}
        # Where some of the excess lets traffic through, only that part counts, so that narrowing a rule is enough.
        opposite: dict[Direction, Direction] = {"ingress": "egress", "egress": "ingress"}
        passing = {
            (d, own, peer): ports & faulty[opposite[d], peer, own] for (d, own, peer), ports in self._excess.items()
        }
        self._excess = {
            side: ports for side, ports in passing.items() if ports and NEW_POD not in side[2]
        } or self._excess
        for (source, target), ports in intent.flows.items():
            sides_of_it: list[_Side] = [("egress", source, target), ("ingress", target, source)]
            for side in () if NEW_POD in source + target else sides_of_it:
                if faulty[side] != healthy[side] and (missing := ports - faulty[side]):
                    self._lacking[side] = missing

    def are_left(self, now: _Permits) -> bool:
        """Return whether any of the marks is still there."""
        return (
            any(scope not in now.tables for scope in self._no_longer_isolated)
            or any(now[side] & ports for side, ports in self._excess.items())
            or any(ports - now[side] for side, ports in self._lacking.items())
            or bool(self._dead and self._dead & now.dead_beyond(self._healthy))
        )


class CauseFinder:
    """Finds the faults that are still in place.

    Args:
        site: the healthy site.
        faults: the task's faults.
        intent: what the healthy site allows.
    """

    def __init__(self, site: ClusterSite, faults: Sequence[ClusterFault], intent: AccessIntent) -> None:
        self._site, self._faults, self._intent = site, faults, intent
        healthy = _Permits(intent, site.cluster)
        self._marks = {
            number: _AccessMarks(intent, healthy, _Permits(intent, site.cluster.with_object(fault.right, fault.wrong)))
            for number, fault in enumerate(faults)
            if fault.seen_in != "pods" and not isinstance(fault.target, ConfigMap | ServiceOrAlias)
        }
        start = site.with_faults(faults)
        self._oddities = {
            number: {each for key in site.restarts_for(fault) for pod in start.pods_of(key) for each in self._odd(pod)}
            for number, fault in enumerate(faults)
            if fault.seen_in == "pods"
        }
        self._variables = {BIND_VARIABLE, *(call.variable for each in site.programs.values() for call in each.calls)}

    def causes(self, snapshot: ClusterSnapshot, has_symptoms: bool) -> frozenset[Check]:
        """Return a check for each fault that is left. `has_symptoms` says whether any check of traffic fails."""
        permits, objects = _Permits(self._intent, snapshot.cluster), snapshot.cluster.objects()
        left = []
        for number, fault in enumerate(self._faults):
            if number in self._oddities:
                pods = (pod for pod in snapshot.pods if pod.key in dict(self._oddities[number]))
                is_left = any(self._oddities[number] & self._odd(pod) for pod in pods)
            else:
                is_left = number in self._marks and self._marks[number].are_left(permits)
            if not is_left and fault.seen_in != "pods" and not isinstance(fault.target, NetworkPolicy):
                right, wrong = settings_of(fault.right), settings_of(fault.wrong)
                now = settings_of(stored := objects.get(reference_to(fault.target)))
                is_as_it_was = bool(now & (wrong - right) if wrong - right else right - wrong - now)
                matters = has_symptoms or self._awaits_a_restart(fault, snapshot)
                is_left = is_as_it_was and (matters or not (fault.may_stay or wrong <= right))
                is_left = is_left or self._is_bypassed(fault, stored, snapshot.cluster)
            left += [(number, key_of(fault.target))] * is_left
        return frozenset(Check("cause", (key,), f"cause {number + 1}, in {key}, must be gone") for number, key in left)

    def _awaits_a_restart(self, fault: ClusterFault, snapshot: ClusterSnapshot) -> bool:
        """Return whether a latent fault would still take new Pods out of a Service, or reach them as it would have."""
        if fault.seen_in != "store":
            return False
        if isinstance(fault.target, Deployment):
            key = fault.target.key
            return bool(_services_of(key, snapshot) - _services_of(key, snapshot.restarted([key])))
        faulty = self._site.cluster.with_object(fault.right, fault.wrong)
        readers = self._site.restarts_for(fault.model_copy(update={"seen_in": "both"}))
        readers += [each.key for each in faulty.workloads if environment_of(each, faulty)[1]]
        return all(self._outlook(key, snapshot.cluster) == self._outlook(key, faulty) for key in readers)

    def _outlook(self, key: str, cluster: Cluster) -> tuple[object, ...]:
        """Return the variables that a new Pod of a Deployment would read, and how it would resolve them."""
        each = cluster.get(Deployment, key)
        return self._site.variables_read(key, environment_of(each, cluster)[0]), each.dns_policy, each.dns_config

    def _odd(self, pod: Pod) -> set[tuple[str, str]]:
        """Return a Pod's key with the name of each label or variable in which it differs from a healthy one."""
        healthy = self._site.healthy_environment(pod.owner)
        read = (BIND_VARIABLE, *(call.variable for call in self._site.programs[pod.owner].calls))
        names = [*pod.held, *(name for name in read if pod.environment.get(name) != healthy.get(name))]
        names += [name for name, _ in set(pod.labels.items()) ^ set(pod.template.labels.items())]
        return {(pod.key, name) for name in names}

    def _is_bypassed(self, fault: ClusterFault, stored: ClusterObject | None, cluster: Cluster) -> bool:
        """Return whether an address that a fault has spoilt is still not the right one, and no new Pod would use it.

        Nothing else tests such an address, however it is spelt by now.
        """
        if isinstance(stored, ServiceOrAlias) and isinstance(fault.right, ServiceOrAlias) and fault.right.external_name:
            return stored.external_name.rstrip(".") not in ("", fault.right.external_name.rstrip("."))
        right = _values(fault.right)
        spoilt = {name for name, _ in _values(fault.wrong) - right} & self._variables
        if not (suspects := {(name, value) for name, value in _values(stored) - right if name in spoilt}):
            return False
        readers = (each for each in cluster.workloads if each == stored or _mounts(each, stored))
        read = (self._site.variables_read(each.key, environment_of(each, cluster)[0]) for each in readers)
        used = {value for values in read for value in values}
        return any(value not in used and "$(" not in value for _, value in suspects)


def _services_of(key: str, snapshot: ClusterSnapshot) -> set[str]:
    """Return the keys of the Services that select a Pod of the Deployment with this key."""
    selected_by = snapshot.inventory.selected_by
    return {each.key for each in snapshot.cluster.services if any(pod.owner == key for pod in selected_by(each))}


def _mounts(deployment: Deployment, source: ClusterObject | None) -> bool:
    """Return whether a Deployment takes variables from an object."""
    names = (*deployment.env_from, *(variable.config_map for variable in deployment.variables))
    return isinstance(source, ConfigMap) and source.namespace == deployment.namespace and source.name in names


def _values(each: ClusterObject | None) -> set[tuple[str, str]]:
    """Return the names and values that a ConfigMap holds, or that a Deployment's variables have of their own."""
    if isinstance(each, Deployment):
        return {(variable.name, variable.value) for variable in each.variables if not variable.config_map}
    return set(each.data.items()) if isinstance(each, ConfigMap) else set()
