"""Wording failing flows in few lines, as blocks of sources and targets and never pair by pair."""

from collections import defaultdict
from collections.abc import Iterable

from netarena_gym.netmodel.flows import Flow, FlowCheck

_Nodes = frozenset[str]


def node_order(name: str) -> tuple[str, int, str]:
    """Return a sort key that puts `h2` before `h10`."""
    return name.rstrip("0123456789"), len(name), name


def node_list(names: Iterable[str]) -> str:
    """Return node names as a short list, such as `h1,h2,h5-h9,r0`."""
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ",".join(run) for run in _runs(names))


def spelt_out(names: Iterable[str]) -> list[str]:
    """Return the names that `node_list` writes one by one, and not as a part of a range."""
    return [name for run in _runs(names) if len(run) <= 2 for name in run]


def _runs(names: Iterable[str]) -> list[list[str]]:
    """Sort node names, and group those with consecutive numbers."""
    runs: list[list[str]] = []
    for name in sorted(names, key=node_order):
        if runs and name == _successor(runs[-1][-1]):
            runs[-1].append(name)
        else:
            runs.append([name])
    return runs


def _successor(name: str) -> str:
    """Return the name with the next number: `h3` for `h2`."""
    stem = name.rstrip("0123456789")
    return f"{stem}{int(name.removeprefix(stem) or -2) + 1}"


def describe(flows: Iterable[Flow]) -> list[str]:
    """Return one line for each service that fails, then one for each that gets through and must not."""
    pairs: defaultdict[tuple[bool, bool, str], set[tuple[str, str]]] = defaultdict(set)
    for flow in flows:
        pairs[not flow.allowed, flow.protocol != "icmp", flow.service].add((flow.source, flow.target))
    return [
        f"{service} {'must be blocked' if denied else 'must work'}: {'; '.join(_blocks(group))}"
        for (denied, _, service), group in sorted(pairs.items())
    ]


def describe_checks(checks: Iterable[FlowCheck]) -> list[str]:
    """Return the lines of `describe` for the checks of each condition, with the condition before each line."""
    by_condition: defaultdict[str, list[Flow]] = defaultdict(list)
    for check in checks:
        by_condition[check.condition].append(check.flow)
    return [condition + line for condition in sorted(by_condition) for line in describe(by_condition[condition])]


def report(lines: list[str]) -> str:
    """Return symptom lines under their heading, or the news that there are none."""
    return "\n".join(["Symptoms:", *lines]) if lines else "All traffic is as it is meant to be."


def _blocks(pairs: set[tuple[str, str]]) -> list[str]:
    """Return blocks, such as `h1,h2 <-> h5`, that cover exactly `pairs`. Pairs that fail both ways come first."""
    mutual = {(source, target) for source, target in pairs if (target, source) in pairs}
    blocks = []
    told: set[str] = set()
    for ours, peers in sorted(rectangles(mutual), key=lambda block: -len(block[1])):
        if untold := peers - told:
            blocks.append(f"{node_list(ours)} <-> {node_list(untold)}")
        told |= ours
    return blocks + [f"{node_list(ours)} -> {node_list(targets)}" for ours, targets in rectangles(pairs - mutual)]


def rectangles(pairs: set[tuple[str, str]]) -> list[tuple[_Nodes, _Nodes]]:
    """Group pairs into blocks of sources and targets. Sources with the same targets share a block."""
    targets_of: defaultdict[str, set[str]] = defaultdict(set)
    for source, target in pairs:
        targets_of[source].add(target)
    sources_of: defaultdict[_Nodes, set[str]] = defaultdict(set)
    for source in sorted(targets_of, key=node_order):
        sources_of[frozenset(targets_of[source])].add(source)
    return [(frozenset(sources), targets) for targets, sources in sources_of.items()]
