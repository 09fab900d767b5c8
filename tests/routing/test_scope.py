"""Probing only what a change can have affected gives the verdicts of the full probe, and of the full audit."""

import contextlib
import random

import pytest

from netarena_gym.core.world import Budget
from netarena_gym.emulator.review.lab import ReviewedLab, reference
from netarena_gym.emulator.scope import Scope
from netarena_gym.envs.linux.cabling import OUTSIDE
from netarena_gym.envs.routing.repair import repair
from netarena_gym.netmodel.settings import Address, Route, Sysctl
from tests.routing.tasks import ONE_ROUTER, find, texts

BUDGET = Budget(seconds=60, commands=1000)


@pytest.fixture(scope="module")
def labs():
    with contextlib.closing(ReviewedLab()) as scoped, contextlib.closing(ReviewedLab()) as full:
        yield scoped, full


def load(labs, task, configuration):
    """The full lab has no scope, reads every node at once, and audits against both copies, as it watches a name."""
    faulty = {node: own for node, own in task.healthy.items() if own != configuration[node]}
    references = reference(faulty, OUTSIDE), reference(task.healthy, OUTSIDE, watched=["nobody"])
    for lab, static, against in zip(labs, (True, False), references, strict=True):
        lab.load(task.segments, configuration, task.flows(), task.probe_seed, static=static, reference=against)


def judged(review):
    """Harm goes by its ends, since further changes in view can split a class in two."""
    harms = {(each.traffic.source, each.traffic.address) for each in review.deviations if each.is_harm}
    return harms, review.changes, sorted(review.faulty), sorted(review.lacking), review.forwarding


def run(labs, node, command):
    scoped, full = (lab.run(node, command, BUDGET) for lab in labs)
    assert [*map(texts, scoped.states)] == [*map(texts, full.states)], f"{node}: {command}"
    assert [*map(judged, scoped.reviews)] == [*map(judged, full.reviews)], f"{node}: {command}"
    return [*map(texts, full.states)]


def scope_of(task):
    return Scope([[port.node for port in segment.ports] for segment in task.segments], task.flows())


def random_change(rng, task):
    """Mostly those that keep the scope: a node misroutes, takes another's address, filters, or loses a link."""
    segment, elsewhere = rng.choice(task.segments), rng.choice(task.segments)
    port, neighbour = rng.sample(list(segment.ports), 2)
    far, unused = rng.choice(elsewhere.ports).address, "198.18.0.0/24"
    ends = f"{rng.choice(['-s', '-d'])} {rng.choice([far, neighbour.address, elsewhere.subnet, unused])}"
    return port.node, rng.choice(
        [
            f"ip route replace {far} via {neighbour.address}",
            f"ip route replace {elsewhere.subnet} via {neighbour.address}",
            f"ip route replace default via {neighbour.address}",
            f"ip route replace {far} dev {port.dev}",
            f"ip route replace blackhole {rng.choice([far, neighbour.address, elsewhere.subnet, unused])}",
            f"ip route replace local {rng.choice([far, neighbour.address])} dev lo",
            f"ip route del {elsewhere.subnet}",
            f"iptables -I {rng.choice(['INPUT', 'FORWARD', 'OUTPUT'])} {ends} -j {rng.choice(['DROP', 'ACCEPT'])}",
            f"iptables -t nat -I {rng.choice(['PREROUTING', 'POSTROUTING'])} {ends} -j RETURN",
            f"sysctl -w net.ipv4.{rng.choice(['ip_default_ttl=1', 'ip_default_ttl=65', 'icmp_echo_ignore_all=1'])}",
            f"ip addr add {rng.choice([far, neighbour.address])}/32 dev {port.dev}",
            f"ip link set {port.dev} down; ip link set {port.dev} up",
            f"ip link set {port.dev} mtu 900; ip link set {port.dev} mtu 1500",
            f"ip neigh replace {neighbour.address} lladdr 02:00:00:00:00:01 dev {port.dev}",
            f"iptables -I {rng.choice(['INPUT', 'FORWARD'])} -s {far} -j {rng.choice(['DROP', 'ACCEPT', 'REJECT'])}",
            rng.choice(["iptables -F", "ip route flush scope global", "sysctl -w net.ipv4.ip_forward=1"]),
        ]
    )


def check_random_changes(env, labs, seeds):
    moved = spared = 0
    for seed in seeds:
        rng, task = random.Random(seed), env.generate(seed, {"routers": 2 + seed % 4})
        changes = [random_change(rng, task) for _ in range(6)]
        for fault in task.faults:
            changes.insert(rng.randrange(len(changes)), (fault.node, "; ".join(repair(task, fault))))
        load(labs, task, task.broken())
        moved += len({state for node, command in changes for state in run(labs, node, command)}) - 1
        spared += sum(len(scope_of(task).affected_by(node)) < len(task.flows()) for node, _ in changes)
    assert min(moved, spared) > 2 * len(seeds)


