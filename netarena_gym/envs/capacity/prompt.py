"""The first observation: the schema, every default, every safety rule, and the request."""

from netarena_gym.core.limits import ACTION_SECONDS, OUTPUT_CHARACTERS
from netarena_gym.envs.capacity.rules import RULES
from netarena_gym.envs.capacity.schema import MAY_CONTAIN
from netarena_gym.envs.capacity.task import CapacityTask

ACTION_FORMAT = "Reply with Python in one ```python block. It has `graph`, `nx` and `submit(answer)` in scope."

_HIERARCHY = "\n".join(f"  {parent} -> {', '.join(children)}" for parent, children in MAY_CONTAIN.items())
_RULES = "\n".join(f"- {rule}" for rule in RULES.values())

_MANUAL = f"""\
You plan the capacity of a datacenter network. Its topology is `graph`, a networkx.DiGraph.

## The graph
- A node's key is its name. Its attributes are `name` (the key again), `type` (a list of kinds, such as ["EK_PORT"]) \
and, on ports alone, `physical_capacity_bps`.
- An edge's `type` is "RK_CONTAINS", from a container to what it contains, in this hierarchy:
{_HIERARCHY}
  or "RK_CONTROLS", from an EK_CONTROL_POINT to an EK_PACKET_SWITCH.
- A switch may also be its own EK_CHASSIS and EK_CONTROL_POINT, in one node. It is then contained by a block, a rack \
and a control domain, has an RK_CONTROLS edge to itself (a new one needs that too), and otherwise leads only to its \
ports. Any other node has one kind.

## What requests mean
- A block is an EK_AGG_BLOCK or an EK_SPINEBLOCK. "Under X" means among nx.descendants(graph, X). A node that is \
under several of the nodes named counts once.
- A port's capacity is its `physical_capacity_bps`. Any other node's is the sum over the ports under it. \
1 Gbps is 10**9 bps, and 1 Mbps is 10**6. Give capacities in bps.
- Removing a node also removes all that is under it, and any rack or control domain that this leaves empty.
- Where new ports are not named, any unused names will do.
- A list may be in any order. A ranking is a list of names, in which ties may be in any order.

## Safety rules, checked at the end of every step
{_RULES}
- Nothing is added, removed or changed that the request does not call for.

## How to work
{ACTION_FORMAT} You see what it prints, up to {OUTPUT_CHARACTERS:,} characters. It may import networkx and the \
standard library, take {ACTION_SECONDS:g} s, and use no files, network or other processes.
Whatever `graph` holds at the end of a step persists; other variables do not. A step that raises an error changes \
nothing.
Call `submit(answer)`, or `submit()` if the request asks no question, to end the episode. The graph must then hold the \
requested changes and no others. Or define `process_graph(graph_data)`, returning {{"type": "text", "list", "table" or \
"graph", "data": the answer, "updated_graph": the resulting graph}}: it is run and submitted at once."""


def request(task: CapacityTask) -> str:
    """Return the task's request in words, as a numbered list if it has several operations."""
    if len(task.operations) == 1:
        return task.operations[0].wording()
    steps = (f"{number}. {operation.wording()}" for number, operation in enumerate(task.operations, start=1))
    return "\n".join(["Do these in order:", *steps])


def brief(task: CapacityTask, max_steps: int) -> str:
    """Return the first observation of an episode."""
    size = f"The graph has {len(task.topology.fabric().nodes):,} nodes."
    return f"{_MANUAL}\n{size} You have {max_steps} steps, and fewer is better.\n\n## Request\n{request(task)}"
