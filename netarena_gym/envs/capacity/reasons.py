"""What capacity planning's oracle says: why it looks, what it has seen, and why its method is right."""

import re
from collections.abc import Iterator, Sequence

from netarena_gym.core.plan import ANY_OUTPUT, Remark, WrongTurn, listed, quote, say, shown
from netarena_gym.envs.capacity.fabric import Fabric
from netarena_gym.envs.capacity.operations.base import Operation

_MAX_NODES_DESCRIBED = 3
_SELECTION = "A node under several of the named ones counts once, so I collect them in a set."
_METHODS = {
    "add": "Each new node needs its attributes, and an edge from all that contains it.",
    "remove": "A node goes with all that is under it, and so does any rack or control domain that is left empty.",
    "update": "Only ports store a capacity, so the change is made on the ports.",
    "upgrade": "I test each switch's capacity before I touch its ports, and never lower a port that is faster already.",
    "count": _SELECTION,
    "list": _SELECTION,
    "rank": "A node's capacity is the sum over the ports under it, so I sort by that sum.",
    "rack_failure": "A failed switch takes its ports from its own block, so I add up the lost switches block by block.",
    "worst_failure": "A block's worst case is the rack that holds most of its capacity, so I subtract that share.",
    "provision": "The fastest free slots close a gap with the fewest ports, so I fill those first in each low block.",
    "top_up": "The total must be exact, which a greedy choice can miss. A breadth-first search finds the fewest ports.",
    "decommission": "The slowest ports gain most from an upgrade, so the fewest are needed if I start with them.",
    "prune": "The slowest ports cost the least capacity, so the most can go if I remove those first.",
    "rebalance": "Moving one port at a time from the fullest switch to the emptiest wastes no move.",
}
_INSPECTIONS = {
    "upgrade": "Which switches qualify depends on their capacities, so I print those.",
    "provision": "Which blocks are low depends on their capacities, so I print the smallest.",
    "rebalance": "The moves depend on how many ports each switch has, so I print that.",
}


def of_survey(named: Sequence[str], purpose: str) -> Remark:
    """Return the reason to look at the nodes that a request names."""
    names = listed(named or ["no node that exists yet"], _MAX_NODES_DESCRIBED + 1)
    return say(f"The request names {names}. A name does not say what a node is, so I first print each one's {purpose}.")


def of_inspections(operations: Sequence[Operation]) -> Iterator[Remark]:
    """Yield the reasons for the operations' own inspections."""
    for operation in (each for each in operations if each.inspection()):
        yield say(_INSPECTIONS.get(operation.kind, "I also print the figures that the work depends on."))


def of_findings(fabric: Fabric, named: Sequence[str]) -> Iterator[Remark]:
    """Yield what the survey has shown of the first named nodes."""
    for name in named[:_MAX_NODES_DESCRIBED]:
        yield say(shown(ANY_OUTPUT, f"'{name}'", fabric.role(name)), f"{name} is an {fabric.role(name)}.")


def of_work(operations: Sequence[Operation], has_question: bool) -> Iterator[Remark]:
    """Yield the method of each operation, and how the episode ends."""
    if operations[1:]:
        yield say("Each part of the request sees the graph as the one before has left it, so I keep their order.")
    yield from (say(_METHODS[each.kind]) for each in operations if each.kind in _METHODS)
    yield say("I submit what the code computes." if has_question else "No question is asked, so I submit no answer.")


def mistakes_in_looking(name: str) -> Iterator[WrongTurn]:
    """Yield two ways to fail at looking at a node."""
    tries = {
        f'print(graph.children("{name}"))': ("AttributeError", "A DiGraph has successors, and nx has descendants."),
        f'print(graph.nodes["{name}"]["kind"])': ("KeyError", "A node's kinds are in its attribute `type`."),
    }
    for code, (error, lesson) in tries.items() if re.fullmatch(r"[\w.-]+", name) else ():
        yield WrongTurn(action=code, lesson=say("That failed with ", quote(code, error, is_last=True), f". {lesson}"))


def forgetting_helpers(code: str) -> WrongTurn:
    """Return the mistake of sending code without the functions that it calls. Its error leaves the graph as it was."""
    lesson = ". Only the graph persists between steps, so each step must define its own functions."
    return WrongTurn(action=code, lesson=say("That failed with ", quote(code, "NameError", is_last=True), lesson))
