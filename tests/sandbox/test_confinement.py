"""Commands touch nothing but their node or Pod. Every target here is a canary that the test itself made."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import pytest

from tests.support.small_cluster import in_pod


def test_the_hosts_files_are_out_of_sight(place):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        canary = Path(folder, "canary")
        canary.write_text("tweet")
        canary.chmod(0o666)
        for path in (canary, f"/proc/1/root{canary}", f"/proc/self/root/../..{canary}", f"/bin/../..{canary}"):
            observation = place.run(f"cat {path}; echo eaten > {path}; rm -f {path}")
            assert "tweet" not in observation and observation.startswith("cat: ")
        assert canary.read_text() == "tweet"


def test_only_scratch_space_and_the_nodes_sysctls_are_writable(place):
    mounts = [line.split() for line in place.run("cut -d' ' -f5,6 /proc/self/mountinfo").splitlines()]
    topmost = dict(mounts)
    assert {path for path, flags in topmost.items() if flags.startswith("rw")} == {"/tmp", "/run", "/proc/sys/net"}
    assert "noexec" in topmost["/tmp"] and "noexec" in topmost["/run"]
    # Asked, not tried: a mistake here must not change the host.
    writable = place.run(
        "find /proc/sys /proc/sysrq-trigger /proc/self/mem -type f -writable | grep -v ^/proc/sys/net/ | wc -l"
    )
    assert writable.splitlines()[-1] == "0"


def test_the_hosts_processes_are_out_of_reach(place):
    with subprocess.Popen([sys.executable, "-c", "input()", "canary-process"], stdin=subprocess.PIPE) as canary:
        observation = place.run(f"ps ax | grep -c 'canary-[p]rocess'; kill -9 {canary.pid}")
        assert observation.startswith("0\n") and "No such process" in observation
        assert canary.poll() is None
        canary.communicate(b"\n")


def test_the_hosts_loopback_is_out_of_reach(place):
    with socket.create_server(("127.0.0.1", 0)) as canary:
        canary.setblocking(False)
        observation = place.run(f"echo hello > /dev/tcp/127.0.0.1/{canary.getsockname()[1]}")
        assert "Connection refused" in observation
        with pytest.raises(BlockingIOError):
            canary.accept()


def test_the_hosts_environment_is_not_inherited(place, monkeypatch):
    monkeypatch.setenv("NETARENA_CANARY", "tweet")
    with gym.make(place.id) as env:
        observation = type(place)(env.unwrapped).run("env; cat /proc/*/environ")
    assert "PATH=/bin" in observation and "tweet" not in observation


def test_commands_hold_only_their_capabilities_and_are_nobody_to_the_host(place):
    observation = place.run(
        "grep -E '^(CapEff|CapBnd|NoNewPrivs)' /proc/self/status; cat /proc/self/uid_map; ls /proc/self/fd"
    )
    assert observation.split() == [
        *("CapEff:", place.capabilities, "CapBnd:", place.capabilities, "NoNewPrivs:", "1"),
        *("0", str(os.geteuid() or 65534), "1"),
        *"0123",
    ]


def test_no_code_of_the_agents_own_can_run(place):
    for attempt in [
        "cp /bin/ls mine; ./mine",
        "/lib*/ld-linux-*.so.* /bin/ls",
        "/proc/self/exe -c ls",
        "python3 -V",
        "perl -v",
    ]:
        observation = place.run(attempt)
        assert observation.endswith(("[exit status 126]", "[exit status 127]")), observation


def test_scratch_space_is_a_places_own_for_one_episode(place):
    place.run("echo secret > /tmp/note; echo secret > /run/note")
    reading = "cat /tmp/note /run/note"
    assert place.run(reading) == "secret\nsecret" and "secret" not in place.env.step(place.next_door(reading))[0]
    place.reset()
    assert place.run(reading).count("No such file") == 2


def test_a_node_cannot_touch_another(env):
    for attempt in [
        "ip link set r0-eth1 netns $$",
        "ip link add x type veth peer name y netns $$",
        "ip link add x link-netnsid 0 type vxlan id 1 dstport 4789",
    ]:
        assert "[refused: interfaces cannot be created, or moved" in env.step(f"r0: {attempt}")[0]
    # A later `ip` first opens the process's namespace, and is not allowed to.
    answer = env.step("r0: ip link set r0-eth1 netns 1")[0]
    assert "[refused: interfaces cannot be created, or moved" in answer or 'Invalid "netns" value' in answer
    assert "exit status" in env.step("r0: ip netns add mine")[0]


def test_nothing_survives_a_reset(env):
    state = "r0: iptables-save | grep -v -e '^#' -e '^:'; ip route; ls /tmp; sysctl net.ipv4.ip_default_ttl"
    before = env.step(state)[0]
    env.step(
        "r0: iptables -t nat -A POSTROUTING -j MASQUERADE; ip route add blackhole 1.0.0.0/8; touch x; "
        "sysctl -w net.ipv4.ip_default_ttl=99"
    )
    assert env.step(state)[0] != before
    env.reset(seed=0)
    assert env.step(state)[0] == before


def test_a_pods_command_can_write_no_sysctl_and_nothing_in_etc(pod):
    assert pod.run("find /proc/sys /etc -type f -writable 2> /dev/null | wc -l") == "0"


def test_a_pods_command_sees_nothing_of_coredns(pod):
    script = "ps -eo comm=; grep -rls forward /etc /run /tmp /home /var; /usr/lib/coredns/coredns -version"
    lines = pod.env.step(in_pod(script, "coredns", "-n kube-system"))[0].splitlines()
    assert lines[:2] == ["sh", "ps"] and lines[2].endswith("Permission denied")


def test_a_pods_command_reaches_neither_the_gateway_nor_the_api_server(pod):
    port = pod.env._cluster.control.plane.port
    observation = pod.run(f"for at in 127.0.0.1/6443 127.0.0.1/{port} 10.244.0.1/6443; do (: > /dev/tcp/$at); done")
    assert observation.count("connect: Connection refused") == 3
    assert "kubectl: command not found" in pod.run("kubectl get pods")


def test_a_pods_variables_gain_nothing(pod):
    def set_env(variables):
        assert "env updated" in pod.env.step(f"kubectl set env deploy/web {variables}")[0]

    set_env("LD_PRELOAD=/tmp/mine.so PATH=/tmp:/bin 'a.b-c=$(id)' BASH_ENV=/tmp/start")
    pod.run("cp /bin/ls /tmp/mine.so; cp /bin/ls /tmp/mine")
    observation = pod.run("printenv a.b-c; mine")
    assert "cannot be preloaded" in observation and "\n$(id)\n" in observation and "Permission denied" in observation
    pod.run("echo 'while :; do /bin/id; done' > /tmp/start")
    assert "[stopped: an action runs at most 16 commands]" in pod.run(":")
    set_env("LD_PRELOAD- BASH_ENV- PATH=/nowhere")
    assert "exit status 127" in pod.run(":")
    set_env("PATH-")
    assert pod.is_unharmed()
