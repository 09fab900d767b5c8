"""Deciding whether a fault is still in place, by what the policies mean and not by how they are written.

The symptoms are about connections, which need both ends to agree. A cause is about one end alone, so neither an added
rule nor a block at the other end hides it.

A scope is the Pods that a policy isolates, and an entry is one peer and one port that it allows (see `entries.py`).
"""

from collections.abc import Iterable, Sequence
from ipaddress import IPv4Network, collapse_addresses
from typing import NamedTuple

from netarena_gym.core.checks import Check
from netarena_gym.envs.k8s.grader import SERVICE, Assessment, K8sGrader
from netarena_gym.envs.k8s.model.outside import network
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, EVERYTHING, Direction, NetworkPolicy, Rule
from netarena_gym.envs.k8s.model.reach import Flows, common, union, without
from netarena_gym.envs.k8s.strict.controls import MAX_COMPARISONS
from netarena_gym.envs.k8s.strict.entries import IsolatedPods, RuleEntry, entries, scopes
from netarena_gym.envs.k8s.strict.regions import Regions, Search, SearchLimitError, intersections
from netarena_gym.envs.k8s.task import ObjectEdit, with_faults


class _Side(NamedTuple):
    """A summary of ingress or of egress for the workloads that one fault touches: who is isolated, what is allowed."""

    direction: Direction
    isolated: set[str]
    entries: list[RuleEntry]
    granted: Flows

    def blocked(self, flows: Flows) -> Flows:
        """Return those of `flows` that this direction blocks."""
        end = self.direction == "ingress"
        return without({pair: ports for pair, ports in flows.items() if pair[end] in self.isolated}, self.granted)


class _Damage(NamedTuple):
    """The traces that one fault leaves in ingress or in egress. The fault is in place while any of them remains."""

    direction: Direction
    subjects: set[str]
    """The workloads that the policy selects, in its right form or its wrong one."""
    lost: Flows
    """The intended traffic that it blocks."""
    gained: Flows
    """The unintended traffic that it lets through."""
    surplus: list[Flows]
    """What each faulty entry allows beyond the healthy policies of this direction. The other end may block it."""
    idle: list[Flows]
    """What each other faulty entry allows, if none of that is intended traffic."""
    dead: list[RuleEntry]
    """The faulty entries that allow nothing, because a selector or a port's name matches nothing."""
    exceptions: list[IPv4Network]
    """The ranges that it adds to `except` lists."""
    wrongly_isolated: set[str]
    orphans: list[IsolatedPods]
    """The faulty policy's scope, if it selects no workload."""
    default_deny: IsolatedPods | None
    """The whole namespace, if the fault leaves new Pods in it unisolated."""


