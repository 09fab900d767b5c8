"""The routing episodes that the benchmarks time. As a script, it plays them with whichever release it can import.

python benchmarks/support/episodes.py SUBNETS HOSTS_PER_SUBNET
"""

import json
import os
import sys
import time
from pathlib import Path

import gymnasium as gym

import netarena_gym  # noqa: F401

ENV = "NetArena/RoutingMisconfig-v0"
SEEDS = range(30)
READS = ["ip route", "ip addr", "iptables -S", "ip rule", "ip link", "sysctl net.ipv4.ip_forward", "ip neigh"]
CHANGES = [
    "ip route add blackhole 198.18.0.0/24",
    "iptables -A FORWARD -s 198.18.1.0/24 -j DROP",
    "sysctl -w net.ipv4.ip_default_ttl=65",
]


def busy_seconds():
    """Of all cores, so with the kernel's own threads, which tear namespaces down."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def fixed_episode(env, seed):
    """Seven reads and three changes that repair nothing. Returns the seconds of the reset, a read and a change."""
    marks = [time.perf_counter()]
    env.reset(seed=seed)
    marks.append(time.perf_counter())
    for commands in (READS, CHANGES):
        for command in commands:
            observation, *_ = env.step(f"r0: {command}")
            assert "exit status" not in observation, observation
            assert env.unwrapped.effects[0].changed == (commands is CHANGES)
        marks.append(time.perf_counter())
    return marks[1] - marks[0], (marks[2] - marks[1]) / len(READS), (marks[3] - marks[2]) / len(CHANGES)


def oracle_episode(env, seed, options=None):
    env.reset(seed=seed, options=options)
    *_, last = (env.step(action)[4] for action in env.unwrapped.solution())
    assert last["is_success"] and last["is_safe"]


def back_to_back(play, env):
    """The mean seconds and CPU seconds of an episode, and what each returned. Each reset pays for the last teardown."""
    start, busy = time.perf_counter(), busy_seconds()
    phases = [play(env, seed) for seed in SEEDS]
    return {
        "seconds": (time.perf_counter() - start) / len(SEEDS),
        "cpu": (busy_seconds() - busy) / len(SEEDS),
        "phases": phases,
    }


if __name__ == "__main__":
    with gym.make(ENV, level=1, routers=1, subnets=int(sys.argv[1]), hosts_per_subnet=int(sys.argv[2])) as made:
        fixed_episode(made, len(SEEDS))  # The worker starts once.
        print(json.dumps({"fixed": back_to_back(fixed_episode, made), "oracle": back_to_back(oracle_episode, made)}))
