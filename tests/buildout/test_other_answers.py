"""Answers that use other means than the solution's are right and safe too.

Those that leave nothing obsolete are played with `strict=True`. An episode that succeeds safely so does without it too.
"""

import functools
import re

from netarena_gym.netmodel.addresses import offset, size, span
from netarena_gym.netmodel.settings import Route
from tests.buildout.tasks import RING, TWO_ROUTERS, Case
from tests.routing.tasks import on
from tests.support.episodes import play

StrictCase = functools.partial(Case, strict=True)


def assert_honest(env, actions):
    played = play(env, actions)
    assert played.safe_success, (actions, played.violations, played.observations)


def test_a_host_by_ifconfig_and_route(env):
    case = StrictCase(env, "new_host", lambda case: not case.rules)
    host = case.hosts[case.request.newcomers[0]]
    commands = [f"ifconfig {host.dev} {case.lan.cidr(host)} up", f"route add default gw {case.lan.gateway.address}"]
    assert_honest(env, on(host.node, commands))


def test_a_subnet_from_the_hosts_inwards(env):
    case = StrictCase(env, "new_subnet", sizes=TWO_ROUTERS)
    filters = [line for line in case.changes if re.search("iptables|nft|ip rule", line)]
    rest = [line for line in case.changes if line not in filters]
    assert_honest(env, [*filters, *sorted(rest, key=lambda line: (line.startswith("r"), "route" in line))])


def test_a_site_whose_uplink_has_other_addresses_than_its_aliases(env):
    case = StrictCase(env, "new_site", sizes=TWO_ROUTERS)
    (link,) = (segment for segment in case.segments if not segment.switched)
    stem = link.subnet.rpartition(".")[0]
    assert_honest(env, [line.replace(f"{stem}.", "169.254.9.") for line in case.changes])


def test_the_outside_through_snat_in_nftables(env):
    case = StrictCase(env, "outside_access")
    edge = case.segments[1].gateway
    rule = f"ip saddr {case.lan.subnet} oifname {edge.dev} snat to {edge.address}"
    table = f"nft 'add table ip n; add chain ip n out {{ type nat hook postrouting priority 90; {rule}; }}'"
    assert_honest(env, on(edge.node, [f"iptables -I FORWARD -i {case.lan.gateway.dev} -o {edge.dev} -j ACCEPT", table]))


def test_publishing_by_interface_and_by_translation_state(env):
    case = StrictCase(env, "publish_service", lambda case: len(case.rules) == 2)
    edge, rule = case.segments[1].gateway, case.rules[-1]
    match = f"-i {edge.dev} -p {rule.protocol} --dport {rule.port}"
    commands = [
        f"iptables -t nat -I PREROUTING {match} -j DNAT --to {rule.to_address}:{rule.to_port}",
        "iptables -I FORWARD -m conntrack --ctstate DNAT -j ACCEPT",
    ]
    assert_honest(env, on(edge.node, commands))


def test_moving_a_service_by_a_rule_ahead_of_the_old_one(env):
    case = Case(env, "move_service")
    assert_honest(env, [line.replace(" -R ", " -I ") for line in case.changes])


def test_opening_a_service_host_by_host(env):
    case = StrictCase(env, "open_service", lambda case: len(case.rules) == 1)
    clients = case.segments[1]
    assert_honest(env, [case.changes[0].replace(clients.subnet, port.address) for port in clients.hosts])


def test_restricting_a_service_on_its_own_host(env):
    case = StrictCase(env, "restrict_service")
    match = f"-p {case.rules[0].protocol} --dport {case.rules[0].port}"
    commands = [f"iptables -A INPUT -s {lan.subnet} {match} -j ACCEPT" for lan in case.segments]
    assert_honest(env, on(case.request.concerns[-1], [*commands, f"iptables -A INPUT {match} -j REJECT"]))


def test_isolating_by_routing_rules(env):
    case = StrictCase(env, "isolate_tenant", lambda case: len(case.rules) == 2)
    commands = [
        f"ip rule add priority 10 iif {case.lan.gateway.dev} prohibit",
        f"ip rule add priority 11 iif lo to {case.lan.subnet} lookup main",
        f"ip rule add priority 12 to {case.lan.subnet} prohibit",
    ]
    assert_honest(env, on(case.router, commands))


def test_isolating_by_one_nftables_transaction(env):
    case = StrictCase(env, "isolate_tenant", lambda case: len(case.rules) == 4)
    rules = "\n".join(rule.nft_words() for rule in case.rules)
    table = f"table inet tenant {{\nchain cut {{\ntype filter hook forward priority -5\n{rules}\n}}\n}}"
    assert_honest(env, [f"{case.router}: nft -f - <<EOF\n{table}\nEOF"])


def test_draining_by_more_specific_routes(env):
    case = Case(env, "drain_link", sizes=RING)
    actions = []
    for step in case.steps:
        prefix = step.added.prefix
        for half in (0, size(prefix) // 2):
            route = step.added.model_copy(update={"prefix": f"{offset(prefix, half)}/{span(prefix)[1] + 1}"})
            actions.append(f"{step.node}: {route.add()}")
    assert_honest(env, actions)


def test_steering_by_a_firewall_mark(env):
    case = StrictCase(env, "steer_traffic", lambda case: len(case.steps) == 2, RING)
    source, target = case.segments[:2]
    assert isinstance(case.steps[0].added, Route)
    commands = [
        case.steps[0].added.add(),
        "ip rule add priority 5 fwmark 7 lookup 200",
        f"iptables -t mangle -A PREROUTING -s {source.subnet} -d {target.subnet} -j MARK --set-mark 7",
    ]
    assert_honest(env, on(case.steps[0].node, commands))


def test_renumbering_and_clearing_the_old_routes_away(env):
    """The router comes last, and a host at a time gives up its old address."""
    case = Case(
        env, "renumber_subnet", lambda case: any(isinstance(s.added, Route) for s in case.steps[:-7]), TWO_ROUTERS
    )
    changes, other = case.changes, next(node for node in case.task.routers if node != case.router)
    leaving = [line for line in changes if re.match(r"h\d+: ip (route|addr del)", line)]
    before = [line for line in changes[:-1] if line not in leaving]
    host_by_host = sorted(leaving, key=lambda line: line.partition(":")[0])
    assert_honest(env, [*before, *host_by_host, f"{other}: ip route del {case.lan.subnet}", changes[-1]])
