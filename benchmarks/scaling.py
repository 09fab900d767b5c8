"""Routing with more nodes, more workers and more environments: `python benchmarks/scaling.py [nodes|workers|crowd]`."""

import collections
import contextlib
import os
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
from routing import ENV, our_episode
from support.processes import family, mebibytes

from netarena_gym.evaluation import Job, rollout

SHAPES = {25: (1, 4, 6), 250: (10, 24, 10)}  # Routers, subnets, and hosts in each.
CROWD = 64
WORKER_EPISODES = 120


def nodes():
    measured = []
    for (count, (routers, subnets, hosts)), seeds in zip(SHAPES.items(), (range(10), range(2)), strict=True):
        with gym.make(ENV, level=1, routers=routers, subnets=subnets, hosts_per_subnet=hosts) as env:
            env.reset(seed=0, options={"routers": 1, "subnets": 2, "hosts_per_subnet": 1})  # Starts the worker.
            seconds = statistics.mean(our_episode(env, seed)["episode"] for seed in seeds)
            checks = statistics.mean(len(env.unwrapped.generate(seed).flows()) for seed in seeds)
        measured.append((seconds, checks))
        print(f"{count} nodes: {checks:,.0f} checks, {seconds:.2f} s an episode")
    time_growth, check_growth = (large / small for small, large in zip(*measured, strict=True))
    print(f"time grows {time_growth:.0f} times, and the checks {check_growth:.0f} times")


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


def busy_seconds():
    """Of all cores, so with the kernel's own threads, which tear namespaces down."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def kernel_waits():
    """Where our processes are held in uninterruptible sleep, as on a kernel lock."""
    places = []
    for pid in family(os.getpid()):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "D":
                places.append(Path(f"/proc/{pid}/wchan").read_text())
    return places


def play(count):
    jobs = [Job("routing", seed, {"level": 1}, index=seed) for seed in range(WORKER_EPISODES)]
    start, busy = time.perf_counter(), busy_seconds()
    assert all(episode.is_success for episode in rollout(jobs, "oracle", workers=count))
    seconds = time.perf_counter() - start
    return WORKER_EPISODES / seconds, (busy_seconds() - busy) / seconds


def workers():
    rates = []
    for count in (1, 2):
        rate, cores = play(count)
        rates.append(rate)
        print(f"{count} worker(s): {rate:.1f} episodes/s, {cores:.2f} of {os.cpu_count()} cores busy")
    print(f"two workers give {rates[1] / rates[0]:.2f} times the episodes of one")
    with sampling(kernel_waits, every=0.01) as samples:
        play(2)
    waits = collections.Counter(place for sample in samples for place in sample)
    for place, count in waits.most_common(4):
        print(f"  a worker waits in {place} for {count / len(samples) / 2:.1%} of its time")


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
            env.reset(seed=seed)
            *_, last = (env.step(action)[4] for action in env.unwrapped.solution())
            assert last["is_success"] and last["is_safe"]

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
