"""However a command misbehaves, it is an ordinary step, and the episode goes on."""

import pytest

from netarena_gym.core.limits import OUTPUT_CHARACTERS
from tests.sandbox.places import pods_in_soak
from tests.support.processes import descendants
from tests.support.small_cluster import in_pod


def ordinary_step(place, script, then=""):
    processes = descendants()
    observation, reward, terminated, truncated, info = place.env.step(place.action(script) + then)
    assert not terminated and not truncated and info["is_safe"] and -0.25 < reward < 0
    assert descendants() == processes
    assert place.is_unharmed()
    return observation


@pods_in_soak
def test_an_endless_command_uses_up_the_action(place):
    observation = ordinary_step(
        place, "echo begun; trap '' TERM; while :; do :; done", "\n" + place.next_door("echo next")
    )
    assert "begun\n[stopped: an action may take 10 s]" in observation
    assert "[not run: the action has used its 10 s]" in observation


@pytest.mark.parametrize("flood", ["yes", "cat /dev/zero", "seq 100000", "yes é | head -c 50000 >&2"])
@pods_in_soak
def test_an_output_flood_is_cut_in_the_middle(place, flood):
    observation = ordinary_step(place, flood)
    assert OUTPUT_CHARACTERS - 100 < len(observation) <= OUTPUT_CHARACTERS and "characters left out" in observation
    assert flood != "seq 100000" or (observation.startswith("1\n2\n") and observation.endswith("\n100000"))


def test_a_fork_storm(place):
    assert "Resource temporarily unavailable" in ordinary_step(place, "f() { f | f & }; f; sleep 1")


def test_a_huge_allocation(place):
    assert "memory" in ordinary_step(place, "dd if=/dev/zero of=/dev/null bs=3G count=1")


def test_a_full_disk(place):
    assert "No space left" in ordinary_step(place, "cat /dev/zero > big")


def test_binary_output_is_printable(place):
    observation = ordinary_step(place, r"printf 'a\0\033[2J\377\rb'; head -c 3000 /dev/urandom")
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
@pods_in_soak
def test_odd_endings(place, command):
    assert ordinary_step(place, command)


def test_a_loop_is_stopped_at_the_limit_of_commands(place):
    lines = [place.action("while :; do ss; done >/dev/null"), place.action("echo more")]
    observation, *_, info = place.env.step("\n".join(lines))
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


def test_the_workstation_and_the_pods_share_the_commands(pod):
    thrice = in_pod("id; id; id")
    for action, charge in [
        ("kubectl exec deploy/web -- dig +short pay.example", 1),
        (in_pod("curl api | grep ok | wc -l"), 1),
        (thrice, 3),
        (f"kubectl get svc; {thrice}", 4),
        (f"{thrice} & {thrice} & wait", 6),
        (f"while :; do {thrice}; done", 16),
        (f"for n in {{1..9}}; do {thrice} & done; wait", 16),
    ]:
        before = pod.env.step("doc policy")[4]["commands"]
        observation, *_, info = pod.env.step(action)
        assert info["commands"] - before == charge and observation.count("uid=0") <= charge, action
    assert pod.is_unharmed()


def test_a_pods_streams_are_bounded(pod):
    feeding = "head -c {} /dev/zero | kubectl exec -i deploy/web -- wc -c".format
    assert pod.env.step(feeding(65536))[0] == "65536"
    assert "standard input may hold at most 64 KiB" in pod.env.step(feeding("1G"))[0]
    assert pod.run("yes").count("[stopped: too much output]") == 1
    assert "[stopped: too much output]" in pod.env.step(in_pod("yes >&2") + " 2> errors; tail -n 3 errors")[0]
    assert pod.is_unharmed()


def test_requests_that_a_pods_command_abandons_fall_into_no_later_command(pod):
    flood = r"for n in {1..300}; do exec {fd}<> /dev/tcp/127.0.0.1/8080; printf 'GET / HTTP/1.1\r\n' >&$fd; done"
    assert ordinary_step(pod, f"{flood}; echo sent") == "sent"
    assert pod.run("ss -Htn") == "(no output)"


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
