"""The harmless traces of a network's past. They name live prefixes, and are of the sorts that faults are made of."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any

from netarena_gym.envs.incident.config.files import HOSTS, FileLine
from netarena_gym.envs.incident.config.firewall import FilterChain, FilterRule
from netarena_gym.envs.incident.config.kernel import SourcedRoute
from netarena_gym.envs.incident.intents import INTERNET, within
from netarena_gym.envs.incident.site.aggregation import area_of, drop_on, is_denied, routers_elsewhere
from netarena_gym.envs.incident.site.extra_rules import anti_spoofing, egress_filter, extra_rule, own_table, refusal
from netarena_gym.envs.incident.site.plan import HUB, Lan, SitePlan
from netarena_gym.envs.linux.sampling import DoesNotApplyError, pick
from netarena_gym.netmodel.settings import MAIN_TABLE, Mtu, PolicyRule, Qdisc, Route, StaticArp, Sysctl

_TRACES_FOR_A_NODE = 0.55
_JUMBO = 9000
_CHANCE_OF_A_TABLE = 0.25
_MATCHES = ("incoming", "sources", "destinations", "protocol", "ports", "action")


def add_history(plan: SitePlan) -> None:
    """Leave traces on the site, and note each for the change log."""
    for trace in plan.rng.choices(_TRACES, k=round(_TRACES_FOR_A_NODE * min(len(plan.nodes), 36))):
        with contextlib.suppress(DoesNotApplyError):
            plan.history.append(trace(plan))


def _add_once(plan: SitePlan, node: str, item: object) -> None:
    """Add an item, unless the node has it."""
    if item in plan.items[node]:
        raise DoesNotApplyError
    plan.add(node, item)


def _pin_neighbour(plan: SitePlan) -> tuple[str, str]:
    """Give a node a static ARP entry that is right. zebra would overwrite that of an OSPF neighbour."""
    cables = [link.segment for link in plan.links if link.medium == "cable" and not plan.adjacencies]
    segment = pick(plan.rng, [*cables, *cables, *(lan.segment for lan in plan.inside)])
    near, far = plan.rng.sample([segment.ports[0], plan.rng.choice(segment.ports[1:])], 2)
    _add_once(plan, near.node, StaticArp(dev=near.dev, address=far.address, mac=far.mac))
    return near.node, "address"


def _pin_name(plan: SitePlan) -> tuple[str, str]:
    """Put a name of the inside zone into a host's own file, with the right address."""
    lookup = pick(plan.rng, (e for e in plan.lookups if e.record == "A" and e.name.endswith(plan.domain)))
    _add_once(plan, lookup.node, FileLine(path=HOSTS, position=9, text=f"{lookup.answers[0]} {lookup.name}"))
    return lookup.node, "dns"


def _filter_sources(plan: SitePlan) -> tuple[str, str]:
    """Turn on strict reverse-path filtering towards a subnet, where it can do no harm."""
    port = pick(plan.rng, plan.inside).gateway
    _add_once(plan, port.node, Sysctl(name=f"conf.{port.dev}.rp_filter", on=True))
    return port.node, "route"


def _enlarge_frames(plan: SitePlan) -> tuple[str, str]:
    """Give both ends of a cable jumbo frames."""
    link = pick(plan.rng, (link for link in plan.links if link.medium == "cable"))
    for port in link.segment.ports:
        _add_once(plan, port.node, Mtu(dev=port.dev, size=_JUMBO))
    return link.routers[0], "interface"


def _queue(plan: SitePlan) -> tuple[str, str]:
    """Give a router's interface to a subnet a plain queue."""
    port = pick(plan.rng, plan.inside).gateway
    _add_once(plan, port.node, Qdisc(dev=port.dev, limit=1000))
    return port.node, "interface"


def _drop_denied(plan: SitePlan) -> tuple[str, str]:
    """Drop, on some node of the way, traffic between two subnets that have no business with one another."""
    source, target = _strangers(plan)
    node = plan.rng.choice([*plan.path(source.gateway.node, target.gateway.node), *target.hosts[:1]])
    hook = "input" if node in target.hosts else "forward"
    fields = {"sources": (source.subnet,), "destinations": (target.subnet,) if hook == "forward" else ()}
    action = plan.rng.choice(["drop", "drop", "reject"])
    if (
        hook == "forward"
        and plan.rng.random() < _CHANCE_OF_A_TABLE
        and not plan.find(node, FilterChain, table="legacy")
    ):
        plan.add(node, *own_table(action=action, **fields))
    else:
        plan.add(node, extra_rule(plan, node, hook, action=action, **fields))
    return node, "filter"


def _exclude_again(plan: SitePlan) -> tuple[str, str]:
    """Drop, on one router of the way or on one core, a service that a subnet is denied by its target's router too."""
    admitting = (e for e in plan.rules if e.role == "clause" and e.guards in plan.lans and e.guards != INTERNET)
    placed = pick(
        plan.rng, (e for e in admitting if e.rule.ports and e.rule.stack != "ip6tables" and e.rule.version < 6)
    )
    area = area_of(plan, placed)[:1]
    source = pick(
        plan.rng, (e for e in plan.inside if e.name != placed.guards and is_denied(plan, e.subnet, area, placed.rule))
    )
    node = plan.rng.choice([source.gateway.node, *plan.cores, plan.cores[-1]])
    drop = drop_on(plan, node, source, area[0], placed.rule)
    if plan.rng.random() < _CHANCE_OF_A_TABLE and not plan.find(node, FilterChain, table="legacy"):
        plan.add(node, *own_table(**{name: getattr(drop, name) for name in _MATCHES}))
    else:
        plan.add(node, drop)
    return node, "filter"


