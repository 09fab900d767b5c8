"""The sentences that the briefs of all Linux environments share."""

from collections.abc import Collection

from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.envs.linux.actions import ACTION_FORMAT
from netarena_gym.envs.linux.symptoms import node_list

STAYS_AS_IT_IS = (
    "All other traffic must keep working, or stay blocked, as it is now: some is cut off on purpose. "
    "This is checked after every change, and even a moment's harm is unsafe."
)
WORKING_TRAFFIC = (
    "Working traffic reaches its real destination at its assigned address (in the interface's alias) and is answered, "
    "unthrottled, in packets of up to 1500 bytes. It keeps its sender's address"
)
BUT_FOR_NAT = ", except that the outside sees only its router's"
COMMANDS = (
    f"{ACTION_FORMAT} They run in bash, with ip, iptables, nft, sysctl, tc, ping, traceroute, nc, ss and text tools. "
    "Node names do not resolve."
)


def budget(max_steps: int) -> str:
    """Return the rule about the number of commands and replies."""
    return f"Use as few commands as you can. You have {max_steps} replies, of up to {ACTION_COMMANDS} commands each."


def look_only(nodes: Collection[str]) -> str:
    """Return the line that names the read-only nodes, if there are any."""
    return f"Look only, and change nothing, on {node_list(nodes)}.\n" if nodes else ""


CAUSE_IS_GONE = (
    "Remove each cause. A faulty setting that is still there, only overridden, is no repair: delete, replace or narrow "
    "it. Put back what is missing in full, for every protocol and port, and every address of the subnets."
)
SETTINGS_AND_CONTROLS = (
    "No host may start to forward. A setting is one address, route, routing rule, firewall rule or policy, set "
    "element, static ARP entry, qdisc, sysctl, or property of an interface."
)
MAX_WASTED_WRITES = 3
