"""The Pod selectors in a user's manifests: which labels they name, and which of them match nothing."""

from collections.abc import Iterable, Iterator

from netarena_gym.envs.k8s.model.application import Service, Writable
from netarena_gym.envs.k8s.model.documents import Place
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, NetworkPolicy, Selector
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.model.specs import placed_peers


def selected_labels(objects: Iterable[Writable]) -> dict[str, set[str]]:
    """Return the key of each Pod label that these policies and Services select by, with the values that they name."""
    selected: dict[str, set[str]] = {}
    for selector in (selector for each in objects for selector in _pod_selectors(each)):
        for key, value in selector.match_labels.items():
            selected.setdefault(key, set()).add(value)
        for expression in selector.match_expressions:
            selected.setdefault(expression.key, set()).update(expression.values)
    return selected


def _pod_selectors(each: Writable) -> list[Selector]:
    """Return the selectors of Pods in a policy or a Service."""
    if isinstance(each, Service):
        return [Selector(match_labels=each.selector)]
    return [each.pod_selector, *(peer.pod_selector for _, _, peer in placed_peers(each) if peer.pod_selector)]


def unmatched_selectors(each: Writable, inventory: Inventory) -> Iterator[tuple[Place, str]]:
    """Yield the place and the description of each selector, or policy's port name, that matches no workload."""
    if isinstance(each, Service):
        if each.selector and not inventory.selected_by(each):
            yield ("spec", "selector"), f"the selector ({selector_text(Selector(match_labels=each.selector))})"
        return
    if not inventory.subjects(each):
        yield ("spec", "podSelector"), f"the podSelector ({selector_text(each.pod_selector)})"
    for direction, place, peer in placed_peers(each):
        if each.governs(direction) and not peer.ip_block and not inventory.peers(each, peer):
            parts = {"namespaces": peer.namespace_selector, "Pods": peer.pod_selector}
            text = "; ".join(f"{what}: {selector_text(selector)}" for what, selector in parts.items() if selector)
            yield place, f"an {direction} peer ({text})"
    yield from _unmatched_port_names(each, inventory)


def _unmatched_port_names(policy: NetworkPolicy, inventory: Inventory) -> Iterator[tuple[Place, str]]:
    """Yield the place and the description of each named port that none of its rule's destinations declares."""
    for direction in filter(policy.governs, DIRECTIONS):
        for number, rule in enumerate(policy.rules(direction)):
            keys = inventory.subjects(policy) if direction == "ingress" else inventory.rule_peers(policy, rule)
            servers = [inventory.workloads[key] for key in keys]
            for index, entry in enumerate(rule.ports):
                if entry.port and servers and not any(w.port_number(entry.port, entry.protocol) for w in servers):
                    yield ("spec", direction, number, "ports", index), f"the {entry.protocol} port name {entry.port}"


def selector_text(selector: Selector) -> str:
    """Return a selector as kubectl writes it."""
    terms = [f"{key}={value}" for key, value in selector.match_labels.items()]
    for each in selector.match_expressions:
        listed = f"{each.key} {each.operator.lower()} ({','.join(each.values)})"
        terms.append({"Exists": each.key, "DoesNotExist": f"!{each.key}"}.get(each.operator, listed))
    return ",".join(terms) or "all"
