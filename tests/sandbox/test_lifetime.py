"""Nothing is left behind, however the parent ends; and a host that cannot confine is told so."""

import os
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import gymnasium as gym
import pytest

from netarena_gym import EmulatorError, SetupError
from netarena_gym.envs.k8s.cluster.plane import GROUP_VARIABLE
from netarena_gym.sandbox import host
from netarena_gym.sandbox.toolbox import shell_root
from netarena_gym.sandbox.worker import Worker
from tests.sandbox.places import Node, Pod
from tests.support.processes import command_line, descendants, survivors
from tests.support.soak import soak

PARENT = """
import os, signal, sys, gymnasium, netarena_gym
from tests.sandbox import places
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell starts its background jobs with it ignored.
sort = getattr(places, sys.argv[1])
place = sort(gymnasium.make(sort.id).unwrapped)
heir = os.fork()  # It inherits the connection to the worker, as a vector environment's processes do.
if not heir:
    os.close(1)
    os.read(0, 1)
    os._exit(0)
print(heir, flush=True)
place.run("sleep 100 & sleep 100")
"""


def sleeping_commands(pids):
    return [pid for pid in pids if Path(f"/proc/{pid}/comm").read_text() == "sleep\n"]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("sort", ["Node", soak("Pod")])
def test_the_parent_is_ended_in_the_middle_of_a_command(sort, ending):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", PARENT, sort], **pipes) as parent:
        heir = int(parent.stdout.readline())
        deadline = time.monotonic() + 8
        while len(sleeping_commands(started := descendants(parent.pid) - {heir})) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        parent.send_signal(ending)
        assert parent.wait() == -ending
        assert not survivors(started, timeout=5)


@pytest.mark.parametrize("sort", [Node, soak(Pod)])
def test_close_leaves_no_process_descriptor_or_mount(sort):
    def held():
        return descendants(), sorted(os.listdir("/proc/self/fd")), Path("/proc/self/mountinfo").read_text()

    before = held()
    env = gym.make(sort.id)
    assert held() == before
    sort(env.unwrapped).run("sleep 100 &")
    assert held() != before
    env.close()
    assert held() == before


def test_importing_a_workers_modules_opens_no_descriptor():
    """The caller imports some of them too, for their constants."""
    show = "print(os.listdir('/proc/self/fd'))"
    script = f"import os; {show}; import netarena_gym.envs.k8s_incident.dataplane.plane; {show}"
    before, after = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert before == after


def test_resets_leak_no_descriptor(made):
    def descriptors():
        made.reset(seed=0)
        made.step("r0: ip route\nh1: ip link set lo up")
        while made._world.lab._worker.call("idle"):  # Until it has all its spare namespaces.
            pass
        return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in descendants(made._world.lab._worker.pid))

    first = descriptors()
    for seed in range(10):
        made.reset(seed=seed)
    assert descriptors() == first


def test_resets_of_a_cluster_leak_no_descriptor(pod):
    def descriptors():
        pod.reset()
        pod.env.step("kubectl rollout restart deploy/api")
        pod.run("curl localhost:8080; dig +tcp many.example")
        pod.reset()
        ours = (pid for pid in descendants(pod.env._cluster.data_plane._worker.pid) if "boot.py" in command_line(pid))
        held = [os.path.realpath(fd).partition("/task/") for pid in ours for fd in Path(f"/proc/{pid}/fd").iterdir()]
        # Each thread of CoreDNS is watched through a descriptor, and Go starts as many as it likes. They count as one.
        return sum(not thread for *_, thread in held) + len({process for process, _, thread in held if thread})

    first, _, *later = (descriptors() for _ in range(4))
    assert min(later) <= first  # One may be counted just before it is closed. A leak adds at least two by then.


