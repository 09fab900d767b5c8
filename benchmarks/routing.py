"""Routing episodes beside the first release's and stock Mininet's: `python benchmarks/routing.py [NODES...]`.

The fixed episode is a reset, seven reading and three changing commands, and the teardown, with no thinking time. The
first release comes from this checkout's history. Stock Mininet needs Debian's `mininet` and `bridge-utils`.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from unittest import mock

import gymnasium as gym
from support.episodes import CHANGES, ENV, READS, fixed_episode
from support.processes import family, mebibytes
from support.timing import milliseconds

from netarena_gym.emulator.review.lab import ReviewedLab

HERE = Path(__file__).resolve().parent
FIRST_RELEASE = "78712e9"
SIZES = {3: (2, 1), 17: (4, 4), 65: (8, 8)}
ROUNDS = {3: 3, 17: 3, 65: 1}
READS_TIMED = 100


def episodes_of(checkout, sizes):
    command = [sys.executable, HERE / "support" / "episodes.py", *map(str, sizes)]
    return json.loads(subprocess.check_output(command, env={**os.environ, "PYTHONPATH": str(checkout)}))


def stock_episode(task):
    subnets = [[{**port.model_dump(), "cidr": lan.cidr(port)} for port in lan.ports] for lan in task.segments]
    episode = {"subnets": subnets, "commands": [["r0", command] for command in READS + CHANGES]}
    script = HERE / "baselines" / "stock_mininet.py"
    private = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    environment = {**os.environ, "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    output = subprocess.check_output(
        [*private, sys.executable, script], input=json.dumps(episode).encode(), env=environment
    )
    return sum(json.loads(output.splitlines()[-1]).values())


def make(nodes, **options):
    subnets, hosts = SIZES[nodes]
    return gym.make(ENV, level=1, routers=1, subnets=subnets, hosts_per_subnet=hosts, **options)


def compare(nodes, release):
    with make(nodes) as env:
        fixed_episode(env, 0)
        memory, tasks = mebibytes(family(os.getpid())), [env.unwrapped.generate(seed) for seed in range(ROUNDS[nodes])]
    # The three take turns, since a machine's speed drifts.
    rounds = [
        (episodes_of(HERE.parent, SIZES[nodes]), episodes_of(release, SIZES[nodes]), stock_episode(task))
        for task in tasks
    ]
    ours, released, stock = zip(*rounds, strict=True)
    print(f"{nodes} nodes, {len(tasks[0].flows()):,} checks, {memory:.0f} MiB when idle")
    for name in ("fixed", "oracle"):
        now, then, cpu, cpu_then = (
            median(each[name][key] for each in runs) * 1000 for key in ("seconds", "cpu") for runs in (ours, released)
        )
        print(f"  {name} episode {now:.0f} ms, CPU {cpu:.0f} ms")
        print(f"  {FIRST_RELEASE}'s {then:.0f} ms, CPU {cpu_then:.0f} ms: {then / now:.2f} times as fast")
        if name == "fixed":
            print(f"  stock Mininet {median(stock) * 1000:,.0f} ms: {median(stock) * 1000 / now:.1f} times as fast")
    phases = zip(*(episode for each in ours for episode in each["fixed"]["phases"]), strict=True)
    print(
        "  reset {:.0f} ms, reading step {:.1f} ms, changing step {:.0f} ms".format(
            *(median(each) * 1000 for each in phases)
        )
    )


def reading_steps():
    with mock.patch.object(ReviewedLab, "service", "baselines.bare:Service"), make(17, max_steps=10_000) as env:
        env.reset(seed=0)
        worker = env.unwrapped._world.lab._worker
        for command in READS:
            pairs = [
                (milliseconds(env.step, f"r0: {command}"), 1000 * worker.call("time_bare", node="r0", command=command))
                for _ in range(READS_TIMED)
            ]
            step, bare = map(median, zip(*pairs, strict=True))
            print(f"{command}: a step {step:.2f} ms, a bare spawn {bare:.2f} ms: {step / bare:.2f} times")


def main():
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "netarena_gym"], cwd=HERE.parent)
        subprocess.run(["tar", "--extract", "--directory", release], input=archive, check=True)
        for nodes in map(int, sys.argv[1:] or SIZES):
            compare(nodes, release)
    reading_steps()


if __name__ == "__main__":
    main()
