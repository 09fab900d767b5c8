"""One worker against two and four, and what keeps a core idle: `python benchmarks/workers.py`."""

import contextlib
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from support.episodes import busy_seconds
from support.kernel_trace import idle_cores, lock_waits, tracing

from netarena_gym.evaluation import Job, rollout

EPISODES = {"routing": 40, "capacity": 200}
WARM_UP, COOL_DOWN, TURNS = 12, 4, 5


@contextlib.contextmanager
def serving():
    command = [Path(sys.executable).with_name("netarena"), "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


@contextlib.contextmanager
def timing():
    """Give a list, which holds the seconds and the busy cores once the block has ended."""
    measured, start, busy = [], time.perf_counter(), busy_seconds()
    yield measured
    elapsed = time.perf_counter() - start
    measured += elapsed, (busy_seconds() - busy) / elapsed


def play(name, workers, server, measuring):
    """Measure the stretch of a run in which every worker has started and still has an episode to play."""
    jobs = [Job(name, seed, {"split": "test"}, index=seed) for seed in range(WARM_UP + EPISODES[name] + COOL_DOWN)]
    with contextlib.ExitStack() as stretch:
        for number, episode in enumerate(rollout(jobs, "oracle", workers=workers, server=server), 1):
            assert episode.is_success
            if number == WARM_UP:
                measured = stretch.enter_context(measuring())
            if number == WARM_UP + EPISODES[name]:
                stretch.close()
    return measured


def speed(name, workers, server):
    """The episodes a second and the busy cores."""
    seconds, cores = play(name, workers, server, timing)
    return EPISODES[name] / seconds, cores


def speed_apart(name, servers):
    """The same for two programs that share only the machine, each with one worker and any server to itself."""
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as programs:
        rates, cores = zip(*programs.map(speed, [name] * 2, [1] * 2, servers), strict=True)
    return sum(rates), statistics.mean(cores)


def compare(name, servers):
    turns = [  # The contenders take turns, since a machine's speed drifts.
        {
            "one worker": speed(name, 1, servers[0]),
            "two workers": speed(name, 2, servers[0]),
            "two programs": speed_apart(name, servers),
            "four workers": speed(name, 4, servers[0]),
        }
        for _ in range(TURNS)
    ]
    for contender in turns[0]:
        rate, cores = map(statistics.median, zip(*(turn[contender] for turn in turns), strict=True))
        ratios = sorted(turn[contender][0] / turn["one worker"][0] for turn in turns)
        print(
            f"  {contender}: {rate:.1f} episodes/s on {cores:.2f} cores,",
            f"{statistics.median(ratios):.2f} times, from {ratios[0]:.2f} to {ratios[-1]:.2f}",
        )


def explain(name, server):
    if os.geteuid():
        print("  no trace of the kernel, which needs root")
        return
    for workers in (1, 2):
        events = play(name, workers, server, tracing)
        stranded, unneeded = idle_cores(events)
        waits = lock_waits(events)
        print(
            f"  with {workers}: {stranded:.2f} cores idle beside a queue, {unneeded:.2f} with nothing to run;",
            f"a worker waits {waits.total() / workers:.1%} of its time for kernel locks:",
            ", ".join(f"{share / workers:.1%} as in {caller}" for caller, share in waits.most_common(2)),
            flush=True,
        )


if __name__ == "__main__":
    with serving() as one, serving() as other:
        for name in EPISODES:
            for place, servers in {"locally": (None, None), "through a server": (one, other)}.items():
                print(name, place)
                compare(name, servers)
                explain(name, servers[0])
