"""A whole routing episode beside stock Mininet, in one run: `python benchmarks/routing.py [NODES ...]`.

An episode is a reset, seven reading and three changing commands, and the teardown, with no thinking time. Ours
tears down inside the next reset, so episodes are timed back to back and every teardown is paid for. The baseline
needs Debian's `mininet` (for `mnexec`) and `bridge-utils`.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
from support.processes import family, mebibytes

from netarena_gym.emulator.lab import Lab

ENV = "NetArena/RoutingMisconfig-v0"
SIZES = {3: (2, 1), 17: (4, 4), 65: (8, 8)}
BASELINE_EPISODES = {3: 3, 17: 3, 65: 1}
SEEDS = range(30)
THINKING_SECONDS = 0.3
PHASES = ("reset", "read", "change")
READS = ["ip route", "ip addr", "iptables -S", "ip rule", "ip link", "sysctl net.ipv4.ip_forward", "ip neigh"]
CHANGES = [
    "ip route add blackhole 198.18.0.0/24",
    "iptables -A FORWARD -s 198.18.1.0/24 -j DROP",
    "sysctl -w net.ipv4.ip_default_ttl=65",
]


class UngradedLab(Lab):
    service = "baselines.ungraded:Service"

    def time_reads(self, task):
        self.load(task.segments, task.broken(), task.flows(), task.probe_seed)
        return self._worker.call("time_ungraded", node="r0", scripts=READS)


def our_episode(env, seed):
    start = time.perf_counter()
    env.reset(seed=seed)
    marks = [time.perf_counter()]
    for commands in (READS, CHANGES):
        for command in commands:
            observation, *_ = env.step(f"r0: {command}")
            assert "exit status" not in observation, observation
            assert env.unwrapped.effects[0].changed == (commands is CHANGES)
        marks.append(time.perf_counter())
    reset, reads, changes = marks[0] - start, marks[1] - marks[0], marks[2] - marks[1]
    return {"episode": marks[2] - start, "reset": reset, "read": reads / len(READS), "change": changes / len(CHANGES)}


def stock_episode(task):
    subnets = [[{**port.model_dump(), "cidr": lan.cidr(port)} for port in lan.ports] for lan in task.segments]
    episode = {"subnets": subnets, "commands": [["r0", command] for command in READS + CHANGES]}
    script = Path(__file__).parent / "baselines" / "stock_mininet.py"
    private = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    environment = {**os.environ, "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    output = subprocess.check_output(
        [*private, sys.executable, script], input=json.dumps(episode).encode(), env=environment
    )
    return sum(json.loads(output.splitlines()[-1]).values())


def ungraded_read(tasks):
    with contextlib.closing(UngradedLab()) as lab:
        return statistics.median(lab.time_reads(task) for task in tasks)


def reset_after_thinking(env, seed):
    time.sleep(THINKING_SECONDS)
    start = time.perf_counter()
    env.reset(seed=seed)
    return time.perf_counter() - start


def main():
    for nodes in map(int, sys.argv[1:] or SIZES):
        subnets, hosts = SIZES[nodes]
        with gym.make(ENV, level=1, routers=1, subnets=subnets, hosts_per_subnet=hosts) as env:
            first = our_episode(env, len(SEEDS))["reset"]
            episodes = [our_episode(env, seed) for seed in SEEDS]
            rested = statistics.median(reset_after_thinking(env, seed) for seed in SEEDS[:11])
            memory = mebibytes(family(os.getpid()))
            tasks = [env.unwrapped.generate(seed) for seed in SEEDS[:11]]
        ungraded = ungraded_read(tasks)
        stock = statistics.median(map(stock_episode, tasks[: BASELINE_EPISODES[nodes]]))
        ours = statistics.mean(episode["episode"] for episode in episodes)
        reset, read, change = (statistics.median(each[phase] for each in episodes) for phase in PHASES)
        print(f"{nodes} nodes, {len(tasks[0].flows()):,} checks, {memory:.0f} MiB when idle")
        print(f"  episode {ours * 1000:.0f} ms, stock Mininet {stock * 1000:,.0f} ms: {stock / ours:.1f} times faster")
        print(f"  reading step {read * 1000:.1f} ms, ungraded {ungraded * 1000:.1f} ms: {read / ungraded:.2f} times")
        print(f"  changing step {change * 1000:.1f} ms")
        print(f"  reset {reset * 1000:.0f} ms, after thinking {rested * 1000:.0f} ms, the first {first * 1000:.0f} ms")


if __name__ == "__main__":
    main()