def test_random_changes_get_the_verdicts_of_the_full_probe(env, labs):
    check_random_changes(env, labs, range(2))


@pytest.mark.soak
def test_so_they_do_on_many_networks(env, labs):
    check_random_changes(env, labs, range(2, 208))


def test_a_route_or_a_rule_is_probed_by_the_addresses_that_it_names(env, labs):
    task = env.generate(0, {"level": 1, "kinds": "route_blackhole", "routers": 1, "subnets": 4, "hosts_per_subnet": 3})
    host = task.segments[1].hosts[0]

    def packets_forwarded(lab, command):
        count = "awk '/^Ip: [0-9]/ {print $7}' /proc/net/snmp"
        before, _, after = (lab.run("r0", each, BUDGET).output for each in (count, command, count))
        return int(after) - int(before)

    for command in ("ip route add blackhole 198.18.0.0/24", "iptables -I FORWARD -d 198.18.0.0/24 -j DROP"):
        load(labs, task, task.broken())
        scoped, full = (packets_forwarded(lab, command) for lab in labs)
        assert scoped == 0 < full
    load(labs, task, task.broken())
    (cut,) = run(labs, "r0", f"iptables -I FORWARD -d {host.address} -j DROP")
    assert any(f"-> {host.node}" in text for text in cut)


def test_a_router_that_takes_its_neighbours_address_harms_the_traffic_between_hosts(env, labs):
    task = find(env, "echo_ignored", where=lambda task: all(e.type != "down" for e in task.healthy["r1"]), routers=2)
    ours, theirs = next(link.ports for link in task.segments if not link.switched)
    load(labs, task, task.broken())
    (review,) = labs[0].run(ours.node, f"ip route add local {theirs.address} dev lo", BUDGET).reviews
    harmed = {(each.traffic.source, each.traffic.target) for each in review.deviations if each.is_harm}
    assert any(set(pair).isdisjoint(task.routers) for pair in harmed)


def test_a_test_after_a_verdict_map_does_not_narrow_what_is_probed(env, labs):
    task = env.generate(3)
    load(labs, task, task.broken())
    (before,) = run(labs, "r0", "nft 'add table ip t; add chain ip t c { type filter hook prerouting priority 0; }'")
    rule = "ip protocol vmap { icmp : drop } ip daddr 198.18.0.9 accept"
    (review,) = labs[0].run("r0", f"nft 'add rule ip t c {rule}'", BUDGET).reviews
    assert "ping h1 -> r0" not in before and any(each.is_harm for each in review.deviations)
    load(labs, task, task.broken())
    chain = f"add table ip t; add chain ip t c {{ type filter hook prerouting priority 0; {rule}; }}"
    assert "ping h1 -> r0" in run(labs, "r0", f"nft '{chain}'")[0]


def test_while_two_nodes_have_one_address_every_flow_is_probed(env, labs):
    """Sent without the first host's own pings, the pings to it would reach the second."""
    task = env.generate(59, {"routers": 5})
    first, second = next(lan.hosts for lan in task.segments if lan.name == OUTSIDE)
    load(labs, task, task.broken())
    run(labs, second.node, f"ip addr add {first.address}/32 dev {second.dev}")
    (failing,) = run(labs, "r2", "ip route replace 100.64.127.34 dev r2-eth4")
    assert f"ping h1 -> {first.node}" not in failing


def test_a_detour_by_policy_is_noticed(env, labs):
    tasks = (env.generate(seed, {"level": 1, **ONE_ROUTER}) for seed in range(50))
    task = next(task for task in tasks if all(lan.name != "outside" for lan in task.segments))
    ports = {port.node: (lan, port) for lan in task.segments for port in lan.hosts}
    flow, aside = next(
        (flow, host)
        for number, flow in enumerate(task.flows())
        for host in ports
        if flow.allowed and flow.protocol == "icmp" and flow.target in ports
        if ports[flow.source][0] != ports[flow.target][0] and number not in scope_of(task).affected_by(host)
    )
    plain = {node: [each for each in own if isinstance(each, Address | Route)] for node, own in task.healthy.items()}
    load(labs, task, {node: (*own, Sysctl(name="ip_forward", on=True)) for node, own in plain.items()})
    run(labs, "r0", f"ip route add {flow.address} via {ports[aside][1].address} table 9")
    (diverted,) = run(labs, "r0", f"ip rule add iif {ports[flow.source][0].gateway.dev} lookup 9 priority 1")
    (cut,) = run(labs, aside, "iptables -I FORWARD -j DROP")
    assert flow.name not in diverted
    assert flow.name in cut
