"""The base class of fault kinds, and the helpers that kinds use to pick and change a part of an application."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from netarena_gym.core.catalog import Catalog, Kind
from netarena_gym.envs.k8s.apps.parts import in_namespace, labelled, pods
from netarena_gym.envs.k8s.model.application import Application, Workload
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, Direction, NetworkPolicy, Peer, PolicyPort, Rule
from netarena_gym.envs.k8s.model.ports import LAST_PORT
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.task import ObjectEdit

T = TypeVar("T")

CATALOG: Catalog["FaultKind"] = Catalog()


class FaultKind(Kind, ABC):
    """A kind of fault. A subclass registers itself in `CATALOG`, and its docstring is its summary.

    A kind only proposes changes. The generator works out whether one breaks anything, how to find it and how to undo
    it.
    """

    catalog = CATALOG

    @abstractmethod
    def propose(self, sampler: "AppSampler") -> Iterator[ObjectEdit]:
        """Yield ways to break the application, in random order."""


def spliced(items: Sequence[T], index: int, *new: T) -> tuple[T, ...]:
    """Return `items` with the one at `index` replaced by `new`, or removed if there are none."""
    return (*items[:index], *new, *items[index + 1 :])


@dataclass(frozen=True)
class RuleLocation:
    """The place of one rule in a policy. Each `with_` method returns a changed copy of the whole policy."""

    policy: NetworkPolicy
    direction: Direction
    index: int

    @property
    def rule(self) -> Rule:
        """The rule at this place."""
        return self.policy.rules(self.direction)[self.index]

    def with_rule(self, *rules: Rule) -> NetworkPolicy:
        """Return the policy with `rules` in place of this rule, which is removed if there are none."""
        return self.policy.but(**{self.direction: spliced(self.policy.rules(self.direction), self.index, *rules)})

    def with_peer(self, index: int, *peers: Peer) -> NetworkPolicy:
        """Return the policy with `peers` in place of one of the rule's peers, which is removed if there are none."""
        return self._with_list("peers", spliced(self.rule.peers, index, *peers))

    def with_port(self, index: int, *ports: PolicyPort) -> NetworkPolicy:
        """Return the policy with `ports` in place of one of the rule's ports, which is removed if there are none."""
        return self._with_list("ports", spliced(self.rule.ports, index, *ports))

    def _with_list(self, field: str, entries: tuple[Any, ...]) -> NetworkPolicy:
        """Replace the rule's peers or ports. An empty list would allow everything, so it removes the rule instead."""
        return self.with_rule(self.rule.but(**{field: entries})) if entries else self.with_rule()

    def fault(self, wrong: NetworkPolicy, excised: NetworkPolicy | None = None) -> ObjectEdit:
        """Return the fault that turns this policy into `wrong`. See `ObjectEdit.excised`."""
        return ObjectEdit(right=self.policy, wrong=wrong, excised=excised)

    def peer_fault(self, index: int, *peers: Peer) -> ObjectEdit:
        """Return the fault that puts `peers` in place of one peer.

        The fault also records the policy without that peer, since an honest repair may pass through that state.
        """
        return self.fault(self.with_peer(index, *peers), excised=self.with_peer(index))


@dataclass(frozen=True)
class AppSampler:
    """Offers a fault kind the parts of an application in random order, and plausible wrong values for them."""

    app: Application
    inventory: Inventory
    rng: random.Random
    focus: frozenset[str] | None = None
    """The two ends of a flow that an earlier fault breaks, set when the new fault must hide that one or be hidden.

    Only these workloads, and the policies that select them, are then offered.
    """

    def shuffled(self, items: Iterable[T]) -> list[T]:
        """Return the items as a new list in random order."""
        listed = list(items)
        return self.rng.sample(listed, len(listed))

    def workloads(self) -> list[Workload]:
        """Return the workloads, or only those in `focus`."""
        return self.shuffled(w for w in self.app.workloads if self.focus is None or w.key in self.focus)

    def policies(self) -> list[NetworkPolicy]:
        """Return the policies, or only those that select a workload in `focus`."""
        subjects = self.inventory.subjects
        return self.shuffled(p for p in self.app.policies if self.focus is None or self.focus.intersection(subjects(p)))

    def rules(self, *directions: Direction) -> list[RuleLocation]:
        """Return the rules of `policies()` that are in force, for the given directions or else for both."""
        return self.shuffled(
            RuleLocation(policy, direction, index)
            for policy in self.policies()
            for direction in directions or DIRECTIONS
            if policy.governs(direction)
            for index in range(len(policy.rules(direction)))
        )

    def peers(self, *directions: Direction) -> Iterator[tuple[RuleLocation, int, Peer]]:
        """Yield each peer of each rule, with the rule's location and the peer's index in it."""
        return ((at, *each) for at in self.rules(*directions) for each in self.shuffled(enumerate(at.rule.peers)))

    def ports(self, *directions: Direction) -> Iterator[tuple[RuleLocation, int, PolicyPort]]:
        """Yield each port entry of each rule, with the rule's location and the entry's index in it."""
        return ((at, *each) for at in self.rules(*directions) for each in self.shuffled(enumerate(at.rule.ports)))

    def servers(self, location: RuleLocation) -> list[Workload]:
        """Return the workloads whose ports a rule is about: those that ingress selects, or that egress leads to."""
        if location.direction == "ingress":
            return [self.inventory.workloads[key] for key in self.inventory.subjects(location.policy)]
        return [self.inventory.workloads[key] for key in self.inventory.rule_peers(location.policy, location.rule)]

    def unmentioned(self, location: RuleLocation) -> list[Workload]:
        """Return the labelled workloads of a policy's namespace that a rule leaves out, with those in `focus` first."""
        known = set(self.inventory.subjects(location.policy))
        known.update(self.inventory.rule_peers(location.policy, location.rule) if location.rule.peers else ())
        neighbours = (w for w in self.app.workloads if w.namespace == location.policy.namespace)
        others = (w for w in neighbours if w.labels and w.key not in known)
        return sorted(self.shuffled(others), key=lambda workload: workload.key not in (self.focus or ()))

    def identity(self, workload: Workload) -> dict[str, str]:
        """Return the workload's label that the fewest other workloads share."""
        label = min(workload.labels.items(), key=lambda own: sum(own in w.labels.items() for w in self.app.workloads))
        return dict([label])

    def peer_for(self, workload: Workload, seen_from: NetworkPolicy) -> Peer:
        """Return a peer by which the policy `seen_from` can select a workload."""
        elsewhere = workload.namespace != seen_from.namespace
        return pods(labelled(self.identity(workload)), in_namespace(workload.namespace) if elsewhere else None)

    def mistyped(self, word: str) -> str:
        """Return a misspelling of `word` that is still a valid label value."""
        at = self.rng.randrange(1, max(2, len(word) - 2))
        extended = [f"{word}{ending}" for ending in ("s", "-v2", "-app")]
        misses = [*extended, word.replace("-", "_"), word.replace("-", ""), word[:at] + word[at + 1 :]]
        valid = [m for m in misses if m != word and len(m) < 64 and m[:1].isalnum() and m[-1].isalnum()]
        return self.rng.choice(valid or ["none"])

    def near(self, port: int) -> int:
        """Return a port that someone might write in mistake for this one: a close number, or another one in use."""
        in_use = [own.container_port for workload in self.app.workloads for own in workload.ports]
        borrowed = [self.rng.choice(in_use or [default]) for default in (80, 443)]
        misses = [port + 1, port - 1, port + 10, port + 1000, *borrowed]
        return self.rng.choice([miss for miss in misses if miss != port and 1 <= miss <= LAST_PORT])
