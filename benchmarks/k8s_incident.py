"""What running Pods cost: a Kubernetes incident beside `K8sPolicy-v0` and a bare kubectl, and its memory.

The baselines and the environment take turns, so all meet the same load.
"""

import re
import statistics
import sys
import tempfile
from collections import defaultdict

import gymnasium as gym
from support.cluster import bare_get, memory, own_control_plane
from support.timing import milliseconds

import netarena_gym  # noqa: F401

ENV, SIBLING = "NetArena/K8sIncident-v0", "NetArena/K8sPolicy-v0"
ENVIRONMENTS, MEMORY_TARGET = 16, 2860  # 3 GB, in MiB.
# Each row's baseline, and the most times that it may take that.
ROWS = {"warm reset": ("k8s reset", 3), "exec step": ("bare get", 3), "repair step": ("bare get", None)}
WRITE = re.compile(r"kubectl (?:-n \S+ )?(?:apply|create|delete|label|patch|replace|rollout restart|scale|set) ")


def speed(plane, services, episodes):
    """Print the median times of resets and steps, as multiples of their baselines."""
    times = defaultdict(list)
    with (
        gym.make(ENV, services=services, max_steps=100) as env,
        gym.make(SIBLING, services=services) as sibling,
        tempfile.TemporaryDirectory() as home,
    ):
        env.reset(seed=1000)
        sibling.reset(seed=1000)
        for seed in range(episodes):
            times["k8s reset"].append(milliseconds(sibling.reset, seed=seed))
            times["warm reset"].append(milliseconds(env.reset, seed=seed))
            task, namespaces = env.unwrapped.task, env.unwrapped._cluster.control.tenant.namespaces
            pod = next(each for each in task.start().pods if not each.problem)
            entering = f"kubectl exec -n {pod.template.namespace} {pod.name} -- dig +short cluster.local SOA"
            for _ in range(2):
                times["bare get"].append(bare_get(plane, namespaces[task.site.home], home))
                times["exec step"].append(milliseconds(env.step, entering))
            for action in env.unwrapped.solution():
                taken = milliseconds(env.step, action)
                if writes := len(WRITE.findall(action)):  # One kubectl command a step, as the baseline has.
                    times["repair step"].append(taken / writes)
    medians = {name: statistics.median(each) for name, each in times.items()}
    print(f"{services} services, medians over {episodes} episodes")
    for name, (baseline, target) in ROWS.items():
        goal = f"(target {target})" if target and services == 12 else ""
        ratio = f"{medians[name] / medians[baseline]:6.2f} x {baseline} of {medians[baseline]:.0f} ms"
        print(f"  {name:14}{medians[name]:6.0f} ms {ratio}  {goal}")


def main(parts):
    with own_control_plane() as plane:
        if "memory" in parts:
            memory(plane, ENV, "async", 12, ENVIRONMENTS, MEMORY_TARGET)
            memory(plane, ENV, "sync", 12, ENVIRONMENTS, MEMORY_TARGET)
        if "12" in parts:
            speed(plane, services=12, episodes=24)
        if "60" in parts:
            speed(plane, services=60, episodes=5)
            memory(plane, ENV, "sync", 60, 1)


if __name__ == "__main__":
    main(sys.argv[1:] or ["memory", "12", "60"])
