"""The reason for a repair of a NetworkPolicy or a Service: how the object that was read differs from what is needed."""

import itertools
from collections.abc import Iterable, Iterator

from netarena_gym.core.plan import ANY_OUTPUT, Remark, listed, say, shown
from netarena_gym.envs.k8s.model.application import Service, Writable
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, Direction, NetworkPolicy, Peer, PolicyPort, Rule, Selector
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.model.selectors import selector_text

_PREPOSITIONS = {"ingress": "from", "egress": "to"}


def explain_object(wrong: Writable | None, right: Writable | None, inventory: Inventory) -> Iterator[Remark]:
    """Yield the remarks on an object's faulty form, of which either side may be None for no object."""
    if isinstance(wrong, NetworkPolicy) and isinstance(right, NetworkPolicy):
        sentences = _policy_changes(wrong, right, inventory)
    elif isinstance(wrong, Service) and isinstance(right, Service):
        sentences = _service_changes(wrong, right, inventory)
    else:
        sentences = _whole_object(wrong, right, inventory)
    seen = [shown(ANY_OUTPUT, wrong.name)] if wrong else []
    for sentence in sentences:
        yield say(*seen, sentence)


def _whole_object(wrong: Writable | None, right: Writable | None, inventory: Inventory) -> Iterator[str]:
    """Yield the sentences on an object that must not exist, or that is missing."""
    if isinstance(wrong, NetworkPolicy):
        grants = _grants(wrong, inventory) or "nothing"
        yield f"The policy {wrong.name} selects {_subjects(wrong, inventory)}, and allows {grants}."
        yield "Policies add up, so no other one can take back what it allows. I delete it."
    elif isinstance(right, NetworkPolicy) and (grants := _grants(right, inventory)):
        yield f"No policy gives {_subjects(right, inventory)} the rules that are needed: {grants}."
        yield "A policy blocks all that it does not list, so I write the new one whole."
    elif isinstance(right, NetworkPolicy):
        ways = listed(each for each in DIRECTIONS if right.governs(each))
        yield f"No policy in {right.namespace} denies {ways} by default, and a Pod that no policy selects is open."
    elif isinstance(right, Service):
        yield f"There is no Service {right.name} in {right.namespace}, so that name does not resolve. I create it."
    elif wrong:
        yield f"The Service {wrong.name} in {wrong.namespace} should not exist, and catches calls by that name."


def _policy_changes(wrong: NetworkPolicy, right: NetworkPolicy, inventory: Inventory) -> Iterator[str]:
    """Yield a sentence for each difference between two forms of a policy."""
    if wrong.pod_selector != right.pod_selector:
        selects = f"The policy {wrong.name} selects by {selector_text(wrong.pod_selector)}"
        yield f"{selects}, which matches {_names(inventory.subjects(wrong))}, but is for {_subjects(right, inventory)}."
    for direction in DIRECTIONS:
        if right.governs(direction) and not wrong.governs(direction):
            yield f"The policyTypes of {wrong.name} lack {direction.capitalize()}, so it ignores {direction}."
        elif wrong.governs(direction) and not right.governs(direction):
            yield f"The policyTypes of {wrong.name} have {direction.capitalize()}, so it wrongly confines {direction}."
        old = [rule for rule in wrong.rules(direction) if rule not in right.rules(direction)]
        new = [rule for rule in right.rules(direction) if rule not in wrong.rules(direction)]
        for before, after in itertools.zip_longest(old, new):
            yield from _rule_changes(wrong, direction, before, after, inventory)