@pytest.mark.parametrize(
    ("victim", "ending", "action"),
    [
        ("coredns", signal.SIGKILL, "kubectl exec deploy/web -- dig api"),
        soak("coredns", signal.SIGTERM, "kubectl logs deploy/web"),
        soak("coredns", signal.SIGKILL, "kubectl delete service db -n data"),
        ("pods", signal.SIGKILL, "kubectl exec deploy/web -- id"),
        soak("workstation", signal.SIGKILL, "kubectl get pods"),
    ],
)
def test_a_dead_part_of_a_cluster_is_not_scored_and_a_reset_recovers(pod, victim, ending, action):
    world = pod.env._cluster
    worker = world.control._terminal.worker if victim == "workstation" else world.data_plane._worker
    family = descendants(worker.pid)
    killed = next(pid for pid in family if "/coredns " in command_line(pid)) if victim == "coredns" else min(family)
    os.kill(killed, ending)
    assert not survivors([killed])
    with pytest.raises(EmulatorError, match="call reset"):
        pod.env.step(action)
    pod.reset()
    assert pod.is_unharmed()


@pytest.mark.soak
def test_a_dead_api_server_is_not_scored_and_a_reset_recovers(monkeypatch):
    monkeypatch.setenv(GROUP_VARIABLE, uuid.uuid4().hex)  # A control plane of this test's own.
    with gym.make(Pod.id) as env:
        pod = Pod(env.unwrapped)
        pids = pod.env._cluster.control.plane.pids.values()
        os.kill(server := next(pid for pid in pids if "/kube-apiserver " in command_line(pid)), signal.SIGKILL)
        assert not survivors([server])
        with pytest.raises(EmulatorError, match="call reset"):
            pod.run("id")
        pod.reset()
        assert pod.is_unharmed()


def test_a_forgotten_environment_ends_with_its_last_reference():
    before = descendants()
    env = gym.make("NetArena/RoutingMisconfig-v0")
    env.reset(seed=0)
    started = descendants() - before
    del env
    assert started and not survivors(started)


def test_a_failing_service_ends_its_worker():
    worker = Worker("tests.support.shell_service:ShellService", shell_root({}))
    started = descendants(worker.pid)
    assert worker.call("run", script="echo hi") == {"output": "hi", "commands": 0}
    with pytest.raises(EmulatorError, match="a bug in the service"):
        worker.call("fail")
    assert started and not survivors(started, timeout=0)


REFUSING_HOSTS = {
    # Inside a user namespace of the test's own, this sysctl is that namespace's alone.
    "sysctl": (
        "linux.unshare(linux.CLONE_NEWUSER)\n"
        "open('/proc/self/setgroups', 'w').write('deny')\n"
        "open('/proc/self/uid_map', 'w').write(f'0 {user} 1')\n"
        "open('/proc/sys/user/max_user_namespaces', 'w').write('0')",
        "sudo sysctl -w user.max_user_namespaces=",
    ),
    "container": (
        "rules = seccomp.Filter(seccomp.ALLOW)\nrules.add(seccomp.fail_with(1), 'unshare')\nrules.load()",
        "--security-opt seccomp=unconfined",
    ),
}


@pytest.mark.parametrize("refusal", REFUSING_HOSTS)
def test_where_namespaces_are_refused_nothing_runs(refusal):
    prelude, fix = REFUSING_HOSTS[refusal]
    script = (
        f"import os, sys\nfrom netarena_gym.sandbox import linux, seccomp\nuser = os.geteuid()\n{prelude}\n"
        "os.execv(sys.executable, [sys.executable, '-c', 'from netarena_gym.cli.main import main; "
        "main()', 'play', 'routing'])"
    )
    single_threaded = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(
        [sys.executable, "-c", script], input="r0: echo ran\n", capture_output=True, text=True, env=single_threaded
    )
    assert result.returncode == 1 and not result.stdout
    assert "needs user namespaces" in result.stderr and fix in result.stderr and "Traceback" not in result.stderr


def test_a_missing_program_names_its_package():
    with pytest.raises(SetupError, match=r"no-such-tool.*sudo apt-get install some-package"):
        host.find_programs({"bash": "bash", "no-such-tool": "some-package"})
