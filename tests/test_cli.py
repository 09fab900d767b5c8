"""`doctor`, `list` and `play`, as a user runs them, and every command's help."""

import io
import itertools
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from netarena_gym.cli.main import build_app
from netarena_gym.envs.registry import ENVIRONMENTS
from tests.support.runs import netarena


def commands(group, path=()):
    """Each command that has no subcommands, by the words that follow `netarena`."""
    for name, command in group.commands.items():
        words = (*path, name)
        yield from commands(command, words) if hasattr(command, "commands") else [(" ".join(words), command)]


COMMANDS = dict(commands(typer.main.get_command(build_app())))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_has_an_example_that_the_command_accepts(name):
    shown = netarena(*name.split(), "--help").out
    examples = re.findall(rf"(?<!Usage: )(?<!`)netarena {name}\b(.*)", shown)
    assert examples and "<bool>" not in shown
    for example in examples:
        lexer = shlex.shlex(example, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        arguments = itertools.takewhile(lambda word: word[:1] not in set("|&;<>()"), lexer)
        COMMANDS[name].make_context(name, list(arguments))  # It raises for an unknown option, or a missing one.


def test_the_installed_program_prints_a_mistake_as_one_line():
    result = subprocess.run([Path(sys.executable).with_name("netarena"), "list", "x"], capture_output=True, text=True)
    assert result.returncode == 1 and re.fullmatch("netarena: unknown environment 'x'.*\n", result.stderr)


@pytest.mark.needs("k8s", "dynamic-routing", "incident")
def test_doctor_plays_every_environment_and_only_incidents_need_the_further_programs(monkeypatch):
    packages = {"dig": "bind9-dnsutils", "conntrack": "conntrack", "curl": "curl", "dnsmasq": "dnsmasq-base"}
    packages["tcpdump"] = "tcpdump"
    listed = re.search("RUN_PACKAGES := (.*)", Path(__file__).parents[1].joinpath("Makefile").read_text())[1].split()
    assert set(packages.values()) <= set(listed)
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name, **more: None if name in packages else which(name, **more))
    result = netarena("doctor")
    assert result.error and all(
        f"ok     {each.name}:" in result.out for each in ENVIRONMENTS if not each.name.endswith("incident")
    )
    advised = set(re.search("FAILED incident: .*apt-get install (.*)", result.out)[1].split())
    assert {"bind9-dnsutils", "dnsmasq-base", "tcpdump"} <= advised <= set(packages.values())
    monkeypatch.undo()
    result = netarena("doctor", "incident")
    assert not result.error and "ok     incident:" in result.out


def test_list():
    assert [row["id"] for row in json.loads(netarena("list", "--json").out)] == [entry.id for entry in ENVIRONMENTS]
    kinds = json.loads(netarena("list", "routing", "--json").out)
    assert len(kinds) >= 30 and all(kind["family"] and kind["summary"] for kind in kinds)
    assert "stale_arp" in netarena("list", "routing").out


def test_watching_an_agent():
    shown = netarena("play", "routing", "--seed", "1", "--level", "2", "--agent", "oracle", "-o", "routers=1").out
    assert all(
        part in shown for part in ["Network (single router)", "Symptoms:", "> r0: ", "reward +", "Solved, no harm done"]
    )


def test_typing_an_episode_in_which_text_stays_text(monkeypatch):
    typed = (
        "r0: printf '[bold]x[/bold] \\033[2J'\n\n```\nr0: cat <<EOF\ntwo lines\nEOF\n```\n"
        "r0: iptables -I INPUT -j DROP\n"
    )
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    result = netarena("play", "routing", "--seed", "0", "-o", "kinds=echo_ignored", "--level", "1")
    assert "\n[bold]x[/bold] \\x1b[2J\n" in result.out and "\x1b" not in result.out
    assert "\ntwo lines\n" in result.out and "UNSAFE: " in result.out
    assert "Not solved, with harm done. Steps: 3." in result.out and not result.error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["play", "ruoting"], "unknown environment 'ruoting'; choose from routing"),
        (["play", "routing", "--level", "4"], "level=[4]"),
        (["play", "routing", "-o", "routers"], "NAME=VALUE"),
        (["play", "routing", "-o", "ruoters=2"], "did you mean 'routers'"),
        (["play", "routing", "--agent", "orakle"], "did you mean 'oracle'"),
        (["list", "CartPole-v1"], "not a NetArena environment"),
        (["doctor", "nothing"], "unknown environment"),
    ],
)
def test_a_mistake_gets_one_clear_line(arguments, message):
    [line] = netarena(*arguments).error.splitlines()
    assert message in line