def _rule_changes(
    policy: NetworkPolicy, direction: Direction, wrong: Rule | None, right: Rule | None, inventory: Inventory
) -> Iterator[str]:
    """Yield the sentences on one rule that is wrong, missing or too many."""
    if not (wrong and right):
        either = wrong or right
        assert either
        grant = _grant(policy, direction, either, inventory)
        yield f"The policy {policy.name} " + (f"wrongly allows {grant}." if wrong else f"has no rule for {grant}.")
        return
    place = f"In the policy {policy.name}, the rule for {direction}"
    if wrong.peers != right.peers:
        extra = [each for each in wrong.peers if each not in right.peers]
        lost = [each for each in right.peers if each not in wrong.peers]
        has, needs = _peers(policy, extra, inventory), _peers(policy, lost, inventory)
        if (extra and lost) or not (wrong.peers and right.peers):
            yield f"{place} on {_ports(wrong.ports)} allows {has}, where it must allow {needs}."
        else:
            yield f"{place} on {_ports(wrong.ports)} " + (f"wrongly allows {has}." if extra else f"leaves out {needs}.")
    if wrong.ports != right.ports:
        peers = f"{_PREPOSITIONS[direction]} {_peers(policy, wrong.peers, inventory)}"
        yield f"{place} {peers} is for {_ports(wrong.ports)}, where it must be for {_ports(right.ports)}."


def _service_changes(wrong: Service, right: Service, inventory: Inventory) -> Iterator[str]:
    """Yield a sentence for each difference between two forms of a Service."""
    if wrong.selector != right.selector:
        now, meant = (_names(pod.key for pod in inventory.selected_by(each)) for each in (wrong, right))
        selector = selector_text(Selector(match_labels=wrong.selector)) if wrong.selector else "nothing"
        yield f"The Service {wrong.name} selects by {selector}, which matches {now}, but must lead to {meant}."
    for old, new in zip(wrong.ports, right.ports, strict=False):
        if old.target != new.target:
            yield f"The Service {wrong.name} sends port {old.port} to {old.target}, not to its Pods' port {new.target}."
        elif old != new:
            needed = f"its callers use {new.protocol} {new.port}"
            yield f"The Service {wrong.name} offers {old.protocol} {old.port}, but {needed}."


def _subjects(policy: NetworkPolicy, inventory: Inventory) -> str:
    """Return whom a policy selects."""
    if policy.pod_selector == Selector():
        return f"every Pod in {policy.namespace}"
    return _names(inventory.subjects(policy))


def _names(keys: Iterable[str]) -> str:
    """Return some workloads' names."""
    return listed([key.partition("/")[2] for key in keys] or ["no Pod"], limit=4)


def _grants(policy: NetworkPolicy, inventory: Inventory) -> str:
    """Return all that a policy's rules allow."""
    return "; ".join(_grant(policy, way, rule, inventory) for way in DIRECTIONS for rule in policy.rules(way))


def _grant(policy: NetworkPolicy, direction: Direction, rule: Rule, inventory: Inventory) -> str:
    """Return what one rule allows."""
    return f"{direction} {_PREPOSITIONS[direction]} {_peers(policy, rule.peers, inventory)} on {_ports(rule.ports)}"


def _peers(policy: NetworkPolicy, peers: Iterable[Peer], inventory: Inventory) -> str:
    """Return some peers of a rule. With none, a rule is for everyone."""
    return listed([_peer(policy, each, inventory) for each in peers] or ["everyone"])


def _peer(policy: NetworkPolicy, peer: Peer, inventory: Inventory) -> str:
    """Return one peer by its selectors or its addresses."""
    if peer.ip_block:
        return peer.ip_block.cidr + (f" except {listed(peer.ip_block.excepted)}" if peer.ip_block.excepted else "")
    pods, spaces = (each if each != Selector() else None for each in (peer.pod_selector, peer.namespace_selector))
    text = f"Pods with {selector_text(pods)}" if pods else "all Pods"
    if peer.namespace_selector:
        text += f" in namespaces with {selector_text(spaces)}" if spaces else " in any namespace"
    elif not pods:
        text += f" in {policy.namespace}"
    return text if inventory.peers(policy, peer) else f"{text} (which matches nothing)"


def _ports(ports: Iterable[PolicyPort]) -> str:
    """Return the ports of a rule. With none, it is for every port."""
    spans = ((each.protocol, each.port or "ports", f" to {each.end_port}" if each.end_port else "") for each in ports)
    return listed([f"{protocol} {port}{end}" for protocol, port, end in spans] or ["every port"])
