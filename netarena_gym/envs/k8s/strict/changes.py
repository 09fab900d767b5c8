"""Counting the settings in which policies and Services differ from the start.

A setting is a policy's selector, a policy type, a peer, a port entry, or a Service's selector or port. Names and the
order of lists are not settings.
"""

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from netarena_gym.envs.k8s.model.application import Application, Service
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, NetworkPolicy, Peer, Selector
from netarena_gym.envs.k8s.model.reach import Inventory

T = TypeVar("T")
Settings = frozenset[Hashable]


class Changes(NamedTuple):
    """A count of the settings in which two states differ, with those of them that were deleted or replaced."""

    total: int = 0
    """The settings that are added, deleted or replaced."""
    rewritten: Settings = frozenset()
    """The settings that were in force at the start and are deleted or replaced, each with its place."""


class _Rule(NamedTuple):
    """A rule's peers and ports as sets, for counting changes. A rule without peers has the single peer None."""

    peers: Settings = frozenset()
    ports: Settings = frozenset()


class _Policy(NamedTuple):
    """A policy's settings as sets, without its name or any order, for counting changes."""

    selector: Settings = frozenset()
    types: Settings = frozenset()
    rules: tuple[frozenset[_Rule], ...] = (frozenset(), frozenset())
    """The rules of each direction."""
    flat: Settings = frozenset()
    """All of the above in one set, for telling how alike two policies are."""


def count_changes(
    start: Application, policies: Sequence[NetworkPolicy], services: Sequence[Service], inventory: Inventory
) -> Changes:
    """Return how far these policies and Services are from those of `start`."""
    old, new = ({each.key: each for each in listed} for listed in (start.policies, policies))
    pairs: list[tuple[NetworkPolicy | None, NetworkPolicy | None]] = [(old[k], new[k]) for k in old if k in new]
    deleted, created = [old[k] for k in sorted(old.keys() - new)], [new[k] for k in sorted(new.keys() - old)]
    pairs += _paired(deleted, created, _likeness)
    counts = [_policy_changes(before, after, inventory) for before, after in pairs if before != after]
    was, now = ({each.key: each for each in listed} for listed in (start.services, services))
    for key in was.keys() | now.keys():
        if was.get(key) != now.get(key):
            counts.append(_sum(map(_edits, _service_settings(was.get(key)), _service_settings(now.get(key))), key))
    return _sum(counts)


def size(policy: NetworkPolicy, inventory: Inventory) -> int:
    """Return the number of settings that creating a policy adds."""
    return _policy_changes(None, policy, inventory).total


def _policy_changes(before: NetworkPolicy | None, after: NetworkPolicy | None, inventory: Inventory) -> Changes:
    """Count the settings in which two forms of a policy differ. None stands for a policy that does not exist."""
    old, new = (_policy_settings(each) if each else _Policy() for each in (before, after))
    counts = [_edits(old.selector, new.selector), _edits(old.types, new.types)]
    for direction, was, now in zip(DIRECTIONS, old.rules, new.rules, strict=True):
        # In the order of their text, so that ties between equally alike rules always fall the same way.
        gone, come = (sorted(rules, key=_spelling) for rules in (was - now, now - was))
        pairs = _paired(gone, come, lambda one, other: len(one.peers & other.peers) + len(one.ports & other.ports) + 1)
        edits = _sum((_sum(map(_edits, one or _Rule(), other or _Rule()), one) for one, other in pairs), direction)
        counts.append(edits if before and before.governs(direction) else Changes(edits.total))
    return _sum(counts, before.key) if before and inventory.subjects(before) else Changes(_sum(counts).total)


def _edits(old: Settings, new: Settings) -> Changes:
    """Return the changes that turn one set into another, where a deletion and an addition make one replacement."""
    return Changes(max(len(old - new), len(new - old)), old - new)


def _sum(counts: Iterable[Changes], place: Hashable = None) -> Changes:
    """Add up the changes inside one place, such as a rule, and mark the rewritten settings as that place's."""
    listed = list(counts)
    rewritten = frozenset((place, setting) for each in listed for setting in each.rewritten)
    return Changes(sum(each.total for each in listed), rewritten)


def _paired(old: Sequence[T], new: Sequence[T], likeness: Callable[[T, T], int]) -> Iterator[tuple[T | None, T | None]]:
    """Pair old items with new ones, the most alike first. An item that is like none of the rest is paired with None."""
    scores = Counter({(i, j): likeness(one, other) for i, one in enumerate(old) for j, other in enumerate(new)})
    olds, news = dict(enumerate(old)), dict(enumerate(new))
    for (i, j), score in scores.most_common():
        if score and i in olds and j in news:
            yield olds.pop(i), news.pop(j)
    yield from ((one, None) for one in olds.values())
    yield from ((None, other) for other in news.values())


def _likeness(one: NetworkPolicy, other: NetworkPolicy) -> int:
    """Return how many settings two policies share, or 0 if they are in different namespaces."""
    return len(_policy_settings(one).flat & _policy_settings(other).flat) if one.namespace == other.namespace else 0


def _spelling(rule: _Rule) -> list[str]:
    """Return a rule's peers and ports as sorted text, to sort rules by."""
    return sorted(map(str, rule.peers | rule.ports))


@functools.lru_cache(maxsize=2048)
def _policy_settings(policy: NetworkPolicy) -> _Policy:
    """Split a policy into its settings, in a form that ignores names and order."""
    rules = tuple(
        frozenset(
            _Rule(
                frozenset(map(_peer, rule.peers)) or frozenset([None]),
                frozenset((each.protocol, each.port, each.end_port or each.port) for each in rule.ports),
            )
            for rule in policy.rules(direction)
        )
        for direction in DIRECTIONS
    )
    selector, types = frozenset([_selector(policy.pod_selector)]), frozenset(policy.policy_types)
    parts = [(d, part) for d, own in zip(DIRECTIONS, rules, strict=True) for r in own for part in r.peers | r.ports]
    return _Policy(selector, types, rules, frozenset([*selector, *types, *parts]))


def _peer(peer: Peer) -> Hashable:
    """Return a peer in a form that is the same however it is written."""
    if peer.ip_block:
        return peer.ip_block.cidr, *sorted(set(peer.ip_block.excepted))
    return peer.namespace_selector and _selector(peer.namespace_selector), _selector(peer.pod_selector or Selector())


def _selector(selector: Selector) -> Hashable:
    """Return a selector's terms in one order and one form: a label is an `In` expression with one value."""
    terms = [(key, "In", value) for key, value in selector.match_labels.items()]
    return tuple(sorted({*terms, *((e.key, e.operator, *sorted(set(e.values))) for e in selector.match_expressions)}))


def _service_settings(service: Service | None) -> tuple[Settings, Settings]:
    """Return a Service's selector, and its ports."""
    if service is None:
        return frozenset(), frozenset()
    selector = frozenset([(service.headless, *sorted(service.selector.items()))])
    return selector, frozenset((port.name, port.protocol, port.port, port.target) for port in service.ports)
