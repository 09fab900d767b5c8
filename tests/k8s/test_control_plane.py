"""The life of the shared control plane, and of the programs that it needs."""

import os
import shlex
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import gymnasium as gym
import pytest

import netarena_gym
from netarena_gym import EmulatorError, SetupError
from netarena_gym.envs.k8s.cluster import programs
from tests.k8s.helpers import ENV, run
from tests.support.episodes import play
from tests.support.processes import descendants, survivors

USER = f"""
import sys, gymnasium, netarena_gym
env = gymnasium.make({ENV!r})
env.reset(seed=2)
print(*env.unwrapped._cluster.plane.pids.values(), flush=True)
sys.stdin.read()
"""
PLAYER = f"""
import os, gymnasium, netarena_gym
with gymnasium.make({ENV!r}, level=1) as env:
    env.reset(seed=2)
    *_, info = [env.step(action) for action in env.unwrapped.solution()][-1]
print(os.geteuid(), info["is_success"] and info["is_safe"])
"""


def plane_of(env):
    return env.unwrapped._cluster.plane


def listening_addresses(pid):
    sockets = {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir() if link.exists()}
    rows = [
        line.split()
        for name in ("tcp", "tcp6")
        for table in Path(f"/proc/{pid}/net").glob(name)
        for line in table.read_text().splitlines()[1:]
    ]
    return [row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]


def test_only_the_api_server_listens_and_only_on_loopback(env):
    env.reset(seed=1)
    plane = plane_of(env)
    assert {name: listening_addresses(pid) for name, pid in plane.pids.items()} == {
        "supervisor": [],
        "etcd": [],
        "kube-apiserver": ["0100007F"],
    }
    assert Path(plane.certificate).parent.stat().st_mode & 0o077 == 0


def test_a_killed_api_server_raises_and_the_next_reset_recovers(own_plane):
    with gym.make(ENV) as env, gym.make(ENV) as idle:
        brief, _ = env.reset(seed=1)
        idle.reset(seed=1)
        first = plane_of(env)
        os.kill(first.pids["kube-apiserver"], signal.SIGKILL)
        with pytest.raises(EmulatorError, match="reset"):
            env.step("kubectl get networkpolicy")
        assert not survivors(first.pids.values())
        for each in (env, idle):  # One has met the failure, and one has not.
            assert each.reset(seed=1)[0] == brief
            assert play(each, each.unwrapped.solution()).safe_success
        second = plane_of(env)
    assert not survivors([second.pids["etcd"], second.pids["kube-apiserver"]], timeout=0)
    assert not survivors([second.pids["supervisor"]])
    assert not Path(first.certificate).parent.exists() and not Path(second.certificate).parent.exists()


def test_processes_share_one_plane_and_the_last_to_leave_ends_it_even_if_killed(own_plane):
    with subprocess.Popen([sys.executable, "-c", USER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        try:
            with gym.make(ENV) as env:
                env.reset(seed=1)  # Both start at once, and race to start the plane.
                pids = list(map(int, user.stdout.readline().split()))
                assert pids == list(plane_of(env).pids.values())
                run(env, "kubectl create service clusterip leftover --tcp=1")
                tenant = plane_of(env).tenant
            with gym.make(ENV) as successor:
                successor.reset(seed=3)
                assert plane_of(successor).tenant == tenant and "leftover" not in run(successor, "kubectl get svc -A")
            assert survivors(pids, timeout=0) == set(pids)
            pids += descendants(user.pid)
        finally:
            user.kill()
    assert not survivors(pids)


def test_it_works_for_an_ordinary_user():
    """Under root, what the user could not read is mounted in view, privately, and the episode is played as nobody."""
    command, variables = [sys.executable, "-c", PLAYER], dict(os.environ)
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() == 0:
            os.chmod(folder, 0o755)
            places = {
                "python": sys.base_prefix,
                "site": sysconfig.get_path("purelib"),
                "netarena_gym": netarena_gym.__path__[0],
            }
            places |= {name: Path(path).parent for name, path in programs.find_programs().items()}
            script = [f"mkdir {name} && mount --bind {shlex.quote(str(path))} {name}" for name, path in places.items()]
            python = Path(folder, "python", Path(sys.executable).resolve().relative_to(Path(sys.base_prefix).resolve()))
            script.append(
                shlex.join(["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", str(python), *command[1:]])
            )
            command = ["unshare", "--mount", "sh", "-c", " && ".join(script)]
            variables = {
                "PATH": "/usr/bin:/bin",
                "PYTHONPATH": f"{folder}:{folder}/site",
                "LD_LIBRARY_PATH": f"{folder}/python/lib",
            }
            variables |= {
                programs.variable(n): f"{folder}/{n}/{Path(p).name}" for n, p in programs.find_programs().items()
            }
        user, success = subprocess.check_output(command, cwd=folder, env=variables, text=True).split()
    assert user != "0" and success == "True"


def test_the_users_kubeconfig_and_proxy_are_never_used(env, tmp_path, monkeypatch):
    (tmp_path / "config").write_text("not: [a kubeconfig")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("HTTPS_PROXY", "unusable://")
    monkeypatch.setenv("NO_PROXY", "")
    with gym.make(ENV) as fresh:
        fresh.reset(seed=1)
        assert play(fresh, fresh.unwrapped.solution()).safe_success


def test_missing_programs_name_the_fix(tmp_path, monkeypatch):
    monkeypatch.setenv("NETARENA_CACHE", str(tmp_path))
    for name in ("kubectl", "kube-apiserver", "etcd"):
        monkeypatch.delenv(programs.variable(name), raising=False)
    with pytest.raises(SetupError, match=r"needs kubectl, kube-apiserver, etcd\. Fix: netarena setup"):
        gym.make(ENV).reset()
    monkeypatch.setenv("NETARENA_ETCD", str(tmp_path / "etcd"))
    with pytest.raises(SetupError, match=r"NETARENA_ETCD is .*not a program"):
        gym.make(ENV).reset()


def test_programs_that_the_user_points_to_are_used_and_not_fetched(tmp_path, monkeypatch):
    found = programs.find_programs(programs.PROGRAMS)
    monkeypatch.setenv("NETARENA_CACHE", str(tmp_path / "cache"))
    for name, path in found.items():
        monkeypatch.setenv(programs.variable(name), path)
    printed = subprocess.check_output([Path(sys.executable).with_name("netarena"), "setup"], text=True)
    assert all(path in printed for path in found.values()) and not (tmp_path / "cache").exists()

    broken = tmp_path / "etcd"
    broken.write_text("#!/bin/sh\necho this etcd is broken; exit 3\n")
    broken.chmod(0o755)
    monkeypatch.setenv("NETARENA_ETCD", str(broken))
    with pytest.raises(SetupError, match="ended with status 3: this etcd is broken"):
        gym.make(ENV).reset()


def test_a_failed_download_leaves_nothing_and_names_the_fix(tmp_path, monkeypatch):
    async def cut_short(wanted, scratch):
        (scratch / "half").write_text("a download")
        raise ConnectionError("connection reset")

    monkeypatch.setenv("NETARENA_CACHE", str(tmp_path))
    monkeypatch.delenv("NETARENA_ETCD", raising=False)
    monkeypatch.setattr(programs, "_install", cut_short)
    with pytest.raises(SetupError, match=r"connection reset\. Fix: "):
        programs.fetch()
    assert [path.name for path in tmp_path.iterdir()] == ["setup.lock"]
