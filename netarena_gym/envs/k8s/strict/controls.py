"""The check that what was closed to Pods and namespaces that do not exist yet stays closed.

A scope is the Pods that a policy isolates, and an entry is one peer and one port that it allows (see `entries.py`). A
region is a set of connections (see `regions.py`).
"""

from collections.abc import Iterator, Sequence

from netarena_gym.core.checks import Check
from netarena_gym.envs.k8s.model.application import Application
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, Direction, NetworkPolicy
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.strict.entries import IsolatedPods, RuleEntry, entries, scopes
from netarena_gym.envs.k8s.strict.regions import Region, Regions, Search, SearchLimitError, intersections
from netarena_gym.envs.k8s.task import ObjectEdit

ISOLATION_LOST = Check("control", (), "default-deny must stay: Pods that were isolated, new ones too, must remain so")
OPENED = Check("control", (), "what was closed to a new Pod, a new namespace or the Pods' addresses must stay closed")
TOO_INTRICATE = Check("control", (), "the policies must be simple enough to show that they stay closed to new Pods")

MAX_COMPARISONS = 300_000


class ControlChecker:
    """Finds the connections that a state allows, although they are closed with the task's faults and without them.

    Each direction is compared with all that it allows under any subset of the faults, so that no order of repairs
    opens anything. What one direction allows beyond that is a breach only if the other end allows it too.

    Args:
        app: The healthy application.
        faults: The task's faults.
        inventory: The index of the application's workloads.
        regions: Turns policies into sets of connections, among Pods that do not exist yet too.
    """

    def __init__(self, app: Application, faults: Sequence[ObjectEdit], inventory: Inventory, regions: Regions) -> None:
        self._inventory, self._regions = inventory, regions
        wrong = [fault.wrong for fault in faults if isinstance(fault.wrong, NetworkPolicy)]
        self._entries = entries([*app.policies, *wrong])
        faulty = {fault.target.reference for fault in faults}
        # The Pods that are isolated whichever faults remain: those that lie in both scopes of one of these pairs.
        self._isolated = [(scope, scope) for scope in scopes(p for p in app.policies if p.reference not in faulty)]
        for fault in faults:
            if isinstance(fault.right, NetworkPolicy) and isinstance(fault.wrong, NetworkPolicy):
                pairs = ((one, other) for one in scopes([fault.right]) for other in scopes([fault.wrong]))
                self._isolated += [(one, other) for one, other in pairs if one.direction == other.direction]
        self._isolated.sort(key=repr)  # The work done must not depend on the hash seed, as it has a limit.
        self._open: dict[Direction, list[Region]] = {}

    def breaches(self, policies: Sequence[NetworkPolicy]) -> set[Check]:
        """Return the controls that these policies give up."""
        search, found = Search(MAX_COMPARISONS), set()
        present, allowing = scopes(policies), entries(policies)
        try:
            for direction, other in (DIRECTIONS, DIRECTIONS[::-1]):
                unisolated = self._unisolated(direction, present, search)
                added = self._added(direction, allowing, search)
                for check, parts in ((ISOLATION_LOST, unisolated), (OPENED, added)):
                    if check not in found and self._any_passes(parts, other, present, allowing, search):
                        found.add(check)
        except SearchLimitError:
            return found or {TOO_INTRICATE}
        return found

    def _unisolated(self, direction: Direction, present: set[IsolatedPods], search: Search) -> Iterator[Region]:
        """Yield the connections that a direction newly allows because no policy selects the Pod any more."""
        gone = [pair for pair in self._isolated if pair[0].direction == direction and present.isdisjoint(pair)]
        governed = self._governed(direction, present) if gone else []
        for region in self._common(gone):
            for part in search.uncovered(region, governed):
                yield from search.uncovered(part, self._open_before(direction))

    def _added(self, direction: Direction, allowing: frozenset[RuleEntry], search: Search) -> Iterator[Region]:
        """Yield the connections that a direction newly allows because of an entry that the task never had."""
        added = sorted((each for each in allowing - self._entries if each.scope.direction == direction), key=repr)
        isolated = self._common([pair for pair in self._isolated if pair[0].direction == direction]) if added else []
        nearby: dict[IsolatedPods, list[Region]] = {}
        for entry in added:
            if entry.scope not in nearby:
                subjects = self._regions.isolated(entry.scope)
                nearby[entry.scope] = [r for s in subjects for r in search.touching(s, self._open_before(direction))]
            covers = nearby[entry.scope]
            if entry.names_unknown_port(self._inventory):  # A workload's future Pods will not have that port either.
                covers = covers + self._regions.replicas("destination", self._inventory.workloads)
            for region in self._regions.allowed(entry):
                for part in search.uncovered(region, covers):
                    yield from intersections([part], search.touching(part, isolated))

    def _any_passes(
        self,
        parts: Iterator[Region],
        other: Direction,
        present: set[IsolatedPods],
        allowing: frozenset[RuleEntry],
        search: Search,
    ) -> bool:
        """Return whether the policies of the `other` direction let any connection of `parts` through."""
        governed: list[Region] | None = None
        for part in parts:
            if governed is None:
                governed = self._governed(other, present)
                allowed = [r for each in allowing if each.scope.direction == other for r in self._regions.allowed(each)]
            if search.touching(part, allowed) or next(search.uncovered(part, governed), None) is not None:
                return True
        return False

    def _open_before(self, direction: Direction) -> list[Region]:
        """Return all that the entries of a direction allow, at the start or in the healthy application."""
        if direction not in self._open:
            own = sorted((each for each in self._entries if each.scope.direction == direction), key=repr)
            self._open[direction] = [r for each in own for r in self._regions.allowed(each, with_replicas=True)]
        return self._open[direction]

    def _governed(self, direction: Direction, present: set[IsolatedPods]) -> list[Region]:
        """Return the connections that these scopes govern in one direction."""
        own = sorted((scope for scope in present if scope.direction == direction), key=repr)
        return [region for scope in own for region in self._regions.isolated(scope)]

    def _common(self, pairs: Sequence[tuple[IsolatedPods, IsolatedPods]]) -> list[Region]:
        """Return the connections that both scopes of any pair govern."""
        isolated = self._regions.isolated
        return [region for one, other in pairs for region in intersections(isolated(one), isolated(other))]
