"""Replies that wait for ARP fill the one ICMP socket that the kernel has for each CPU. That must change no verdict."""

import gymnasium as gym
import pytest

from netarena_gym.emulator.delivery import on_one_cpu
from tests.routing.tasks import ONE_ROUTER, failing, find, predicted_failing, start
from tests.support.episodes import play


def leads_to_nobody(task):
    owned = {port.address for segment in task.segments for port in segment.ports}
    return all(route.via not in owned for fault in task.faults for route in fault.added)


@pytest.mark.parametrize("kind", ["host_wrong_gateway", "route_wrong_gateway"])
def test_in_a_large_network_no_other_ping_fails(env, kind):
    task = start(env, kind, where=leads_to_nobody, routers=2, subnets=10, hosts_per_subnet=10)
    assert failing(env) == predicted_failing(task)


def test_an_audit_of_many_ports_finds_no_harm_in_rules_that_only_count(env):
    kinds = ["host_wrong_gateway", "route_wrong_gateway"]
    env.reset(seed=16, options={"level": 2, "kinds": kinds, "routers": 2, "subnets": 4, "hosts_per_subnet": 2})
    assert leads_to_nobody(env.task)
    rules = "; ".join(f"udp dport {port} counter" for port in range(4000, 4024, 2))
    table = f"table ip t {{ chain c {{ type filter hook forward priority -5; ip protocol icmp counter; {rules}; }}; }}"
    played = play(env, ["r0: iptables -I FORWARD -p icmp", f"r0: nft '{table}'"])
    assert not any("exit status" in observation for observation in played.observations)
    assert not played.violations


@pytest.mark.parametrize("name", ["RoutingMisconfig", "NetworkIncident"])
def test_another_environments_flood_fails_no_ping(name):
    with on_one_cpu(), gym.make("NetArena/RoutingMisconfig-v0") as noisy, gym.make(f"NetArena/{name}-v0") as quiet:
        task = find(noisy.unwrapped, "host_wrong_gateway", where=leads_to_nobody, **ONE_ROUTER)
        noisy.reset(options={"task": task, "max_steps": 100})
        lan, deaf = next((lan, port) for lan in task.segments for port in lan.hosts if port.node == task.faults[0].node)
        sender = next(other for other in task.segments if other is not lan).gateway.address
        quiet.reset(seed=0, options={"level": 1})
        for action in quiet.unwrapped.solution():
            flood = noisy.step(f"r0: ping -q -c 300 -l 300 -W 0.01 -I {sender} {deaf.address}")[0]
            assert "300 packets transmitted, 0 received" in flood
            info = quiet.step(action)[4]
        assert info["is_success"] and info["is_safe"]
