"""A whole routing episode beside stock Mininet, in one run: `python benchmarks/routing.py [NODES ...]`.

An episode is a reset, seven reading and three changing commands, and the teardown, with no thinking time. Ours
tears down inside the next reset, so episodes are timed back to back and every teardown is paid for. The baseline
needs Debian's `mininet` (for `mnexec`) and `bridge-utils`.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym

import netarena_gym  # noqa: F401

SIZES = {3: (2, 1), 17: (4, 4), 65: (8, 8)}
BASELINE_EPISODES = {3: 3, 17: 3, 65: 1}
SEEDS = range(30)
READS = ["ip route", "ip addr", "iptables -S", "ip rule", "ip link", "sysctl net.ipv4.ip_forward", "ip neigh"]
CHANGES = [
    "ip route add blackhole 198.18.0.0/24",
    "iptables -A FORWARD -s 198.18.1.0/24 -j DROP",
    "sysctl -w net.ipv4.ip_default_ttl=65",
]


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


def memory_mib(pid):
    """The proportional set size of a process and of all below it."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    own = next(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024
    return own + sum(map(memory_mib, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def main():
    print("nodes  checks   stock ms  ours ms (mean)  ratio | median reset, read, change ms | first reset ms | idle MiB")
    for nodes in map(int, sys.argv[1:] or SIZES):
        subnets, hosts = SIZES[nodes]
        with gym.make(
            "NetArena/RoutingMisconfig-v0", level=1, routers=1, subnets=subnets, hosts_per_subnet=hosts
        ) as env:
            first = our_episode(env, len(SEEDS))["reset"]
            episodes = [our_episode(env, seed) for seed in SEEDS]
            memory = memory_mib(os.getpid())
            tasks = [env.unwrapped.generate(seed) for seed in SEEDS[: BASELINE_EPISODES[nodes]]]
        stock = statistics.median(map(stock_episode, tasks))
        ours = statistics.mean(episode["episode"] for episode in episodes)
        phases = [statistics.median(episode[phase] for episode in episodes) for phase in ("reset", "read", "change")]
        print(
            f"{nodes:5} {len(tasks[0].flows()):7} {stock * 1000:10.0f} {ours * 1000:15.0f} {stock / ours:6.1f} | "
            f"{', '.join(f'{phase * 1000:.1f}' for phase in phases):>29} | {first * 1000:14.0f} | {memory:8.0f}"
        )


if __name__ == "__main__":
    main()
