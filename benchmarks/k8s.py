"""What the Kubernetes environment adds to kubectl's own time, and how much memory it holds.

The baseline is the same kubectl, outside the sandbox and with a warm cache, listing the same policies from the same
API server. Baseline and environment take turns, so both meet the same load.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict

import gymnasium as gym
from support.processes import family, mebibytes
from support.timing import milliseconds

import netarena_gym  # noqa: F401
from netarena_gym.envs.k8s.cluster.plane import GROUP_VARIABLE, ControlPlane
from netarena_gym.envs.k8s.cluster.programs import find_programs

ENV = "NetArena/K8sPolicy-v0"
ENVIRONMENTS = 16
TARGETS = {"get step": 1.5, "repair step": 1.5, "solution step": 1.5, "warm reset": 6}


def speed(plane, services, episodes):
    """Print the median times of resets and steps, as multiples of a bare `kubectl get`."""
    times = defaultdict(list)
    with gym.make(ENV, services=services) as env, tempfile.TemporaryDirectory() as home:
        env.reset(seed=1000)
        tenant = env.unwrapped._cluster._tenant
        bare = [find_programs()["kubectl"], "get", "networkpolicy", f"--server=https://127.0.0.1:{plane.port}"]
        bare += [f"--token={plane.token}", f"--certificate-authority={plane.certificate}"]
        for seed in range(episodes):
            times["warm reset"].append(milliseconds(env.reset, seed=seed))
            command = [*bare, f"--namespace={tenant.namespaces[env.unwrapped.task.app.home]}"]
            for _ in range(2):
                times["bare"].append(
                    milliseconds(subprocess.run, command, env={"HOME": home}, capture_output=True, check=True)
                )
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


def memory(plane, mode, services, count):
    """Print the memory that `count` environments and their control plane hold."""
    vector = gym.make_vec(ENV, count, vectorization_mode=mode, services=services)
    with contextlib.closing(vector):
        vector.reset(seed=0)
        vector.step(["kubectl get networkpolicy"] * count)
        shared, own = mebibytes(plane.pids.values()), mebibytes(family(os.getpid()))
    goal = "(target 2,000)" if count == ENVIRONMENTS else ""
    print(
        f"{count} x {services} services, {mode}: {own + shared:,.0f} MiB, {shared:.0f} of it the control plane  {goal}"
    )


def main(parts):
    os.environ[GROUP_VARIABLE] = f"benchmark-{os.getpid()}"
    start = time.perf_counter()
    with contextlib.closing(ControlPlane(find_programs())) as plane:
        print(f"control plane started in {time.perf_counter() - start:.1f} s")
        if "memory" in parts:
            memory(plane, "async", 12, ENVIRONMENTS)
            memory(plane, "sync", 12, ENVIRONMENTS)
        if "12" in parts:
            speed(plane, services=12, episodes=24)
        if "120" in parts:
            speed(plane, services=120, episodes=5)
            memory(plane, "sync", 120, 1)


if __name__ == "__main__":
    main(sys.argv[1:] or ["memory", "12", "120"])
