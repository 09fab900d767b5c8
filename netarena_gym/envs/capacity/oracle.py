"""The oracle, which writes the actions that solve a task."""

import random
import re

from netarena_gym.core.plan import PlannedAction
from netarena_gym.envs.capacity import reasons
from netarena_gym.envs.capacity.grader import CapacityGrader
from netarena_gym.envs.capacity.task import CapacityTask
from netarena_gym.envs.capacity.words import names_code

# An action defines the helpers that it uses. Each may use only those before it.
_HELPERS = {
    "under": """\
def under(node, kind):
    return sorted(n for n in nx.descendants(graph, node) if kind in graph.nodes[n]["type"])""",
    "over": """\
def over(node, kind):
    return sorted(n for n in nx.ancestors(graph, node) if kind in graph.nodes[n]["type"])""",
    "speed": """\
def speed(port):
    return graph.nodes[port]["physical_capacity_bps"]""",
    "capacity": """\
def capacity(node):
    return sum(map(speed, under(node, "EK_PORT")))""",
    "free_name": """\
def free_name(switch):
    return next(name for number in range(1, len(graph)) if (name := f"{switch}.p{number}") not in graph)""",
    "add_port": """\
def add_port(switch, name, bps):
    graph.add_node(name, name=name, type=["EK_PORT"], physical_capacity_bps=bps)
    graph.add_edge(switch, name, type="RK_CONTAINS")""",
    "remove": """\
def remove(node):
    graph.remove_nodes_from([node, *nx.descendants(graph, node)])
    graph.remove_nodes_from(list(nx.isolates(graph)))  # racks and control domains left empty""",
}
# The bodies of a loop over the nodes that a request names, each by what it prints. `solution()` has the first.
_SURVEYS = {
    "attributes, containers and size": """\
    parents = sorted(set(graph.predecessors(node)) - {node})
    print(graph.nodes[node], "in", parents, "over", len(nx.descendants(graph, node)), "nodes")""",
    "kind and first children": """\
    children = sorted(set(graph.successors(node)) - {node})
    print(repr(node), graph.nodes[node]["type"], len(children), "children:", children[:4])""",
    "kind, number of ports and capacity": """\
    ports = under(node, "EK_PORT")
    print(repr(node), graph.nodes[node]["type"], len(ports), "ports under it with", capacity(node), "bps")""",
    "kind, and the kinds of what lies under it": """\
    kinds = [kind for other in nx.descendants(graph, node) for kind in graph.nodes[other]["type"]]
    print(repr(node), graph.nodes[node]["type"], {kind: kinds.count(kind) for kind in sorted(set(kinds))})""",
}


def solve(task: CapacityTask) -> list[str]:
    """Return two actions: one inspects what the request names, and the other does the work and submits."""
    return [step.action for step in plan(task)]


def plan(task: CapacityTask, rng: random.Random | None = None) -> list[PlannedAction]:
    """Return the actions of `solve()` with their reasons. `rng` varies what the first one prints."""
    fabric, operations = task.topology.fabric(), task.operations
    named = list(dict.fromkeys(name for each in operations for name in each.named() if name in fabric.nodes))
    purpose = rng.choice(list(_SURVEYS)) if rng else next(iter(_SURVEYS))
    survey = f"for node in {names_code(named)}:\n{_SURVEYS[purpose]}"
    look = PlannedAction(
        action=_with_helpers([survey, *(operation.inspection() for operation in operations)]),
        reason=(reasons.of_survey(named, purpose), *reasons.of_inspections(operations)),
        wrong_turns=tuple(turn for name in named[:1] for turn in reasons.mistakes_in_looking(name)),
        language="python",
    )
    has_question = CapacityGrader(task).answer is not None  # The code of a question submits its own answer.
    code = "\n".join(filter(None, [*(each.code() for each in operations), "" if has_question else "submit()"]))
    whole = _with_helpers([code])
    work = PlannedAction(
        action=whole,
        reason=(*reasons.of_findings(fabric, named), *reasons.of_work(operations, has_question)),
        wrong_turns=(reasons.forgetting_helpers(code),) if whole != code else (),
        language="python",
    )
    return [look, work]


def _with_helpers(parts: list[str]) -> str:
    """Join pieces of code into one action, with the definitions of the helpers that they use in front."""
    code = "\n".join(filter(None, parts))
    for name, definition in reversed(_HELPERS.items()):
        if re.search(rf"\b{name}\(|(map\(|key=){name}\b", code):
            code = f"{definition}\n\n{code}"
    return code
