"""What the Kubernetes benchmarks share: a control plane of their own, a bare kubectl, and the count of memory."""

import contextlib
import os
import subprocess
import time

import gymnasium as gym
from support.processes import family, mebibytes
from support.timing import milliseconds

from netarena_gym.envs.k8s.cluster.plane import GROUP_VARIABLE, ControlPlane
from netarena_gym.envs.k8s.cluster.programs import find_programs


@contextlib.contextmanager
def own_control_plane():
    """A control plane that only this process's environments use."""
    os.environ[GROUP_VARIABLE] = f"benchmark-{os.getpid()}"
    start = time.perf_counter()
    with contextlib.closing(ControlPlane(find_programs())) as plane:
        print(f"control plane started in {time.perf_counter() - start:.1f} s")
        yield plane


def bare_get(plane, namespace, home):
    """The milliseconds that kubectl takes to list a namespace's policies, outside the sandbox. `home` has its cache."""
    command = [find_programs()["kubectl"], "get", "networkpolicy", f"--server=https://127.0.0.1:{plane.port}"]
    command += [f"--token={plane.token}", f"--certificate-authority={plane.certificate}", f"--namespace={namespace}"]
    return milliseconds(subprocess.run, command, env={"HOME": home}, capture_output=True, check=True)


def memory(plane, env, mode, services, count, target=None):
    """Print the memory that `count` environments and their control plane hold."""
    vector = gym.make_vec(env, count, vectorization_mode=mode, services=services)
    with contextlib.closing(vector):
        vector.reset(seed=0)
        vector.step(["kubectl get networkpolicy"] * count)
        shared, own = mebibytes(plane.pids.values()), mebibytes(family(os.getpid()))
    goal = f"(target {target:,})" if target else ""
    print(
        f"{count} x {services} services, {mode}: {own + shared:,.0f} MiB, {shared:.0f} of it the control plane  {goal}"
    )