class Causes:
    """Finds the faults of a task that are still in place.

    Args:
        grader: The task's grader, which has the application, the faults and the intended traffic.
        regions: Turns policies into sets of connections, among Pods that do not exist yet too.
    """

    def __init__(self, grader: K8sGrader, regions: Regions) -> None:
        self._grader, self._inventory, self._regions = grader, grader.inventory, regions
        self._grants: dict[RuleEntry, Flows] = {}
        self._healthy_scopes, self._healthy = scopes(grader.app.policies), entries(grader.app.policies)
        self._damage = [self._damage_of(index, fault) for index, fault in enumerate(grader.faults)]

    def remaining(self, now: Assessment) -> frozenset[Check]:
        """Return a check for each fault that is in place in a state."""
        return frozenset(
            Check("cause", (fault.target.key,), f"{fault.target.kind} {fault.target.key} has a fault")
            for fault, damages in zip(self._grader.faults, self._damage, strict=True)
            if self._is_in_place(fault, damages, now)
        )

    def _is_in_place(self, fault: ObjectEdit, damages: Sequence[_Damage], now: Assessment) -> bool:
        """Return whether a fault is in place. The others are first undone, so that none hides or prolongs it."""
        if not isinstance(fault.target, NetworkPolicy):
            return (SERVICE, fault.target.key) in now.wrong  # Nothing can override a Service.
        policies = list(now.policies)
        for other in self._grader.faults:
            if other is not fault and (other.wrong is None or other.wrong in policies):
                policies = [each for each in policies if each != other.wrong]
                policies += [other.right] if isinstance(other.right, NetworkPolicy) else []
        present, allowing = scopes(policies), entries(policies)
        return any(self._remains(damage, present, allowing) for damage in damages)

    def _damage_of(self, index: int, fault: ObjectEdit) -> list[_Damage]:
        """Return what a fault does to each direction. A Service's fault has none."""
        if not isinstance(fault.target, NetworkPolicy):
            return []
        right, wrong = ([each] if isinstance(each, NetworkPolicy) else [] for each in (fault.right, fault.wrong))
        alone = with_faults(self._grader.app, [fault]).policies
        alone_scopes, alone_entries = scopes(alone), entries(alone)
        symptoms, intended = self._grader.wrong_while[frozenset([index])], self._grader.flows
        subjects = {key for policy in (*right, *wrong) for key in self._inventory.subjects(policy)}
        damages = []
        for direction in DIRECTIONS:
            healthy = self._side(direction, subjects, self._healthy_scopes, self._healthy)
            broken = self._side(direction, subjects, alone_scopes, alone_entries)
            faulty = [each for each in entries(wrong) - self._healthy if each.scope.direction == direction]
            live = {each: self._granted(each) for each in faulty if self._granted(each)}
            surplus = {each: excess for each, granted in live.items() if (excess := healthy.blocked(granted))}
            usual = [self._granted(each) for each in healthy.entries]
            harmless = (granted for each, granted in live.items() if each not in surplus and granted not in usual)
            ranges = {excepted for each in faulty for excepted in _exceptions(each)}
            new_scopes = (each for each in scopes(wrong) - self._healthy_scopes if each.direction == direction)
            whole = IsolatedPods(fault.target.namespace, EVERYTHING, direction)
            damage = _Damage(
                direction,
                subjects,
                lost=broken.blocked(common(symptoms, intended)),
                gained=healthy.blocked(without(symptoms, intended)),
                surplus=list(surplus.values()),
                idle=[granted for granted in harmless if not common(granted, intended)],
                dead=[each for each in faulty if each not in live],
                exceptions=[each for each in ranges if not _is_excepted(each, healthy.entries)],
                wrongly_isolated=broken.isolated - healthy.isolated,
                orphans=[each for each in new_scopes if not each.subjects(self._inventory)],
                default_deny=whole if whole in self._healthy_scopes - alone_scopes else None,
            )
            damages.append(damage)
        return damages

    def _remains(self, damage: _Damage, present: set[IsolatedPods], allowing: frozenset[RuleEntry]) -> bool:
        """Return whether any of a fault's damage to one direction is still there."""
        side = self._side(damage.direction, damage.subjects, present, allowing)
        new = [each for each in allowing - self._healthy if each.scope.direction == damage.direction]
        return bool(
            side.blocked(damage.lost)
            or side.blocked(damage.gained) != damage.gained
            or any(not without(excess, side.granted) for excess in damage.surplus)
            or any(self._granted(each) in damage.idle for each in side.entries)
            or any(self._is_like(dead, each) for dead in damage.dead for each in new)
            or any(_is_excepted(each, side.entries) for each in damage.exceptions)
            or damage.wrongly_isolated & side.isolated
            or any(self._has_orphan_like(orphan, present) for orphan in damage.orphans)
            or (damage.default_deny and not self._isolates_all(damage.default_deny, present))
        )

    def _side(
        self, direction: Direction, subjects: set[str], present: set[IsolatedPods], allowing: Iterable[RuleEntry]
    ) -> _Side:
        """Return which of `subjects` these scopes isolate in one direction, and what these entries allow them."""
        selected = {s: subjects.intersection(s.subjects(self._inventory)) for s in present if s.direction == direction}
        own = [each for each in allowing if selected.get(each.scope)]
        return _Side(direction, set().union(*selected.values()), own, union(map(self._granted, own)))

    def _granted(self, entry: RuleEntry) -> Flows:
        """Return what an entry allows among the workloads and the outside ranges, whatever the other end says."""
        if entry not in self._grants:
            rule = Rule(peers=(entry.peer,) if entry.peer else (), ports=(entry.port,) if entry.port else ())
            direction = entry.scope.direction
            permits = self._inventory.permits([entry.scope.policy(rule)], direction, self._grader.outside)
            self._grants[entry] = {
                (peer, subject) if direction == "ingress" else (subject, peer): ports
                for subject, table in permits.items()
                for peer, ports in table.items()
                if ports
            }
        return self._grants[entry]

    def _is_like(self, dead: RuleEntry, entry: RuleEntry) -> bool:
        """Return whether an entry allows nothing today, and would allow some of what a dead faulty entry would."""
        if self._granted(entry):
            return False
        return bool(intersections(self._regions.allowed(dead), self._regions.allowed(entry)))

    def _has_orphan_like(self, orphan: IsolatedPods, present: set[IsolatedPods]) -> bool:
        """Return whether a new policy selects no workload, and would select some Pod that the faulty one would."""
        new = (each for each in present - self._healthy_scopes if each.direction == orphan.direction)
        regions = [r for each in new if not each.subjects(self._inventory) for r in self._regions.isolated(each)]
        return bool(intersections(self._regions.isolated(orphan), regions))

    def _isolates_all(self, whole: IsolatedPods, present: set[IsolatedPods]) -> bool:
        """Return whether the policies together select every Pod that a namespace could have."""
        own = sorted((each for each in present if each.direction == whole.direction), key=repr)
        governed = [region for each in own for region in self._regions.isolated(each)]
        (namespace,) = self._regions.isolated(whole)
        try:
            return next(Search(MAX_COMPARISONS).uncovered(namespace, governed), None) is None
        except SearchLimitError:
            return False


def _exceptions(entry: RuleEntry) -> list[IPv4Network]:
    """Return the IPv4 ranges in an entry's `except` list."""
    block = entry.peer and entry.peer.ip_block
    return list(filter(None, map(network, block.excepted))) if block else []


def _is_excepted(excepted: IPv4Network, allowing: Sequence[RuleEntry]) -> bool:
    """Return whether the `except` list of any entry takes in all of a range."""
    return any(excepted.subnet_of(hole) for each in allowing for hole in collapse_addresses(_exceptions(each)))
