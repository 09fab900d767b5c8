"""Time that the host takes from a command is not the command's, and a command cannot pass its own time off as that."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time

import gymnasium as gym
import pytest

from netarena_gym import EmulatorError
from netarena_gym.core import step
from netarena_gym.sandbox import stopwatch
from netarena_gym.sandbox.processes import ProcessTable, await_completion
from tests.sandbox.places import pods_in_soak
from tests.support.processes import command_line, descendants, living
from tests.support.small_cluster import in_pod
from tests.support.soak import soak

LIMIT = 1.0
STALL = 1.3 * LIMIT
STOPPED = "may take 10 s"
BUSY = "awk 'BEGIN { for (i = 0; i < 5000000; i++); }'"


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(step, "ACTION_SECONDS", LIMIT)


def started(name):
    """Yield an environment. Its `processes` are those that it has started."""
    before = descendants()
    with gym.make(f"NetArena/{name}-v0", level=1, max_steps=100) as made:
        made.reset(seed=1)
        made.unwrapped.processes = descendants() - before
        yield made.unwrapped


@pytest.fixture(scope="module")
def routing():
    yield from started("RoutingMisconfig")


@pytest.fixture(scope="module")
def dynamic():
    yield from started("DynamicRouting")


@pytest.fixture(scope="module")
def k8s():
    yield from started("K8sPolicy")


@pytest.fixture(scope="module")
def capacity():
    yield from started("CapacityPlanning")


@contextlib.contextmanager
def paused(pids):
    """Have another process stop these for `STALL` seconds, from the start of the block."""
    listed = " ".join(map(str, pids))
    script = f"kill -STOP {listed}; echo; sleep {STALL}; kill -CONT {listed}"
    with subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE) as pauser:
        pauser.stdout.readline()
        yield


def step_while_paused(env, action, choose):
    """Take a step. Once it has started a process, pause `choose(all the environment's processes, the new ones)`."""
    worker = worker_of(env)

    def pause():
        while not (new := descendants(worker) - env.processes):
            time.sleep(0.001)
        with paused(choose(env.processes | new, new)):
            pass

    pauser = threading.Thread(target=pause, daemon=True)
    pauser.start()
    observation = env.step(action)[0]
    pauser.join()
    return observation


def worker_of(env):
    """The child of the supervisor, which is this process's child."""
    parents = living()
    return next(pid for pid in env.processes if parents[parents[pid]] == os.getpid())


def ticks(count):
    """A script that sleeps for a twentieth of a second so many times, and starts no program."""
    return f"for n in {{1..{count}}}; do read -t 0.05 <> <(:); echo -n .; done"


@pytest.mark.parametrize("who", ["the worker", "everything"])
def test_a_pause_takes_no_time_from_a_command_or_from_the_next(routing, who):
    def choose(everything, _):
        return [worker_of(routing)] if who == "the worker" else everything

    observation = step_while_paused(routing, f"r0: {ticks(8)}\nh1: echo next", choose)
    assert "\n........\n" in observation and observation.endswith("\nnext") and STOPPED not in observation
    assert sum(effect.seconds for effect in routing.effects) < LIMIT


@pytest.mark.parametrize("who", ["the code", "everything"])
def test_a_pause_takes_no_time_from_python(capacity, who):
    code = "import time\nfor _ in range(8):\n    time.sleep(0.05)\nprint('done')"
    observation = step_while_paused(capacity, code, lambda everything, new: new if who == "the code" else everything)
    assert observation == "done"


def test_a_paused_caller_takes_no_time_from_kubectl(k8s):
    # A call through PyDLL keeps the interpreter's lock, so it stops every thread, and a shell does not notice.
    threading.Timer(0.1, ctypes.PyDLL(None).usleep, [int(STALL * 1e6)]).start()
    observation = k8s.step("sleep 0.2; kubectl get networkpolicy")[0]
    assert "POD-SELECTOR" in observation and STOPPED not in observation


def test_a_slow_api_server_takes_no_time_from_kubectl(k8s, monkeypatch):
    api = k8s._world._tenant.api  # It is slowed down here, since other tests may be using the server.
    relay = api.relay
    monkeypatch.setattr(api, "relay", lambda *request: time.sleep(STALL / 2) or relay(*request))
    observation = k8s.step("kubectl get networkpolicy,service")[0]
    assert "POD-SELECTOR" in observation and "CLUSTER-IP" in observation and STOPPED not in observation


def test_paused_daemons_take_no_time_from_vtysh(dynamic):
    with paused([pid for pid in dynamic.processes if "/zebra " in command_line(pid)]):
        observation = dynamic.step("r0: vtysh -c 'show ip route'")[0]
    assert "directly connected" in observation and STOPPED not in observation


