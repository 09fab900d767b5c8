"""Enforcing the access policy. Each subnet's router filters what goes into it, and each router guards itself."""

from netarena_gym.emulator.netlink import VXLAN_PORT
from netarena_gym.envs.dynamic_routing.statements import Neighbour, RouterId
from netarena_gym.envs.incident.config.kernel import Tunnel
from netarena_gym.envs.incident.intents import INTERNET, Clause, within_any
from netarena_gym.envs.incident.site import nat
from netarena_gym.envs.incident.site.layout import PING, tcp, udp
from netarena_gym.envs.incident.site.plan import EDGE, Lan, SitePlan
from netarena_gym.envs.incident.site.rulebook import Rulebook

_KNOWN = ("established", "related")
_NEIGHBOUR_DISCOVERY = (135, 136)


def add_firewalls(plan: SitePlan) -> None:
    """Write the firewall of every router, and of some servers."""
    for router in plan.routers:
        book = Rulebook(plan, router)
        guests = _isolate_guests(book)
        _guard_node(book, guests)
        _guard_forwarding(book, guests)
        nat.add_translation(book)
    for host in (name for name in ("db", "erp", "git", "backup") if name in plan.nodes and plan.rng.random() < 0.35):
        _guard_node(Rulebook(plan, host), [])
    plan.design["Firewalls"].append(
        "They are stateful. Each router filters the traffic into its own subnets and to itself, and keeps its guests "
        "out of the site. fw1 also filters the traffic to the Internet. Some servers have a firewall of their own. "
        "A rule may be wider than its clause, if a rule elsewhere on the way drops the rest."
    )


def _isolate_guests(book: Rulebook) -> list[str]:
    """Add a chain that keeps a router's guests out of the site, and return the interfaces that it is for."""
    devs = [lan.gateway.dev for lan in book.plan.lans_of(book.node) if lan.is_guest]
    if devs:
        book.add(book.chain("from-guest"), "drop", role="guest", destinations=[book.plan.block])
    return devs


def _guard_node(book: Rulebook, guests: list[str]) -> None:
    """Filter the traffic to a node itself. Routing protocols and tunnels are admitted from where they can come."""
    plan, node = book.plan, book.plan.nodes[book.node]
    by_policy = plan.rng.random() < 0.6
    chain = book.chain("input", "input", policy="drop" if by_policy else "accept")
    book.add(chain, "accept", role="loopback", incoming=["lo"])
    book.add(chain, "accept", role="established", guards=node.name, states=_KNOWN)
    if 6 in book.versions:
        book.add(chain, "accept", role="discovery", version=6, protocol="icmpv6", icmp_types=_NEIGHBOUR_DISCOVERY)
    if 6 in book.versions and not node.lan:
        book.add(chain, "accept", role="ping", sources=[plan.block6], services=[PING])
    if guests:
        book.add(chain, "jump", role="guest jump", incoming=guests, argument="from-guest")
    if plan.find(node.name, RouterId):
        book.add(chain, "accept", role="ospf", sources=[plan.link_block], protocol="ospf")
    if neighbours := [f"{each.address}/32" for each in plan.find(node.name, Neighbour)]:
        book.add(chain, "accept", role="bgp", sources=neighbours, services=[tcp(179)])
    for remote in (f"{tunnel.remote}/32" for tunnel in plan.find(node.name, Tunnel)):
        book.add(chain, "accept", role="tunnel", sources=[remote], services=[udp(VXLAN_PORT)])
        book.add(chain, "accept", role="ping", sources=[remote], services=[PING])
    if node.lan:
        book.add(chain, "accept", role="own subnet", sources=node.lan.prefixes)
    own = tuple(f"{address}/{128 if ':' in address else 32}" for address in node.addresses)
    _enforce(book, chain, node.name, own, names_area=False)
    book.refuse_the_rest(chain, node.name, by_policy)


