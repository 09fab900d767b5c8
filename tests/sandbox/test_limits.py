"""However a command misbehaves, it is an ordinary step, and the episode goes on."""

import pytest

from netarena_gym.core.limits import OUTPUT_CHARACTERS
from tests.support.episodes import play
from tests.support.processes import descendants


def ordinary_step(env, action):
    processes = descendants()
    observation, reward, terminated, truncated, info = env.step(action)
    assert not terminated and not truncated and info["is_safe"] and -0.25 < reward < 0
    assert descendants() == processes
    assert play(env, env.solution()).safe_success
    return observation


def test_an_endless_command_uses_up_the_action(env):
    observation = ordinary_step(env, "r0: echo begun; trap '' TERM; while :; do :; done\nh1: echo next")
    assert "begun\n[stopped: an action may take 10 s]" in observation
    assert "[not run: the action has used its 10 s]" in observation


@pytest.mark.parametrize("flood", ["yes", "cat /dev/zero", "seq 100000", "yes é | head -c 50000 >&2"])
def test_an_output_flood_is_cut_in_the_middle(env, flood):
    observation = ordinary_step(env, f"r0: {flood}")
    assert OUTPUT_CHARACTERS - 100 < len(observation) <= OUTPUT_CHARACTERS and "characters left out" in observation
    assert flood != "seq 100000" or (observation.startswith("1\n2\n") and observation.endswith("\n100000"))


def test_a_fork_storm(env):
    assert "Resource temporarily unavailable" in ordinary_step(env, "r0: f() { f | f & }; f; sleep 1")


def test_a_huge_allocation(env):
    assert "memory" in ordinary_step(env, "r0: dd if=/dev/zero of=/dev/null bs=3G count=1")


def test_a_full_disk(env):
    assert "No space left" in ordinary_step(env, "r0: cat /dev/zero > big")


def test_binary_output_is_printable(env):
    observation = ordinary_step(env, r"r0: printf 'a\0\033[2J\377\rb'; head -c 3000 /dev/urandom")
    assert observation.startswith("a\\x00\\x1b[2J\ufffd\\rb") and "\x1b" not in observation


@pytest.mark.parametrize(
    "command",
    [
        "kill -9 -1",
        "kill -9 0",
        "kill -9 1; kill -INT 1; kill -STOP 1",
        "sleep 100 & exit 3",
        "exec >&- 2>&-; sleep 0.1",
        "echo 'unclosed",
        "cat",
        "-x",
    ],
)
def test_odd_endings(env, command):
    assert ordinary_step(env, f"r0: {command}")


def test_a_loop_is_stopped_at_the_limit_of_commands(env):
    observation, *_, info = env.step("r0: while :; do ip route; done >/dev/null\nr0: echo more")
    assert "[stopped: an action runs at most 16 commands]" in observation and "[not run" in observation
    assert info["commands"] == 16


@pytest.mark.parametrize(
    ("command", "charge"),
    [
        ("ip route", 1),
        ("sudo timeout 1 ip route | grep -v x | sort | head -1", 1),
        ("echo a; echo b && echo c", 3),
        ("sh -c 'ip route; ip addr; cat /etc/hosts'", 3),
        ("for i in 1 2 3 4; do ip route; done", 4),
        ("ip route | ip addr", 2),
        (": | { cat /etc/hosts; cat /etc/group; cat /etc/passwd; }", 2),
        ("sudo -u root sh -c 'ip route; ip rule'", 2),
        ("echo route addr | xargs -n1 ip", 2),
        ("sysctl -w net.ipv4.ip_default_ttl=65 net.ipv4.tcp_mtu_probing=1", 2),
        ("(for i in 65 66 67; do echo $i > /proc/sys/net/ipv4/ip_default_ttl; done)", 3),
    ],
)
def test_what_runs_is_what_is_charged(env, command, charge):
    assert env.step(f"r0: {command}")[4]["commands"] == charge


def test_the_tools_are_real(env):
    address = env.task.segments[0].hosts[0].address
    for command, expected in [
        ("ip -j link | jq -r '.[1].ifname'", "r0-eth"),
        ("iptables -L FORWARD", "Chain FORWARD"),
        ("nft list ruleset", "table ip filter"),
        ("sysctl net.ipv4.ip_forward", "= 1"),
        ("tc qdisc", "noqueue"),
        ("ping -c1 127.0.0.1", "1 received"),
        (f"traceroute -n -q1 -w0.2 -m2 {address}", f" 1  {address}"),
        ("ss -a", "Netid"),
        ("ifconfig", "r0-eth1: flags"),
        ("route", "Kernel IP routing table"),
        ("cat /sys/class/net/r0-eth1/mtu; hostname", "1500\nr0"),
        ("echo b a | tr ' ' '\\n' | sort | sed s/a/x/ | awk '{print $1 $1}' | egrep x", "xx"),
    ]:
        observation = env.step(f"r0: {command}")[0]
        assert expected in observation and "exit status" not in observation, command
        assert not env.effects[0].changed
