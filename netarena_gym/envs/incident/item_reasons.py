"""The reason for a repair in an incident: what a node's output has shown, held against the documents."""

import itertools
from collections.abc import Iterator
from typing import Any

from netarena_gym.core.plan import Remark, absent, quote, say, shown
from netarena_gym.envs.dynamic_routing.statement_reasons import explain_statements
from netarena_gym.envs.incident.config.files import DNSMASQ, HOSTS
from netarena_gym.envs.incident.config.kernel import (
    ANYWHERE_IN_IPV6,
    Ipv6Route,
    MarkRule,
    SourcedRoute,
    TrackedFlow,
    Tunnel,
)
from netarena_gym.envs.incident.firewall_reasons import explain_firewall
from netarena_gym.envs.incident.task import IncidentTask, InjectedFault
from netarena_gym.envs.linux.reasons import explain_settings, short
from netarena_gym.netmodel.settings import Mtu, Route
from netarena_gym.netmodel.tunables import Tunable

_MAX_ITEMS = 3


def explain_fault(task: IncidentTask, fault: InjectedFault) -> Iterator[Remark]:
    """Yield the remarks on what is wrong on a fault's node. They propose no repair, which may be somebody else's."""
    pairs = list(itertools.zip_longest(fault.added[:_MAX_ITEMS], fault.removed[:_MAX_ITEMS]))
    if fault.layer == "frr":
        yield from explain_statements(fault.node, fault.added, fault.removed, task.segments)
    elif fault.layer == "firewall":
        yield from (remark for pair in pairs for remark in explain_firewall(task, fault.node, *pair))
    elif fault.layer == "files":
        yield from (_of_line(fault.node, *pair) for pair in pairs)
    elif fault.drill and isinstance(route := pairs[0][0], Route) and route.via:
        line = quote(f"{fault.node}: {route.show()}", short(route.prefix), f"via {route.via}")
        yield say(f"{fault.node} has the static route ", line, ", which does not follow the routing protocol.")
    else:
        yield from explain_settings(fault.node, fault.added, fault.removed)
        yield from filter(None, (_of_kernel(fault.node, *pair) for pair in pairs))
    if fault.drill:
        yield say(f"That does harm once {fault.drill} is down, and the design demands that the site survives that.")


def _of_kernel(node: str, wrong: object, right: object) -> Remark | None:
    """Return the remark on a setting that only incidents have."""
    match wrong, right:
        case Tunnel(), Tunnel():
            seen = shown(f"{node}: {wrong.show()}", f"remote {wrong.remote}")
            return say(seen, f"{wrong.dev} sends to {wrong.remote}, but the tunnel's far end is {right.remote}.")
        case MarkRule(), _:
            line = quote(f"{node}: {wrong.show()}", start=f"{wrong.priority}:")
            return say(f"{node}'s rule ", line, " does not meet the marked traffic as the design needs.")
        case TrackedFlow(), _:
            line = quote(f"{node}: {wrong.show()}", f"src={wrong.translated}", f"dport={wrong.port}")
            return say(
                f"{node} tracks ", line, ". A flow that never ends keeps its old translation, whatever the rules."
            )
        case SourcedRoute(), _:
            line = quote(f"{node}: {wrong.show()}", f"src {wrong.source}", f"via {wrong.via}")
            return say(f"{node} has ", line, ", so it sends from an address that the inventory does not give it.")
        case Ipv6Route(), _:
            line = quote(f"{node}: {wrong.show()}", wrong.prefix, f"via {wrong.via}")
            return say(f"{node} has ", line, ", which is not the way there.")
        case None, Ipv6Route():
            prefix = "default" if right.prefix == ANYWHERE_IN_IPV6 else right.prefix
            gone = absent(f"{node}: {right.show()}", start=f"{prefix} ")
            return say(gone, f"{node} has no IPv6 route `{prefix}`, which should lead to {right.via}.")
        case (Tunable() as sysctl, _) | (None, Tunable() as sysctl):
            line = quote(f"{node}: {sysctl.show()}", "=")
            return say(f"{node} has ", line, ", and the design's traffic cannot pass with that value.")
        case None, Mtu():
            return say(shown(f"{node}: {right.show()}", right.dev), f"{right.dev} has another MTU than its link needs.")
    return None


def _of_line(node: str, wrong: Any, right: Any) -> Remark:
    """Return the remark on a line of a file."""
    either = wrong or right
    show, place = f"{node}: {either.show()}", f"{node}'s {either.path}"
    if not wrong:
        return say(absent(show, start=either.text), f"{place} lacks `{either.text}`, which the documents call for.")
    has = (f"{place} has ", quote(show, start=wrong.text))
    if right:
        differs = say(*has, ", which is not what the documents say.")
        return say(*has, f", where the documents call for `{right.text}`.", otherwise=differs)
    effects = {HOSTS: "which overrides what DNS answers", DNSMASQ: "which makes answers differ from the documents"}
    return say(*has, f", {effects.get(wrong.path, 'which the documents do not call for')}.")