def _guard_forwarding(book: Rulebook, guests: list[str]) -> None:
    """Filter the traffic into a router's subnets and to the Internet: with a chain for each subnet, or in one list."""
    plan, router = book.plan, book.node
    lans, links = plan.lans_of(router), plan.links_of(router)
    is_flat = bool(lans) and router not in plan.cores and plan.rng.random() < 0.4
    chain = book.chain("forward", "forward", policy="drop" if is_flat else "accept")
    public = [link.end(router).dev for link in links if link.medium == "provider's line"]
    nat.clamp_segments(book, chain)
    if lans or public:
        book.add(chain, "accept", role="established", guards="forward", states=_KNOWN)
    if guests:
        book.add(chain, "jump", role="guest jump", incoming=guests, argument="from-guest")
    for lan in lans:
        if is_flat:
            _enforce(book, chain, lan.name, lan.prefixes, names_area=True)
        else:
            _guard_lan(book, chain, lan)
    if router == EDGE or (public and guests):
        book.add(chain, "jump", role="jump", guards=INTERNET, outgoing=public, argument=book.chain("to-internet"))
        _enforce_outbound(book, "to-internet", None if router == EDGE else [lan for lan in lans if lan.is_guest])
    if public:
        book.add(chain, "drop", role="inbound", incoming=public)
    if is_flat:
        inner = [link.end(router).dev for link in links if link.medium != "provider's line"]
        book.add(chain, "accept", role="transit", outgoing=inner)
        book.refuse_the_rest(chain, "forward", by_policy=True)


def _guard_lan(book: Rulebook, forward: str, lan: Lan) -> None:
    """Add a chain that decides all the traffic into one subnet."""
    chain = book.chain(f"to-{lan.name}")
    book.add(forward, "jump", role="jump", guards=lan.name, outgoing=[lan.gateway.dev], argument=chain)
    _enforce(book, chain, lan.name, lan.prefixes, names_area=False)
    book.refuse_the_rest(chain, lan.name)


def _enforce(book: Rulebook, chain: str, guards: str, area: tuple[str, ...], names_area: bool) -> None:
    """Add the rules of each clause on traffic to an area. With `names_area`, each rule must say that it is for it."""
    for clause in _enforced_at_the_destination(book.plan):
        whole = [own for own in area if within_any(own, clause.destinations)]
        parts = [
            each for each in clause.destinations if each != INTERNET and each not in whole and within_any(each, area)
        ]
        if (whole or parts) and (sources := [e for e in clause.sources if e == INTERNET or not within_any(e, area)]):
            book.add(
                chain,
                "accept" if clause.allows else "drop",
                role="clause",
                guards=guards,
                sources=() if INTERNET in sources else sources,
                destinations=()
                if whole and not parts and not names_area and len(whole) == len(area)
                else whole + parts,
                services=clause.services,
            )


def _enforce_outbound(book: Rulebook, chain: str, only: list[Lan] | None) -> None:
    """Add the rules of each clause on traffic to the Internet, from the whole site or `only` from some subnets."""
    plan = book.plan
    breaking_out = [lan.subnet for lan in plan.inside if lan.is_guest and lan.branch]
    for clause in _enforced_at_the_destination(plan):
        inside = [each for each in clause.sources if each != INTERNET and plan.policy.is_inside(each)]
        sources = [s for s in inside if (s not in breaking_out if only is None else any(s == n.subnet for n in only))]
        outside = [each for each in clause.destinations if each == INTERNET or not plan.policy.is_inside(each)]
        if sources and outside:
            action, named = "accept" if clause.allows else "drop", () if INTERNET in outside else outside
            book.add(
                chain,
                action,
                role="clause",
                guards=INTERNET,
                sources=sources,
                destinations=named,
                services=clause.services,
            )
    book.refuse_the_rest(chain, INTERNET)


def _enforced_at_the_destination(plan: SitePlan) -> list[Clause]:
    """Return the clauses but the one that keeps guests out, which their own routers enforce."""
    return [clause for clause in plan.policy.clauses if clause.services]
