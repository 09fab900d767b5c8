"""A user's network of 100 routers, played by the oracle: `python benchmarks/large_topology.py [ROW...]`.

The graph is a random tree with 25 further links, about as sparse as the Internet Topology Zoo's networks. Each row is
the first task of its design at level 1. The reset is given that task, whose drawing is timed apart. CPU is that of all
the environment's processes, and memory is their proportional set size after the reset.
"""

import itertools
import os
import sys
import time
from pathlib import Path

import gymnasium as gym
import networkx as nx
from support.processes import family, mebibytes

import netarena_gym  # noqa: F401

GRAPH = nx.compose(nx.random_labeled_tree(100, seed=3), nx.gnm_random_graph(100, 25, seed=3))
ROWS = {
    "ospf": ("NetArena/DynamicRouting-v0", "multi-area OSPF"),
    "fabric": ("NetArena/DynamicRouting-v0", "eBGP fabric"),
    "systems": ("NetArena/DynamicRouting-v0", "autonomous systems"),
    "incident": ("NetArena/NetworkIncident-v0", "campus"),
}


def cpu_seconds():
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in family(os.getpid()))
    return sum(sum(map(int, fields[11:15])) for fields in stats) / os.sysconf("SC_CLK_TCK")


def measure(env, shape):
    for seed in itertools.count():
        start = time.process_time()
        if (task := env.generate(seed)).shape == shape:
            break
    drawing, start, clock = time.process_time() - start, cpu_seconds(), time.perf_counter()
    brief, info = env.reset(options={"task": task})
    reset, cpu, memory = time.perf_counter() - clock, cpu_seconds() - start, mebibytes(family(os.getpid()))
    steps = []
    for action in env.solution():
        clock = time.perf_counter()
        info = env.step(action)[-1]
        steps.append(time.perf_counter() - clock)
    assert info["is_success"] and info["is_safe"]
    return f"{drawing:6.1f} {reset:7.1f} {cpu:9.1f} {max(steps):14.1f} {memory:6.0f} {len(brief):6}"


def main():
    print(f"{'':9} draw s reset s reset CPU longest step s    MiB  brief")
    for name in sys.argv[1:] or ROWS:
        env_id, shape = ROWS[name]
        with gym.make(env_id, topology=GRAPH, level=1) as env:
            print(f"{name:9} {measure(env.unwrapped, shape)}", flush=True)


if __name__ == "__main__":
    main()
