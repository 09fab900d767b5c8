"""The reason for a repair of FRR's configuration: the lines that a router has or lacks, and why that is wrong."""

from collections.abc import Iterator, Sequence
from typing import Any

from netarena_gym.core.plan import Remark, absent, quote, say, shown
from netarena_gym.envs.dynamic_routing import statements as frr
from netarena_gym.envs.dynamic_routing.configuration import in_order
from netarena_gym.envs.dynamic_routing.statements import Statement, slot
from netarena_gym.envs.dynamic_routing.wiring import End, Wiring
from netarena_gym.netmodel.settings import Mtu
from netarena_gym.netmodel.topology import Segment

_WHY_WRONG: dict[type, str] = {
    frr.AreaNetwork: "Both ends of a link must be in the same area.",
    frr.Hello: "Hello intervals must match at both ends, or no adjacency forms.",
    frr.Key: "Both ends need the same key, or each discards the other's packets.",
    frr.Passive: "A passive interface sends no hellos, so it forms no adjacency with the router there.",
    frr.RouterId: "A router ID must be unique, and a new one takes effect when the process is cleared.",
    frr.Stub: "An area's routers must agree on whether it is a stub, and by the design it is none.",
    frr.Cost: "That cost sends the traffic another way than it is meant to take.",
    frr.Neighbour: "A session comes up only with the neighbour's real address and AS.",
    frr.Shutdown: "That holds the session down.",
    frr.MaximumPrefix: "The neighbour sends more prefixes than that, which ends the session.",
    frr.Announcement: "That prefix is not this router's to announce, and draws others' traffic.",
    frr.NeighbourRouteMap: "The present map passes routes which this neighbour must not get.",
    frr.PrefixEntry: "As it is, the entry does not match the prefixes that it is meant for.",
    frr.MapEntry: "That entry decides wrongly on routes that this map is applied to.",
}
# For the statements that are known only by their words, by how they start.
_WHY_BY_WORDS = {
    "area": "A summary must cover just the area's own block, or it draws other subnets' traffic.",
    "redistribute": "What is redistributed, and at which metric, decides the path that the other routers take.",
    "set": "That value decides which path is preferred, and the design names the primary one.",
    "bgp cluster-id": "Reflectors that share a cluster ID discard each other's routes.",
}
_WHY_MISSING: dict[type, str] = {
    frr.PointToPoint: "Ends of different network types become neighbours, and yet carry no route.",
    frr.Stub: "An area's routers must agree that it is a stub, or no adjacency forms.",
    frr.AreaNetwork: "So OSPF neither runs there nor advertises that prefix.",
    frr.Redistribute: "So the subnets that lie outside OSPF never get into it.",
    frr.Announcement: "So BGP does not announce that prefix.",
    frr.NeighbourRouteMap: "With `ebgp-requires-policy`, no route passes in a direction that has no map.",
    frr.NextHopSelf: "So that neighbour gets external routes with a next hop that it cannot reach.",
    frr.Client: "A reflector passes no iBGP route from one plain neighbour to another.",
}


def explain_statements(
    router: str, wrong: Sequence[Any], right: Sequence[Any], segments: Sequence[Segment]
) -> Iterator[Remark]:
    """Yield the remarks on a router that has the `wrong` items and lacks the `right` ones."""
    ends = Wiring([each for each in segments if not each.switched]).ends.get(router, [])
    had, lacked = ({slot(each): each for each in in_order(items)} for items in (wrong, right))
    old, new = ([e for e in items.values() if isinstance(e, frr.Neighbour)] for items in (had, lacked))
    if old and new and old[0].address != new[0].address:
        yield _of_moved_neighbour(router, old[0], new[0], ends)
        return
    for place, item in had.items():
        if isinstance(item, Mtu):
            yield from _of_mtu(item, ends)
        elif isinstance(item, Statement) and not (isinstance(item, frr.PrefixEntry) and place not in lacked):
            yield from _of_other_end(lacked.get(place) or item, ends, is_wanted=place in lacked)
            yield from _of_shared_id(item, ends)
            yield _of_wrong(router, item, lacked.get(place))
    for item in (each for place, each in lacked.items() if place not in had and isinstance(each, Statement)):
        gone = absent(_configuration(router), item.lines()[0], section=_section(item))
        yield from _of_other_end(item, ends, is_wanted=True)
        yield say(gone, f"{router} lacks `{item.lines()[0]}`{_under(item)}.", otherwise=_lacks_something(router, item))
        yield say(gone, _WHY_MISSING.get(type(item), _why_by_words(item)))


