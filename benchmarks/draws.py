"""The time to draw a task, at the default and the largest sizes: `python benchmarks/draws.py [ENV...]`.

Each row is seeds 0 to 99 of level 3 in the test split, where the generators reject the most candidates.
"""

import sys
from statistics import median

from support.timing import seconds

from netarena_gym.envs import registry

SEEDS = range(100)
LARGEST = {
    "routing": {"routers": 10, "subnets": 24, "hosts_per_subnet": 10},
    "k8s": {"services": 120},
    "capacity": {"scale": 55_000},
    "dynamic-routing": {"routers": 30},
    "buildout": {"routers": 8, "subnets": 12, "hosts_per_subnet": 6},
    "incident": {"nodes": 80},
    "k8s-incident": {"services": 60},
}


def main():
    for name in sys.argv[1:] or LARGEST:
        with registry.make(name) as env:
            for sizes in ({}, LARGEST[name]):
                times = [
                    seconds(env.unwrapped.generate, seed, {"level": 3, "split": "test", **sizes}) for seed in SEEDS
                ]
                print(
                    f"{name} {sizes or 'by default'}: median {median(times):.3f} s, slowest {max(times):.2f} s",
                    flush=True,
                )


if __name__ == "__main__":
    main()
