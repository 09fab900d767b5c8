"""What a kind of fault is, and the verbs in which kinds are written."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from netarena_gym.core.catalog import Catalog, Kind
from netarena_gym.envs.k8s.apps.parts import in_namespace, labelled, pods
from netarena_gym.envs.k8s.model.application import Application, Workload
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, Direction, Peer, Policy, PolicyPort, Rule
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.task import Fault

T = TypeVar("T")

CATALOG: Catalog["FaultKind"] = Catalog()


class FaultKind(Kind, ABC):
    """A subclass registers itself, and its docstring is its summary.

    A kind only proposes changes. Whether one breaks anything, how to find it and how to undo it are worked out for it.
    """

    catalog = CATALOG

    @abstractmethod
    def propose(self, scene: "Scene") -> Iterator[Fault]:
        """Ways to break the application, in random order."""


def spliced(items: Sequence[T], index: int, *new: T) -> tuple[T, ...]:
    return (*items[:index], *new, *items[index + 1 :])


@dataclass(frozen=True)
class RuleLocation:
    """One rule of one policy. Each verb returns the changed policy."""

    policy: Policy
    direction: Direction
    index: int

    @property
    def rule(self) -> Rule:
        return self.policy.rules(self.direction)[self.index]

    def with_rule(self, *rules: Rule) -> Policy:
        return self.policy.but(**{self.direction: spliced(self.policy.rules(self.direction), self.index, *rules)})

    def with_peer(self, index: int, *peers: Peer) -> Policy:
        return self._with_list("peers", spliced(self.rule.peers, index, *peers))

    def with_port(self, index: int, *ports: PolicyPort) -> Policy:
        return self._with_list("ports", spliced(self.rule.ports, index, *ports))

    def _with_list(self, field: str, entries: tuple[Any, ...]) -> Policy:
        """An empty list would mean everything, so the rule goes with its last entry."""
        return self.with_rule(self.rule.but(**{field: entries})) if entries else self.with_rule()

    def fault(self, wrong: Policy, excised: Policy | None = None) -> Fault:
        return Fault(right=self.policy, wrong=wrong, excised=excised)


@dataclass(frozen=True)
class Scene:
    """Where a fault may go. Every listing is in random order."""

    app: Application
    inventory: Inventory
    rng: random.Random
    focus: frozenset[str] | None = None
    """If given, only policies that select one of these workloads are offered."""

    def shuffled(self, items: Iterable[T]) -> list[T]:
        listed = list(items)
        return self.rng.sample(listed, len(listed))

    def workloads(self) -> list[Workload]:
        return self.shuffled(w for w in self.app.workloads if self.focus is None or w.key in self.focus)

    def policies(self) -> list[Policy]:
        subjects = self.inventory.subjects
        return self.shuffled(p for p in self.app.policies if self.focus is None or self.focus.intersection(subjects(p)))

    def sites(self, *directions: Direction) -> list[RuleLocation]:
        return self.shuffled(
            RuleLocation(policy, direction, index)
            for policy in self.policies()
            for direction in directions or DIRECTIONS
            if policy.governs(direction)
            for index in range(len(policy.rules(direction)))
        )

    def peers(self, *directions: Direction) -> Iterator[tuple[RuleLocation, int, Peer]]:
        return ((site, *each) for site in self.sites(*directions) for each in self.shuffled(enumerate(site.rule.peers)))

    def ports(self, *directions: Direction) -> Iterator[tuple[RuleLocation, int, PolicyPort]]:
        return ((site, *each) for site in self.sites(*directions) for each in self.shuffled(enumerate(site.rule.ports)))

    def servers(self, site: RuleLocation) -> list[Workload]:
        """The workloads whose ports the rule is about."""
        if site.direction == "ingress":
            return [self.inventory.workloads[key] for key in self.inventory.subjects(site.policy)]
        return [self.inventory.workloads[key] for key in self.inventory.rule_peers(site.policy, site.rule)]

    def strangers(self, site: RuleLocation) -> list[Workload]:
        """Labelled workloads of the policy's namespace that the rule does not mention. Those in focus come first."""
        known = set(self.inventory.subjects(site.policy))
        known.update(self.inventory.rule_peers(site.policy, site.rule) if site.rule.peers else ())
        others = (
            w for w in self.app.workloads if w.namespace == site.policy.namespace and w.labels and w.key not in known
        )
        return sorted(self.shuffled(others), key=lambda workload: workload.key not in (self.focus or ()))

    def identity(self, workload: Workload) -> dict[str, str]:
        """The one label that best tells it from the others."""
        label = min(workload.labels.items(), key=lambda own: sum(own in w.labels.items() for w in self.app.workloads))
        return dict([label])

    def peer_for(self, workload: Workload, seen_from: Policy) -> Peer:
        elsewhere = workload.namespace != seen_from.namespace
        return pods(labelled(self.identity(workload)), in_namespace(workload.namespace) if elsewhere else None)

    def mistyped(self, word: str) -> str:
        """A near miss that is still a valid label value."""
        at = self.rng.randrange(1, max(2, len(word) - 2))
        misses = [
            f"{word}s",
            f"{word}-v2",
            f"{word}-app",
            word.replace("-", "_"),
            word.replace("-", ""),
            word[:at] + word[at + 1 :],
        ]
        return self.rng.choice(
            [m for m in misses if m != word and len(m) < 64 and m[:1].isalnum() and m[-1].isalnum()] or ["none"]
        )

    def near(self, port: int) -> int:
        """A port that someone might have written for this one."""
        in_use = [own.container_port for workload in self.app.workloads for own in workload.ports]
        misses = [
            port + 1,
            port - 1,
            port + 10,
            port + 1000,
            self.rng.choice(in_use or [80]),
            self.rng.choice(in_use or [443]),
        ]
        return self.rng.choice([miss for miss in misses if miss != port and 1 <= miss <= 65535])
