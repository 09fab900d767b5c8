"""The probe says what real programs find, and says it every time."""

import contextlib
import os
import re
import time
from pathlib import Path

import pytest

from netarena_gym.core.world import Budget
from netarena_gym.emulator import packets
from netarena_gym.emulator.lab import Lab
from netarena_gym.envs.routing.faults import CATALOG
from netarena_gym.netmodel.flows import Flow
from tests.routing.tasks import KINDS, failing, predicted_failing, start, texts
from tests.support.processes import every_core_busy
from tests.support.soak import one_of_each_family, seed_ranges, soak, soak_except

BUDGET = Budget(seconds=60, commands=1000)
PUBLISHED = Flow("h1", "h2", "tcp", True, "198.51.100.254", 993, "198.51.100.1", "10.0.0.2", 993)


@pytest.fixture(scope="module")
def lab():
    with contextlib.closing(Lab()) as made:
        yield made


def load(lab, task, configuration):
    return texts(lab.load(task.segments, configuration, task.flows(), task.probe_seed))


def real_attempts(lab, source, flows):
    """The flows that a full-size `ping` or an `nc` connection gets through.

    Each is sent from the sender's own address, unless NAT hides that from the target.
    """
    script = []
    for number, (flow, own) in enumerate(flows):
        is_seen = flow.source_address == own
        ping = f"ping -c1 -W0.3 -Mdo -s1472 {f'-I {own}' * is_seen} {flow.address}"
        connect = f"timeout 0.5 nc -nz {f'-s {own}' * is_seen} {flow.address} {flow.port}"
        script.append(f"({ping if flow.protocol == 'icmp' else connect}) >/dev/null 2>&1 && echo ok {number} &")
        if number % 10 == 9:
            script.append("wait")
    output = lab.run(source, "\n".join([*script, "wait"]), BUDGET).output
    return {flows[int(number)][0].name for number in re.findall(r"^ok (\d+)$", output, re.MULTILINE)}


def comparable_flows(task):
    """`nc` cannot tell a blocked port from a closed one, so only ports with a service are compared."""
    return [flow for flow in task.flows() if flow.protocol == "icmp" or (flow.protocol == "tcp" and flow.port)]


def check_against_real_programs(lab, task, most_sources):
    probed = load(lab, task, task.broken())
    addresses = {port.node: port.address for segment in task.segments for port in segment.hosts}
    flows = comparable_flows(task)
    troubled = [flow.source for flow in flows if flow.name in probed]
    for source in list(dict.fromkeys([*troubled[:1], *troubled[-1:], *addresses]))[:most_sources]:
        own = [flow for flow in flows if flow.source == source]
        through = real_attempts(lab, source, [(flow, addresses[source]) for flow in own])
        assert through == {flow.name for flow in own if flow.allowed != (flow.name in probed)}, (task.kinds, source)
    return bool(troubled)


def shows_in_ping_or_tcp(env, kind, seed):
    def suits(task):
        return predicted_failing(task) & {flow.name for flow in comparable_flows(task)}

    tasks = (env.generate(number, {"level": 1, "kinds": [kind]}) for number in range(seed, seed + 50))
    return next(filter(suits, tasks))


@pytest.mark.parametrize("kind", soak_except(KINDS, *one_of_each_family(CATALOG)))
def test_probe_agrees_with_ping_and_nc(env, lab, kind):
    assert check_against_real_programs(lab, shows_in_ping_or_tcp(env, kind, 0), most_sources=1)


@pytest.mark.soak
@pytest.mark.parametrize("kind", KINDS)
def test_probe_agrees_with_ping_and_nc_from_every_host(env, lab, kind):
    assert check_against_real_programs(lab, shows_in_ping_or_tcp(env, kind, 100), most_sources=100)


@pytest.mark.parametrize("seeds", seed_ranges(8, 30))
def test_healthy_networks_meet_their_intents(env, lab, seeds):
    for seed in seeds:
        task = env.generate(seed, {"level": 1})
        assert not load(lab, task, task.healthy), seed
        assert {flow.allowed for flow in task.flows()} == {True, False}


def assert_steady(lab, task, times):
    first = load(lab, task, task.broken())
    assert first and all(texts(lab.failing()) == first for _ in range(times))


@pytest.mark.parametrize("times", [100, soak(1000)])
def test_the_same_verdict_every_time_on_busy_cores(env, lab, times):
    task = env.generate(
        0, {"level": 1, "kinds": ["host_address_duplicate"], "routers": 2, "subnets": 2, "hosts_per_subnet": 2}
    )
    with every_core_busy():
        assert_steady(lab, task, times)


@pytest.mark.soak
@pytest.mark.parametrize("kind", KINDS)
def test_the_same_verdict_a_thousand_times_for_each_kind(env, lab, kind):
    task = env.generate(0, {"level": 1, "kinds": [kind], "subnets": 3, "hosts_per_subnet": 2})
    with every_core_busy():
        assert_steady(lab, task, 1000)


def test_a_link_is_judged_ready_as_soon_as_it_is_up(env):
    start(env, "echo_ignored", routers=1, subnets=2, hosts_per_subnet=1)
    before = failing(env)
    for _ in range(40):
        env.step("r0: ip link set r0-eth1 down; ip link set r0-eth1 up")
        assert failing(env) == before


def test_the_same_actions_give_the_same_text(env):
    looks = (
        "ip addr; ip route; ip neigh; ip rule; tc qdisc; iptables -S; nft -a list ruleset inet; "
        "ss -tuln; ls /sys/class/net"
    )

    def transcript():
        env.reset(seed=11, options={"level": 3})
        return [env.step(f"{node}: {looks}")[:2] for node in list(env.task.healthy)[:6]]

    first = transcript()
    env.reset(seed=12)
    assert transcript() == first


def namespaces_held(pid):
    links = map(os.path.realpath, Path(f"/proc/{pid}/fd").iterdir())
    return {link for link in links if "net:[" in link}


def test_an_idle_worker_prepares_the_next_resets_namespaces(env, lab):
    task = env.generate(0)
    load(lab, task, task.healthy)
    worker = int(Path(f"/proc/{lab._worker.pid}/task/{lab._worker.pid}/children").read_text())
    one_network, deadline = len(task.healthy) + 1, time.monotonic() + 60
    while len(prepared := namespaces_held(worker)) <= 2 * one_network and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(prepared) > 2 * one_network
    assert load(lab, task, task.broken()) == predicted_failing(task)


def test_no_two_flows_of_a_batch_share_a_source_port():
    source = packets.Packets(seed=0, flows=packets.FLOWS_AT_ONCE, named_ports=set())
    flows = [PUBLISHED._replace(source=f"h{number}") for number in range(packets.FLOWS_AT_ONCE)]
    for _ in range(50):
        source.begin_round(packets.FULL)  # It has the fewest ports.
        assert len(set(map(source.source_port, flows))) == packets.FLOWS_AT_ONCE


def test_nor_do_two_flows_that_dial_one_published_service_in_different_rounds():
    source, ports = packets.Packets(seed=0, flows=2, named_ports=set()), []
    for _ in range(128):
        source.begin_round(packets.FULL)
        ports += map(source.source_port, [PUBLISHED, PUBLISHED._replace(target="h3", target_address="10.0.0.3")])
    assert len(set(ports)) == len(ports)
