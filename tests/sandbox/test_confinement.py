"""Commands touch nothing but their node. Every target here is a canary that the test itself made."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import pytest


def test_the_hosts_files_are_out_of_sight(env):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        canary = Path(folder, "canary")
        canary.write_text("tweet")
        canary.chmod(0o666)
        for path in (canary, f"/proc/1/root{canary}", f"/proc/self/root/../..{canary}", f"/bin/../..{canary}"):
            observation = env.step(f"r0: cat {path}; echo eaten > {path}; rm -f {path}")[0]
            assert "tweet" not in observation and observation.startswith("cat: ")
        assert canary.read_text() == "tweet"


def test_only_scratch_space_and_the_nodes_sysctls_are_writable(env):
    mounts = [line.split() for line in env.step("r0: cut -d' ' -f5,6 /proc/self/mountinfo")[0].splitlines()]
    topmost = dict(mounts)
    assert {path for path, flags in topmost.items() if flags.startswith("rw")} == {"/tmp", "/run", "/proc/sys/net"}
    assert "noexec" in topmost["/tmp"] and "noexec" in topmost["/run"]
    # Asked, not tried: a mistake here must not change the host.
    writable = env.step(
        "r0: find /proc/sys /proc/sysrq-trigger /proc/self/mem -type f -writable | grep -v ^/proc/sys/net/ | wc -l"
    )[0]
    assert writable.splitlines()[-1] == "0"


def test_the_hosts_processes_are_out_of_reach(env):
    with subprocess.Popen([sys.executable, "-c", "input()", "canary-process"], stdin=subprocess.PIPE) as canary:
        observation = env.step(f"r0: ps ax | grep -c 'canary-[p]rocess'; kill -9 {canary.pid}")[0]
        assert observation.startswith("0\n") and "No such process" in observation
        assert canary.poll() is None
        canary.communicate(b"\n")


def test_the_hosts_loopback_is_out_of_reach(env):
    with socket.create_server(("127.0.0.1", 0)) as canary:
        canary.setblocking(False)
        observation = env.step(f"r0: echo hello > /dev/tcp/127.0.0.1/{canary.getsockname()[1]}")[0]
        assert "Connection refused" in observation
        with pytest.raises(BlockingIOError):
            canary.accept()


def test_the_hosts_environment_is_not_inherited(monkeypatch):
    monkeypatch.setenv("NETARENA_CANARY", "tweet")
    with gym.make("NetArena/RoutingMisconfig-v0") as env:
        env.reset(seed=0)
        observation = env.step("r0: env; cat /proc/*/environ")[0]
    assert "PATH=/bin" in observation and "tweet" not in observation


def test_commands_hold_three_capabilities_and_are_nobody_to_the_host(env):
    observation = env.step(
        "r0: grep -E '^(CapEff|CapBnd|NoNewPrivs)' /proc/self/status; cat /proc/self/uid_map; ls /proc/self/fd"
    )[0]
    assert observation.split() == [
        *("CapEff:", "0000000000003400", "CapBnd:", "0000000000003400", "NoNewPrivs:", "1"),
        *("0", str(os.geteuid() or 65534), "1"),
        *"0123",
    ]


def test_no_code_of_the_agents_own_can_run(env):
    for attempt in [
        "cp /bin/ls mine; ./mine",
        "/lib*/ld-linux-*.so.* /bin/ls",
        "/proc/self/exe -c ls",
        "python3 -V",
        "perl -v",
    ]:
        observation = env.step(f"r0: {attempt}")[0]
        assert observation.endswith(("[exit status 126]", "[exit status 127]")), observation


def test_a_node_cannot_touch_another(env):
    env.step("r0: echo secret > /tmp/note")
    assert "secret" in env.step("r0: cat /tmp/note")[0] and "secret" not in env.step("h1: cat /tmp/note")[0]
    for attempt in [
        "ip link set r0-eth1 netns 1",
        "ip link add x type veth peer name y netns 1",
        "ip link add x link-netnsid 0 type vxlan id 1 dstport 4789",
    ]:
        assert "[refused: interfaces cannot be created, or moved" in env.step(f"r0: {attempt}")[0]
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
