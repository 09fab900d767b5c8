"""What dynamic routing's oracle says while it follows a symptom to the router at fault."""

from collections.abc import Iterator, Sequence

from netarena_gym.core.checks import Check
from netarena_gym.core.plan import Remark, WrongTurn, absent, listed, say, shown
from netarena_gym.envs.dynamic_routing.grader import Demand, RouteCheck
from netarena_gym.envs.dynamic_routing.simulator.tables import Tables
from netarena_gym.envs.dynamic_routing.wiring import End
from netarena_gym.netmodel.flows import FlowCheck
from netarena_gym.netmodel.topology import Segment


def of_symptom(checks: Sequence[Check], is_first: bool) -> Remark:
    """Return the remark that names one of these failing checks: if it can, a missing route."""

    def rank(check: Check) -> tuple[int, str]:
        """Return a sort key that puts routes before pings, and a missing route before its next hop."""
        return (check.demand is Demand.PREFER if isinstance(check, RouteCheck) else 2), check.text

    check = min(checks, key=rank)
    text = check.text
    if isinstance(check, FlowCheck):
        text = f"ping from {check.flow.source} to {check.flow.target} must {'work' if check.flow.allowed else 'fail'}"
    opening = "I take one symptom" if is_first else "Symptoms remain, so there is another fault. The next"
    return say(f"{opening}: {text}.")


def suspect_links(router: str, lan: str) -> WrongTurn:
    """Return the false lead that one of a router's links is down."""
    line = f"{router}: ip -br link"
    reason = say(f"The symptoms concern {lan}, which is on {router}. A link that is down would do that, so I check.")
    lesson = say(absent(line, "DOWN"), f"All of {router}'s links are up, so it is not that.")
    return WrongTurn(action=line, reason=(reason,), lesson=lesson)


def of_following(lan: Segment, lines: Sequence[str]) -> Remark:
    """Return the reason to ask the routers on a path for their routes to a subnet."""
    routers = listed([_router(line) for line in lines] or ["no router"])
    return say(f"{lan.name} is {lan.subnet}. I ask {routers} for that route, to see where it is lost or goes astray.")


def of_routes(lan: Segment, lines: Sequence[str], tables: Tables) -> Iterator[Remark]:
    """Yield what the answers to those questions have shown."""
    lacking = [line for line in lines if lan.subnet not in tables[_router(line)]]
    for line in [each for each in lines if each not in lacking][:3]:
        route = tables[_router(line)][lan.subnet]
        way = f"by way of {listed(sorted(route.via))}" if route.via else "as its own"
        yield say(shown(line, lan.subnet), f"{_router(line)} has {lan.subnet} {way}.")
    if lacking:
        gone = (absent(line, lan.subnet) for line in lacking)
        yield say(*gone, f"There is no route to {lan.subnet} on {listed(map(_router, lacking), conjunction='or')}.")


def of_comparing(router: str, lines: Sequence[str], trail: Sequence[str]) -> Iterator[Remark]:
    """Yield the reason to read a router's neighbours and configuration, and those that it is compared with."""
    own = [line for line in lines if _router(line) == router]
    things = ["configuration" if "running-config" in line else "neighbours" for line in own]
    if things:
        place = ", which is on that route's way" if router in trail else ""
        yield say(f"A session or a policy decides that, so I read the {listed(things)} of {router}{place}.")
    if others := [_router(line) for line in lines if line not in own]:
        yield say(f"Neighbours must agree, so I read the configuration of {listed(others)} to compare.")


def of_mtus(end: End, neighbours: str) -> Remark:
    """Return the reason to compare the MTUs of a link's ends. `neighbours` is the line that listed the adjacencies."""
    plan = f"I compare the MTUs of {end.dev} and {end.peer_dev}"
    plain = say(f"OSPF also needs equal MTUs, which the configuration does not show, so {plan}.")
    for state in ("ExStart", "Exchange"):
        stuck = f"The adjacency on {end.dev} is stuck in {state}, as when MTUs differ, so {plan}."
        plain = say(shown(neighbours, state, end.dev), stuck, otherwise=plain)
    return plain


def _router(line: str) -> str:
    """Return the router that a line of an action runs on."""
    return line.partition(":")[0]