def test_a_starved_command_is_charged_the_cpu_time_that_it_gets(routing):
    cpu, allowed = {min(os.sched_getaffinity(0))}, os.sched_getaffinity(0)
    for pid in routing.processes:
        os.sched_setaffinity(pid, cpu)
    # Each has a session of its own, since the scheduler may share the CPU out by sessions.
    spin = ["timeout", "60", "taskset", "-c", str(min(cpu)), "sh", "-c", "while :; do :; done"]
    spinners = [subprocess.Popen(spin, start_new_session=True) for _ in range(8)]
    try:
        observation = routing.step(f"r0: {BUSY}; {BUSY}; echo done")[0]
    finally:
        for spinner in spinners:
            spinner.terminate()
            spinner.wait()
        for pid in routing.processes:
            os.sched_setaffinity(pid, allowed)
    assert observation == "done"


@pytest.mark.parametrize(
    "command",
    [
        "sleep 20",
        "kill -STOP $$",
        "while :; do :; done",
        "while :; do echo; done > /dev/null",
        "f() { while :; do f & done; }; f 2> /dev/null",
        "env --ignore-signal=CHLD xargs -a /dev/zero -0 -n1 -P2 sh -c 'for n in {1..9999}; do :; done' 2>&-; sleep 20",
    ],
)
@pods_in_soak
def test_a_command_that_takes_too_long_by_itself_is_stopped(place, command):
    observation = place.env.step(f"{place.action(command)}\n{place.next_door('echo next')}")[0]
    assert "[stopped: an action may take 10 s]" in observation and "[not run" in observation


@pytest.mark.parametrize(
    "script",
    [
        f"sleep 0.6; {in_pod('sleep 0.6')}",
        f"for n in 1 2 3; do {in_pod('sleep 0.6')} & done; wait",
        soak(f"{in_pod('sleep 20')} & sleep 20"),
        soak(f"yes | {in_pod('sleep 20', flags='-i')}; sleep 20"),
    ],
)
def test_the_workstation_and_the_pods_share_the_time(pod, script):
    observation = pod.env.step(f"{script}\necho next")[0]
    assert "[stopped: " in observation and "[not run" in observation


def test_a_pod_that_uses_up_the_time_still_shows_its_output(pod):
    assert pod.run("echo begun; sleep 20").startswith("begun\n[stopped: an action may take 10 s]")


REQUESTS = r"while :; do printf 'GET / HTTP/1.1\r\n\r\n' > /dev/tcp/127.0.0.1/8080; read -t 0.01 <> <(:); done"


@pytest.mark.parametrize(
    "server",
    [soak(":"), "nc -lk 7000 < <(sleep 20)", soak("while :; do echo -n .; read -t 0.02 <> <(:); done | nc -lk 7000")],
)
def test_the_time_that_pods_work_or_wait_for_a_command_is_its_own(pod, server):
    pod.env.step("kubectl set env deploy/web API=localhost:7000")
    assert STOPPED in pod.run(f"{server} > /dev/null & {REQUESTS}")
    assert pod.env.effects[0].seconds >= LIMIT
    assert pod.run("ss -Htln | grep -c 7000; curl localhost:8080/healthz").split()[::2] == ["0", "ok"]


def test_a_pause_takes_no_time_from_a_pods_command(pod):
    worker = pod.env._cluster.data_plane._worker.pid
    before = descendants(worker)

    def pause():
        while descendants(worker) == before:
            time.sleep(0.001)
        with paused(descendants(worker)):
            pass

    pauser = threading.Thread(target=pause, daemon=True)
    pauser.start()
    observation = pod.run(f"{ticks(6)}; curl api")
    pauser.join()
    assert observation.startswith("......api-") and observation.endswith(": ok")


@pytest.mark.parametrize("request_", ["", "GET /version HTTP/1.1\\r\\n\\r\\n", "GET /openapi/v2 HTTP/1.1\\r\\n\\r\\n"])
def test_a_command_that_keeps_the_gateway_busy_is_stopped(k8s, request_):
    flood = f"exec 3<> /dev/tcp/127.0.0.1/6443; printf '{request_}%.0s' {{1..50000}} >&3 & cat <&3 > /dev/null"
    assert STOPPED in k8s.step(flood)[0]


def test_a_long_stall_raises(monkeypatch):
    monkeypatch.setattr(stopwatch, "LONGEST_STALL_SECONDS", 0.3)
    with contextlib.closing(ProcessTable()) as table:
        watch = stopwatch.Stopwatch(table, list, is_kept_waiting=lambda: True)
        with pytest.raises(EmulatorError, match="stalled"):
            while watch.seconds < LIMIT:
                time.sleep(watch.until_due(LIMIT))
                watch.look(LIMIT)


def test_python_that_the_host_kills_is_not_scored(capacity):
    worker = worker_of(capacity)

    def kill():
        while not (new := descendants(worker)):
            time.sleep(0.001)
        os.kill(min(new), signal.SIGKILL)

    threading.Thread(target=kill, daemon=True).start()
    with pytest.raises(EmulatorError, match="killed"):
        capacity.step("import time\ntime.sleep(20)")


def test_the_wait_for_a_change_ends_by_cpu_time():
    with (
        subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy,
        contextlib.closing(ProcessTable()) as table,
    ):
        await_completion(busy.pid)
        used = table.read(busy.pid).cpu_seconds
        busy.kill()
    assert used >= 0.5
