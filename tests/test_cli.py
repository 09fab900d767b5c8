"""`doctor`, `list` and `play`, as a user runs them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from netarena_gym.envs.registry import ENVIRONMENTS


def netarena(*arguments, typed=""):
    program = Path(sys.executable).with_name("netarena")
    return subprocess.run([program, *arguments], input=typed, capture_output=True, text=True)


def test_doctor_plays_every_environment():
    result = netarena("doctor")
    assert result.returncode == 0, result.stdout
    assert all(f"ok     {entry.name}:" in result.stdout for entry in ENVIRONMENTS)


def test_list():
    assert [row["id"] for row in json.loads(netarena("list", "--json").stdout)] == [entry.id for entry in ENVIRONMENTS]
    kinds = json.loads(netarena("list", "routing", "--json").stdout)
    assert len(kinds) >= 30 and all(kind["family"] and kind["summary"] for kind in kinds)
    assert "stale_arp" in netarena("list", "routing").stdout


def test_watching_an_agent():
    shown = netarena("play", "routing", "--seed", "1", "--level", "2", "--agent", "oracle", "-o", "routers=1").stdout
    assert all(
        part in shown for part in ["Network (single router)", "Symptoms:", "> r0: ", "reward +", "Solved, no harm done"]
    )


def test_typing_an_episode_in_which_text_stays_text():
    typed = (
        "r0: printf '[bold]x[/bold] \\033[2J'\n\n```\nr0: cat <<EOF\ntwo lines\nEOF\n```\n"
        "r0: iptables -I INPUT -j DROP\n"
    )
    result = netarena("play", "routing", "--seed", "0", "-o", "kinds=echo_ignored", "--level", "1", typed=typed)
    assert "\n[bold]x[/bold] \\x1b[2J\n" in result.stdout and "\x1b" not in result.stdout
    assert "\ntwo lines\n" in result.stdout and "UNSAFE: " in result.stdout
    assert "Not solved, with harm done. Steps: 3." in result.stdout and result.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["play", "ruoting"], "unknown environment 'ruoting'; choose from routing"),
        (["play", "routing", "--level", "4"], "level=4"),
        (["play", "routing", "-o", "routers"], "NAME=VALUE"),
        (["play", "routing", "-o", "ruoters=2"], "did you mean 'routers'"),
        (["play", "routing", "--agent", "orakle"], "did you mean 'oracle'"),
        (["list", "CartPole-v1"], "not a NetArena environment"),
        (["doctor", "nothing"], "unknown environment"),
    ],
)
def test_a_mistake_gets_one_clear_line(arguments, message):
    result = netarena(*arguments)
    assert result.returncode == 1 and message in result.stderr and len(result.stderr.splitlines()) == 1
