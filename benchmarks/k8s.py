"""What the Kubernetes environment adds to kubectl's own time, and how much memory it holds.

The baseline is the same kubectl, outside the sandbox and with a warm cache, listing the same policies from the same
API server. Baseline and environment take turns, so both meet the same load.
"""

import statistics
import sys
import tempfile
from collections import defaultdict

import gymnasium as gym
from support.cluster import bare_get, memory, own_control_plane
from support.timing import milliseconds

import netarena_gym  # noqa: F401

ENV = "NetArena/K8sPolicy-v0"
ENVIRONMENTS, MEMORY_TARGET = 16, 2000
TARGETS = {"get step": 1.5, "repair step": 1.5, "solution step": 1.5, "warm reset": 6}


def speed(plane, services, episodes):
    """Print the median times of resets and steps, as multiples of a bare `kubectl get`."""
    times = defaultdict(list)
    with gym.make(ENV, services=services) as env, tempfile.TemporaryDirectory() as home:
        env.reset(seed=1000)
        tenant = env.unwrapped._cluster._tenant
        for seed in range(episodes):
            times["warm reset"].append(milliseconds(env.reset, seed=seed))
            namespace = tenant.namespaces[env.unwrapped.task.app.home]
            for _ in range(2):
                times["bare"].append(bare_get(plane, namespace, home))
                times["get step"].append(milliseconds(env.step, "kubectl get networkpolicy"))
            for action in env.unwrapped.solution():
                # One kubectl command a step, as the baseline has.
                for line in action.splitlines() if action.startswith("kubectl get") else [action]:
                    times["solution step"].append(milliseconds(env.step, line))
                if not action.startswith("kubectl get"):
                    times["repair step"].append(times["solution step"][-1])
    baseline = statistics.median(times.pop("bare"))
    print(f"{services} services, medians over {episodes} episodes; bare kubectl get {baseline:.0f} ms")
    for name, target in TARGETS.items():
        median = statistics.median(times[name])
        goal = f"(target {target})" if services == 12 else ""
        print(f"  {name:14}{median:6.0f} ms {median / baseline:6.2f} x  {goal}")


def main(parts):
    with own_control_plane() as plane:
        if "memory" in parts:
            memory(plane, ENV, "async", 12, ENVIRONMENTS, MEMORY_TARGET)
            memory(plane, ENV, "sync", 12, ENVIRONMENTS, MEMORY_TARGET)
        if "12" in parts:
            speed(plane, services=12, episodes=24)
        if "120" in parts:
            speed(plane, services=120, episodes=5)
            memory(plane, ENV, "sync", 120, 1)


if __name__ == "__main__":
    main(sys.argv[1:] or ["memory", "12", "120"])
