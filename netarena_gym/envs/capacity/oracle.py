"""The oracle, which writes the actions that solve a task."""

import re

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


def solve(task: CapacityTask) -> list[str]:
    """Return two actions: one inspects what the request names, and the other does the work and submits."""
    fabric = task.topology.fabric()
    named = dict.fromkeys(name for operation in task.operations for name in operation.named() if name in fabric.nodes)
    survey = f"""\
for node in {names_code(named)}:
    parents = sorted(set(graph.predecessors(node)) - {{node}})
    print(graph.nodes[node], "in", parents, "over", len(nx.descendants(graph, node)), "nodes")"""
    work = [operation.code() for operation in task.operations]
    if CapacityGrader(task).answer is None:  # The code of a question submits its own answer.
        work.append("submit()")
    return [_with_helpers([survey, *(operation.inspection() for operation in task.operations)]), _with_helpers(work)]


def _with_helpers(parts: list[str]) -> str:
    """Join pieces of code into one action, with the definitions of the helpers that they use in front."""
    code = "\n".join(filter(None, parts))
    for name, definition in reversed(_HELPERS.items()):
        if re.search(rf"\b{name}\(|(map\(|key=){name}\b", code):
            code = f"{definition}\n\n{code}"
    return code
