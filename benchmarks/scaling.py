"""More nodes, more workers and more environments: `python benchmarks/scaling.py [nodes|workers|crowd]`."""

import collections
import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
from support.episodes import ENV, busy_seconds, oracle_episode
from support.processes import family, mebibytes
from support.timing import seconds

from netarena_gym.evaluation import Job, rollout

SHAPES = {25: (5, 4, 5), 250: (10, 24, 10)}  # Routers, subnets, and hosts in each.
CROWD = 64
WORKER_EPISODES = {"routing": 40, "capacity": 200}
WARM_UP, COOL_DOWN, TURNS = 12, 2, 5


def nodes():
    for (count, (routers, subnets, hosts)), seeds in zip(SHAPES.items(), (range(10), range(2)), strict=True):
        with gym.make(ENV, routers=routers, subnets=subnets, hosts_per_subnet=hosts) as env:
            env.reset(seed=0, options={"routers": 1, "subnets": 2, "hosts_per_subnet": 1})  # Starts the worker.
            for level in (1, 2, 3):
                options = {"level": level, "split": "test"}
                mean = statistics.mean(seconds(oracle_episode, env, seed, options) for seed in seeds)
                checks = statistics.mean(len(env.unwrapped.generate(seed, options).flows()) for seed in seeds)
                print(f"{count} nodes, level {level}: {checks:,.0f} checks, {mean:.2f} s for the oracle's episode")


@contextlib.contextmanager
def sampling(read, every):
    samples, stop = [], threading.Event()

    def sample():
        while not stop.wait(every):
            samples.append(read())

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        stop.set()
        thread.join()


def kernel_waits():
    """Where our processes are held in uninterruptible sleep, as on a kernel lock."""
    places = []
    for pid in family(os.getpid()):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "D":
                places.append(Path(f"/proc/{pid}/wchan").read_text())
    return places


@contextlib.contextmanager
def serving():
    command = [Path(sys.executable).with_name("netarena"), "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def play(name, count, server=None):
    """The episodes a second and the busy cores, while every worker has started and still has an episode to play."""
    timed = WORKER_EPISODES[name]
    jobs = [Job(name, seed, {"split": "test"}, index=seed) for seed in range(WARM_UP + timed + COOL_DOWN)]
    for number, episode in enumerate(rollout(jobs, "oracle", workers=count, server=server), 1):
        assert episode.is_success
        if number == WARM_UP:
            start, busy = time.perf_counter(), busy_seconds()
        if number == WARM_UP + timed:
            elapsed, busy = time.perf_counter() - start, busy_seconds() - busy
    return timed / elapsed, busy / elapsed


def workers():
    with serving() as url:
        for name, server in itertools.product(WORKER_EPISODES, (None, url)):
            # One worker and two take turns, since a machine's speed drifts.
            turns = [(*play(name, 1, server), *play(name, 2, server)) for _ in range(TURNS)]
            ratios = sorted(two / one for one, _, two, _ in turns)
            print(
                f"{name} {'through a server' if server else 'locally'}:",
                "{:.1f} episodes/s on {:.2f} cores, two workers {:.1f} on {:.2f}:".format(
                    *map(statistics.median, zip(*turns, strict=True))
                ),
                f"{statistics.median(ratios):.2f} times, from {ratios[0]:.2f} to {ratios[-1]:.2f}",
                flush=True,
            )
    for count in (1, 2):
        with sampling(kernel_waits, every=0.01) as samples:
            play("routing", count)
        waits = collections.Counter(place for sample in samples for place in sample)
        print(
            f"with {count} at work, a routing worker waits in the kernel for {waits.total() / len(samples) / count:.1%}"
        )
        for place, seen in waits.most_common(6):
            print(f"  {seen / len(samples) / count:.1%} in {place}")


def neighbour_entries():
    with open("/proc/net/stat/arp_cache") as table:
        table.readline()
        return int(table.readline().split()[0], 16)


def kernel_mebibytes():
    fields = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    return (
        sum(int(fields[f"{name}:"]) for name in ("Slab", "KernelStack", "PageTables", "Percpu", "VmallocUsed")) / 1024
    )


def crowd():
    def oracle(env, first_seed):
        for seed in range(first_seed, 3 * CROWD, CROWD):
            oracle_episode(env, seed)

    kernel = kernel_mebibytes()
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(CROWD) as threads:
        envs = [stack.enter_context(gym.make(ENV, level=1)) for _ in range(CROWD)]
        with sampling(neighbour_entries, every=0.002) as entries:
            list(threads.map(oracle, envs, range(CROWD)))
        time.sleep(2)  # The workers make their spare namespaces, which count too.
        processes, kernel = mebibytes(family(os.getpid())), kernel_mebibytes() - kernel
    print(f"{CROWD} environments at once: {processes:,.0f} MiB in processes and {kernel:,.0f} MiB in the kernel")
    print(f"at most {max(entries)} neighbour entries on the host, in {len(entries):,} samples (stock limit 1,024)")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (nodes, workers, crowd)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
