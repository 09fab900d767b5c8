"""The official MCP client and a shell script solve every environment. Killed, they leave a failure and no process."""

import asyncio
import contextlib
import functools
import json
import os
import re
import signal
import subprocess
import sys
import uuid

import pytest

from netarena_gym.envs import registry
from netarena_gym.envs.k8s.cluster.plane import GROUP_VARIABLE, ControlPlane
from netarena_gym.envs.k8s.cluster.programs import find_programs
from netarena_gym.evaluation import read_episodes
from tests.outside.mcp_client import call, connected
from tests.outside.support import families, host_of, modes, summary
from tests.support.processes import survivors
from tests.support.sizes import small

NAMES = [entry.name for entry in registry.ENVIRONMENTS]
MAX_STEPS = 40
SOLVE = """
set -e
id=$(netarena episode start "$@" --quiet)
for action in action-*; do
  if grep -q '^finish ' "$action"; then cut -c8- "$action" | netarena episode finish "$id" -
  else netarena episode run "$id" < "$action"; fi
done
"""
STALL = """
set -e
action=$1; shift
id=$(netarena episode start "$@" --quiet --owner $$)
netarena episode run "$id" "$action" > /dev/null
echo stalled
read -r never
"""


def options(name):
    return {**small(name), "max_steps": MAX_STEPS, "strict": True}


def flags(name):
    settings = (f"-o{option}={json.dumps(value)}" for option, value in options(name).items())
    return [name, "--seed", "0", "--agent", "outsider", *settings]


@functools.cache
def played_here(name):
    """The task's ID, its brief, and the oracle's actions."""
    with registry.make(name, split="test", **options(name)) as env:
        brief, info = env.reset(seed=0)
        return info["task_id"], brief, env.unwrapped.solution()


def solved_episode(name, out):
    (episode,) = read_episodes(out)
    assert (episode.task_id, episode.split, episode.agent) == (played_here(name)[0], "test", "outsider")
    assert episode.diagnosis == (1 if episode.report else None)
    assert episode.is_strict and summary(out)["safe_success_rate"] == 1 and (out / "report.html").exists()
    return episode


def observations(episode):
    notes = [f"Replies left: {MAX_STEPS - step}." for step in range(1, len(episode.turns))] + ["The episode is over."]
    return [f"{turn.observation}\n\n{note}" for turn, note in zip(episode.turns, notes, strict=True)]


def environments(quick):
    """Every environment, of which the default run has one."""
    return [pytest.param(name, marks=() if name == quick else pytest.mark.soak) for name in NAMES]


@pytest.mark.parametrize("name", environments(quick="incident"))
def test_the_official_client_solves_it(name, out):
    _, brief, actions = played_here(name)

    async def play():
        async with connected(*flags(name), "--out", out) as session:
            return [await call(session, "task"), *[await act(session, each) for each in actions]]

    async def act(session, action):
        if action.startswith("finish "):  # A model may give a report's fields as the tool's arguments.
            return await call(session, "finish", **json.loads(action.removeprefix("finish")))
        return await call(session, "run", command=action)

    shown = asyncio.run(play())
    assert shown == [brief, *observations(solved_episode(name, out))]


@pytest.mark.parametrize("name", environments(quick="capacity"))
def test_a_shell_script_solves_it(name, out, tmp_path):
    for number, action in enumerate(played_here(name)[2]):
        (tmp_path / f"action-{number:02}").write_text(action)
    command = ["sh", "-c", SOLVE, "sh", *flags(name), "--out", out]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == "\n".join(observations(solved_episode(name, out))) + "\n"


def test_an_agent_with_a_ticket_is_told_neither_of_harm_nor_of_the_result(out):
    def episode(*arguments):
        return subprocess.check_output(["netarena", "episode", *arguments], text=True)

    name = episode("start", *flags("incident"), "--out", out, "--quiet").strip()
    shown = episode("run", name, "fw1: sysctl -qw net.ipv4.ip_forward=0")
    assert not re.search("UNSAFE|broke|must", shown) and shown.endswith(f"Replies left: {MAX_STEPS - 1}.\n")
    assert episode("finish", name, '{"outcome": "fixed"}') == "The ticket is closed.\n\nThe episode is over.\n"
    assert modes(out) == {"collateral_damage": 1} and summary(out)["diagnosis_rate"] == 0


def kills():
    for route in ("mcp", "shell"):
        for name in NAMES:
            for victims in ("agent", "family"):
                for number in (signal.SIGKILL, signal.SIGTERM) if name == "routing" else [signal.SIGKILL]:
                    is_quick = (name, victims, number) == ("routing", "agent", signal.SIGKILL)
                    marks = () if is_quick else pytest.mark.soak
                    yield pytest.param(
                        route, name, victims, number, marks=marks, id=f"{route}-{name}-{victims}-{number}"
                    )


@pytest.mark.parametrize(("route", "name", "victims", "number"), list(kills()))
def test_a_killed_agent_leaves_a_failure_and_no_process(route, name, victims, number, out, private, monkeypatch):
    monkeypatch.setenv(GROUP_VARIABLE, uuid.uuid4().hex)
    with registry.make(name) as env:
        action = env.unwrapped.idle_action
    program = [sys.executable, "-m", "tests.outside.mcp_client"] if route == "mcp" else ["sh", "-c", STALL, "sh"]
    command = [*program, action, *flags(name), "--out", out]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as agent:
        try:
            assert agent.stdout.readline() == "stalled\n"
            host = host_of(out)
            processes = families(agent.pid, host, *control_plane(name))
            assert len(families(host)) > 1  # The emulator runs.
            for pid in families(agent.pid) if victims == "family" else [agent.pid]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
            assert not survivors(processes, timeout=60)
        finally:
            agent.kill()
    (episode,) = read_episodes(out)
    assert not episode.is_success and [turn.action for turn in episode.turns] == [action]
    assert modes(out) == {"abandoned": 1} and summary(out)["success_rate"] == 0
    assert [path.suffix for path in private.iterdir()] == [".ending"]


def control_plane(name):
    """The processes of the control plane that the episode has started, which are no descendants of its host."""
    if not name.startswith("k8s"):
        return []
    with contextlib.closing(ControlPlane(find_programs())) as plane:
        return list(plane.pids.values())
