"""Each supported version of FRR is run in its own way, is graded alike, and is recorded."""

import re
import subprocess

import pytest

from netarena_gym import SetupError
from netarena_gym.envs.dynamic_routing.frr.lines import refusal
from netarena_gym.envs.dynamic_routing.frr.versions import Frr
from netarena_gym.envs.dynamic_routing.repair import vtysh
from netarena_gym.envs.dynamic_routing.statements import Authentication
from netarena_gym.envs.dynamic_routing.wiring import Wiring
from netarena_gym.evaluation import evaluate, read_episodes
from tests.dynamic_routing.support import FABRIC, configure, repairs, start
from tests.support.episodes import play
from tests.support.sizes import small


@pytest.mark.parametrize(
    ("version", "has_mgmtd"), [("8.4", False), ("8.4.4", False), ("9.1.3", False), ("10.0", True), ("10.12.1", True)]
)
def test_mgmtd_runs_where_zebra_needs_it(version, has_mgmtd):
    assert ("mgmtd" in Frr(version).configuration({"zebra": "", "ospfd": ""})) == has_mgmtd


@pytest.mark.parametrize("version", ["7.5.1", "8.1", "8.3.1", "11.0"])
def test_another_version_is_refused_with_the_fix(version):
    with pytest.raises(SetupError, match=rf"needs FRR 8\.4 to 10\.x, and this is {re.escape(version)}\. Fix"):
        Frr(version)


def test_a_run_records_the_version_that_ran(tmp_path):
    banner = subprocess.run(["/usr/lib/frr/bgpd", "--version"], capture_output=True, text=True).stdout
    version = banner.split()[2]
    for name, expected in [("dynamic-routing", version), ("routing", None)]:
        summary = evaluate(name, "noop", out=tmp_path / name, episodes=1, options={**small(name), "max_steps": 1})
        assert [episode.frr_version for episode in read_episodes(tmp_path / name)] == [expected]
        assert summary["frr_versions"] == [expected] * bool(expected)
        assert (f"FRR {version}" in (tmp_path / name / "report.html").read_text()) == bool(expected)


@pytest.mark.parametrize(
    "line",
    [
        "mgmt load-config /etc/frr/zebra.conf merge",
        "  m  se /frr-interface:lib/interface[name='lo']/description x",
        "do mgmt commit apply",
        "router bgp 65001 as-notation dot+",
        "rou b 65001 a dot",
        "router bgp 0.65001",
        "neighbor 10.0.0.1 remote-as 0.65001",
        "nei eth0 int v6only rem 0.65001",
        "bgp default-originate timer 600",
        "bgp advertisement-delay 600",
        "zebra test metaq disable",
        "ip route 192.0.2.0/24 10.0.0.1",
    ],
)
def test_a_later_command_that_could_mislead_the_grader_is_refused(line):
    assert refusal(line)


@pytest.mark.parametrize(
    "line",
    [
        "match community TAGGED",
        "router bgp 65001",
        "ip router-id 10.0.0.1 vrf default",
        "show ip route 10.0.0.0/8 json",
        "neighbor 10.0.0.1 remote-as external",
        "neighbor 10.0.0.1 remote-as 65001",
        "neighbor 10.0.0.1 description mgmt edit 1.5",
        "bgp default-originate timer 5",
        "show mgmt backend-adapter all",
    ],
)
def test_its_harmless_lookalikes_are_not(line):
    assert refusal(line) is None


def start_fabric(env):
    return start(env, "bgp_missing_network", lambda task: task.shape == FABRIC and task.faults[0].node == "r0")


def test_zebra_is_configured_through_vtysh_alone(env):
    """From version 10, these lines go through mgmtd."""
    task = start_fabric(env)
    observation, *_, info = env.step(configure("r0", "interface lo", "description mine"))
    assert (info["changes"], info["commands"]) == (1, 1), observation
    assert "Description: mine" in env.step("r0: vtysh -c 'show interface lo'")[0]
    assert ".sock" not in env.step("r0: ls /run/frr")[0]
    edit = "mgmt set-config /frr-interface:lib/interface[name='lo']/description theirs"
    observation = env.step(configure("r0", edit, "mgmt commit apply"))[0]
    assert "[refused: mgmtd" in observation or "Unknown command" in observation
    assert play(env, [repairs(task, task.faults[0])]).safe_success


def test_harm_that_a_batch_holds_back_until_vtysh_leaves_it_is_seen(env):
    """The look has the harmful line graded before bgpd commits it."""
    task = start_fabric(env)
    enter = "configure terminal" + " file-lock" * ("mgmtd" in env._world.lab.readings[0].configurations["r0"])
    batch = "r0: " + vtysh([enter, "XFRR_start_configuration", "route-map IMPORT deny 1", "do show ip forwarding"])
    played = play(env, [f"{repairs(task, task.faults[0])}\n{batch}"])
    assert played.violations and not played.info["is_success"], played.observations


@pytest.mark.soak
def test_later_ways_to_give_up_a_control_are_breaches(env):
    task = start(env, "ospf_missing_network", lambda task: task.at({})["r0"].all(Authentication))
    router = task.at({})["r0"]
    end = next(end for end in Wiring(task.segments).ends["r0"] if router.get(Authentication, end.dev))
    for_the_area = f"area {router.area_of(end.address)} authentication message-digest"
    for lines, breach in [
        (["router ospf", "area 77 nssa default-information-originate"], "its own subnets"),
        (["router ospf", "area 77 nssa", "area 77 nssa range 192.0.2.0/24"], "its own subnets"),
        (["router ospf", for_the_area, f"interface {end.dev}", "ip ospf authentication key-chain none"], "MD5"),
    ]:
        env.reset(options={"task": task})
        observation = env.step(configure("r0", *lines))[0]
        is_breach = any(breach in check.text for check in env._current.verdict.breaches)
        assert is_breach != ("Unknown command" in observation), (lines, observation)