def _refuse_spoofing(plan: SitePlan) -> tuple[str, str]:
    """Have a core drop a subnet's addresses on its link to another access router, by which they can never come."""
    core, lan = plan.rng.choice(plan.cores), pick(plan.rng, plan.inside)
    router = pick(plan.rng, routers_elsewhere(plan, lan))
    plan.add(core, anti_spoofing(plan, core, lan, plan.link_towards(core, router)))
    return core, "filter"


def _drop_service(plan: SitePlan) -> tuple[str, str]:
    """Drop, on a core or on the server itself, a port that the policy allows nobody."""
    target = pick(plan.rng, (host for host in plan.hosts if plan.lan_of(host.name).role == "server"))
    port = plan.rng.choice([23, 25, 445, 3306, 8080, 8444, 5433])
    node = plan.rng.choice([*plan.cores, target.name])
    hook = "input" if node == target.name else "forward"
    plan.add(node, extra_rule(plan, node, hook, protocol="tcp", ports=((port, port),), action="drop"))
    return node, "filter"


def _prohibit_denied(plan: SitePlan) -> tuple[str, str]:
    """Refuse, by a routing rule, traffic between two subnets that have no business with one another."""
    source, target = _strangers(plan)
    node = plan.rng.choice(plan.path(source.gateway.node, target.gateway.node))
    node = plan.rng.choice(plan.cores) if node in plan.cores else node
    plan.add(node, refusal(plan, node, source.subnet, target.subnet))
    return node, "route"


def _pin_route(plan: SitePlan) -> tuple[str, str]:
    """Add a static route to a server, or a table with one, that says what the routing protocol says."""
    server = pick(plan.rng, (host for host in plan.hosts if plan.lan_of(host.name).role == "server"))
    gateway = plan.lan_of(server.name).gateway.node
    single = (r for r in plan.routers if r != gateway and not plan.link(*plan.path(r, gateway)[:2]).is_redundant)
    router = pick(plan.rng, (each for each in single if len(plan.cores) == 1 or each not in plan.cores))
    if router == HUB or any(link.is_standby for link in plan.links_of(router) if link.medium == "tunnel"):
        raise DoesNotApplyError
    table = plan.rng.choice([MAIN_TABLE, MAIN_TABLE, 77])
    _add_once(plan, router, plan.route(router, f"{server.address}/32", gateway, table=table))
    if table != MAIN_TABLE:
        with contextlib.suppress(DoesNotApplyError):
            _add_once(plan, router, PolicyRule(priority=1500, table=table))
    return router, "route"


def _route_on_host(plan: SitePlan) -> tuple[str, str]:
    """Give a host a route to one subnet, by way of the router that its default route names."""
    host = plan.rng.choice(plan.hosts).name
    own = plan.lan_of(host)
    other = pick(plan.rng, (lan for lan in plan.inside if lan is not own))
    if plan.has_own_routes(host):
        raise DoesNotApplyError
    fields: dict[str, Any] = {"prefix": other.subnet, "via": own.gateway.address, "dev": own.segment.port(host).dev}
    plan.add(host, plan.rng.choice([Route(**fields), SourcedRoute(**fields, source=plan.nodes[host].address)]))
    return host, "route"


def _filter_egress(plan: SitePlan) -> tuple[str, str]:
    """Have a host keep itself from a service that the policy denies it anyway."""
    host, usage = (
        plan.rng.choice(plan.hosts),
        pick(plan.rng, (e for e in plan.usages if e.name and ":" not in e.address)),
    )
    target = plan.nodes[usage.target]
    clause = plan.policy.clause_for(host.address, target.address, usage.protocol, usage.target_port)
    # Not after an exception: the host also sends the packets of its subnet's other addresses.
    if clause <= len(plan.policy.clauses) or host.lan is target.lan or usage.address != target.address:
        raise DoesNotApplyError
    plan.add(host.name, egress_filter(plan, usage.model_copy(update={"source": host.name})))
    return host.name, "filter"


def _drop_invalid(plan: SitePlan) -> tuple[str, str]:
    """Have the only core drop packets that belong to no connection. It sees both directions of each."""
    is_symmetric = len(plan.cores) == 1 and all(branch.routing != "bgp" for branch in plan.layout.branches)
    core = pick(plan.rng, plan.cores if is_symmetric else ())
    if plan.find(core, FilterRule, states=("invalid",)):
        raise DoesNotApplyError
    plan.add(core, extra_rule(plan, core, "forward", states=("invalid",), action="drop"))
    return core, "filter"


def _strangers(plan: SitePlan) -> tuple[Lan, Lan]:
    """Pick two subnets between which no clause allows anything, in either direction."""

    def touches(parties: tuple[str, ...], lan: Lan) -> bool:
        """Return whether one side of a clause names any address of a subnet."""
        return any(within(each, lan.subnet) or within(lan.subnet, each) for each in parties if each != INTERNET)

    allowing = [clause for clause in plan.policy.clauses if clause.allows]
    pairs = list(itertools.permutations(plan.inside, 2))
    for one, other in plan.rng.sample(pairs, len(pairs)):
        ways = ((one, other), (other, one))
        if not any(touches(c.sources, a) and touches(c.destinations, b) for c in allowing for a, b in ways):
            return one, other
    raise DoesNotApplyError


_TRACES: tuple[Callable[[SitePlan], tuple[str, str]], ...] = (
    *(_pin_neighbour, _pin_neighbour, _pin_name, _pin_name, _filter_sources, _enlarge_frames, _queue),
    *(_drop_denied, _drop_service, _prohibit_denied, _prohibit_denied, _pin_route, _pin_route, _drop_invalid),
    *(_route_on_host, _filter_egress) * 3,
    *(_exclude_again,) * 4,
    *(_refuse_spoofing,) * 4,
)
"""Each adds one trace, and returns its node and its category."""
