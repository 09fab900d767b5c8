"""More nodes and more environments: `python benchmarks/scaling.py [nodes|crowd]`."""

import contextlib
import os
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
from support.episodes import ENV, oracle_episode
from support.processes import family, mebibytes
from support.timing import seconds

SHAPES = {25: (5, 4, 5), 250: (10, 24, 10)}  # Routers, subnets, and hosts in each.
CROWD = 64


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
    parts = {part.__name__: part for part in (nodes, crowd)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