def _of_wrong(router: str, item: Statement, right: object) -> Remark:
    """Return the remark on a statement that must go, or make way for `right`."""
    line = quote(_configuration(router), item.lines()[0], section=_section(item))
    why = _WHY_WRONG.get(type(item), _why_by_words(item))
    if isinstance(item, frr.MapEntry) and item.action == "deny":
        why = "That entry denies routes which must pass."
    has = (f"{router} has ", line, _under(item))
    if isinstance(right, Statement) and right.lines()[0] == item.lines()[0]:  # A route map's entry, with other clauses.
        for clause in (each for each in item.lines() if each not in right.lines()):
            why = _why_by_words(clause)
            return say(*has, " with ", quote(line.command, clause, section=item.lines()[0]), f". {why}")
    if not isinstance(right, Statement) or right.lines()[0] == item.lines()[0]:
        return say(*has, f". {why}")
    return say(*has, f", where it needs `{right.lines()[0]}`. {why}", otherwise=say(*has, f". {why}"))


def _why_by_words(statement: Statement | str) -> str:
    """Return why a line matters, by its first words."""
    line = statement if isinstance(statement, str) else statement.lines()[0]
    return next((why for start, why in _WHY_BY_WORDS.items() if line.startswith(start)), "The design says otherwise.")


def _of_other_end(item: object, ends: Sequence[End], is_wanted: bool) -> Iterator[Remark]:
    """Yield what the far end of a link has in place of an OSPF statement about that link, if that has been seen."""
    if not isinstance(item, Statement) or isinstance(item, frr.Cost) or item.daemons != ("ospfd",):
        return
    for end in ends:
        on_interface, line = getattr(item, "dev", None) == end.dev, item.lines()[0]
        if not (on_interface or getattr(item, "prefix", None) == end.subnet):
            continue
        theirs, section = _configuration(end.peer), f"interface {end.peer_dev}" if on_interface else ""
        if is_wanted:
            yield say(shown(theirs, line, section=section), f"For its link to {end.router}, {end.peer} has `{line}`.")
        else:
            yield say(
                absent(theirs, line, section=section), f"For its link to {end.router}, {end.peer} has no `{line}`."
            )


def _of_shared_id(item: Statement, ends: Sequence[End]) -> Iterator[Remark]:
    """Yield that a neighbour has the same router ID, if that has been seen."""
    for end in ends if isinstance(item, frr.RouterId) else ():
        yield say(f"{end.peer} has ", quote(_configuration(end.peer), item.lines()[0]), ".")


def _of_moved_neighbour(router: str, old: frr.Neighbour, new: frr.Neighbour, ends: Sequence[End]) -> Remark:
    """Return the remark on a neighbour that is configured under the wrong address."""
    peer = next((end.peer for end in ends if end.peer_address == new.address), "the neighbour")
    verdict = f", but {peer}'s address on that link is {new.address}. I move the session there, with its settings."
    return say(f"{router} has ", quote(_configuration(router), old.lines()[0]), verdict)


def _of_mtu(mtu: Mtu, ends: Sequence[End]) -> Iterator[Remark]:
    """Yield the remark on an MTU that differs from that of its link's other end."""
    for end in (each for each in ends if each.dev == mtu.dev):
        own = shown(f"{end.router}: ip link show {end.dev}", f"mtu {mtu.size}")
        theirs = absent(f"{end.peer}: ip link show {end.peer_dev}", f"mtu {mtu.size}")
        yield say(own, theirs, f"{end.dev} has an MTU of {mtu.size}, unlike {end.peer_dev}. OSPF needs them equal.")


def _lacks_something(router: str, item: Statement) -> Remark:
    """Return the remark on a missing statement whose values have not been seen."""
    return say(shown(_configuration(router)), f"{router} lacks a `{item.lines()[0].split()[0]}` line{_under(item)}.")


def _configuration(router: str) -> str:
    """Return the line that shows a router's configuration."""
    return f"{router}: vtysh -c 'show running-config'"


def _section(item: Statement) -> str:
    """Return the heading that a statement stands under, if the same line may stand under others too."""
    is_repeated = item.modes and item.modes[0].startswith(("interface", "route-map"))
    return item.modes[0].format(**vars(item)) if is_repeated else ""


def _under(item: Statement) -> str:
    """Return the words that say where such a statement stands."""
    return f" under `{section}`" if (section := _section(item)) else ""
