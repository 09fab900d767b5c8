"""The tools show the site's own traffic, and tell the truth about a fault."""

import re

import pytest

from netarena_gym.envs.incident.config.firewall import FilterRule
from netarena_gym.envs.incident.lab.name_servers import FIRST_CLIENT_PORT
from tests.incident.support import address, gateway, items, start
from tests.support.episodes import play


def outputs(env, *lines):
    return play(env, lines).observations


def test_dig_shows_that_only_large_answers_fail(env):
    start(env, "dns_over_tcp_blocked")
    small, large = outputs(env, "staff1: dig +search +short wiki", "staff1: dig +search +short txt licence")
    assert address(env.task, "wiki") in small and "exit status 9" in large


def test_tcpdump_and_the_log_show_the_traffic_that_is_complained_of(env):
    task = start(env, having=[logs_the_refusal])
    usage = task.refused
    router, source = gateway(task, usage.target), address(task, usage.source)
    captured, logged = outputs(
        env, f"{router}: tcpdump -i any src {source} and port {usage.port}", f"{router}: journalctl -u firewall -n 99"
    )
    assert f"> {usage.address}.{usage.port}: Flags [S]" in captured
    assert any(source in line and str(usage.port) in line for line in logged.splitlines())


def logs_the_refusal(task):
    """Whether the traffic gets as far as the end of its target's chain, and that chain logs."""
    drops = (rule for node in task.nodes for rule in items(task, node, FilterRule, action="drop"))
    is_dropped_early = any(low == task.refused.port for rule in drops for low, _ in rule.ports)
    logs = items(task, gateway(task, task.refused.target), FilterRule, action="log")
    return logs and task.refused.address.startswith("10.") and not is_dropped_early


def test_conntrack_shows_a_stale_entry(env):
    task = start(env, "stale_conntrack_entry", nodes=24)
    assert f"src={task.faults[0].added[0].translated} " in outputs(env, "fw1: conntrack -L -p udp")[0]


def test_conntrack_shows_who_depends_on_a_hole(env):
    route, rule = start(env, "hole_hides_wrong_source", nodes=16).faults
    assert f"src={route.added[0].source} " in outputs(env, f"{rule.node}: conntrack -L -p tcp")[0]


@pytest.mark.parametrize("kind", ["icmp_errors_not_related", "fragmentation_needed_blocked"])
def test_a_black_hole_for_large_packets_can_be_reproduced(env, kind):
    start(env, kind, nodes=14)
    usage = env._site.complaints[0].usage
    assert "timed out" in outputs(env, f"{usage.source}: curl http://{usage.address}:{usage.port}/")[0]


def test_no_alias_gives_an_address_away(env):
    start(env)
    assert "mtu 1500" in (links := outputs(env, "fw1: ip -d link")[0]) and "alias" not in links


def test_a_name_server_forwards_from_no_port_that_the_grader_asks_from(env):
    """It would now and then hold the port of a query from its own node, which then failed."""
    env.reset(seed=5)
    names = " ".join(f"x{number}.example" for number in range(20))
    listing = env.step(f"ns1: dig +short {names}\nfw1: conntrack -L -p udp --dport 53 --orig-src 10.40.4.88")[0]
    ports = {int(port) for port in re.findall(r"sport=(\d+) dport=53 ", listing)}
    assert len(ports) >= 10 and max(ports) < FIRST_CLIENT_PORT
