"""Environments in host processes play as local ones do, and leave nothing behind."""

import contextlib
import os
import signal
import socket
import subprocess
import sys

import gymnasium as gym
import pytest

from netarena_gym import EmulatorError, SetupError
from netarena_gym.agents import ScriptedAgent, make_agent
from netarena_gym.envs import registry
from netarena_gym.envs.routing.env import RoutingEnv
from netarena_gym.envs.routing.faults import CATALOG
from netarena_gym.evaluation import Job, rollout
from netarena_gym.evaluation.pool import Environments, play
from netarena_gym.remote.env import RemoteEnv
from netarena_gym.remote.process_env import ProcessEnv
from netarena_gym.remote.processes import VARIABLE, Processes
from netarena_gym.training.runner import EnvPool, EpisodeRunner
from tests.support.processes import command_line, descendants, survivors
from tests.support.served import entries, served
from tests.support.sizes import small


@pytest.fixture(autouse=True)
def two_processes(monkeypatch):
    monkeypatch.setenv(VARIABLE, "2")


@contextlib.contextmanager
def hosted():
    """The environments of a second user, for whom the caller's own process is taken."""
    processes = Processes()
    with processes.place(), Environments(processes=processes) as environments:
        yield environments


def hosts(pid=None):
    return [each for each in descendants(pid) if "process_host" in command_line(each)]


def timeless(episode):
    return episode.model_dump(exclude={"seconds", "turns"}), [turn.reward for turn in episode.turns]


@pytest.mark.parametrize("entry", entries("routing"))
def test_an_episode_is_the_local_one(entry):
    jobs = [(Job(entry.name, 3, small(entry.name)), make_agent(name)) for name in ("oracle", "noisy:1")]
    jobs.append((jobs[0][0], make_agent("oracle", reasons=True)))
    with Environments() as local, hosted() as elsewhere:
        for job, agent in jobs:
            one, other = (play(job, agent, each) for each in (local, elsewhere))
            assert timeless(one) == timeless(other)
        assert isinstance(elsewhere.get(entry.name, {}), ProcessEnv) and hosts()
    assert not hosts()


def test_errors_are_the_local_ones_and_a_dead_host_costs_one_episode():
    before = descendants()
    with hosted() as environments:
        with pytest.raises(ValueError, match="unknown reward weight 'x'"):
            environments.get("routing", {"reward": {"x": 1}})
        env = environments.get("routing", {})
        with pytest.raises(gym.error.ResetNeeded):
            env.step("r0: ip route")
        with pytest.raises(ValueError, match="unknown option 'ruters'"):
            env.reset(options={"ruters": 1})
        assert not hasattr(env, "nothing")
        brief, _ = env.reset(seed=0, options=small("routing"))
        (host,) = hosts()
        its_own = descendants(host)
        os.kill(host, signal.SIGKILL)
        assert its_own and not survivors(its_own)
        for _ in range(2):
            with pytest.raises(EmulatorError, match="host process has died"):
                env.step("r0: ip route")
        assert env.reset(seed=0, options=small("routing"))[0] == brief
    assert descendants() == before


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_neither_a_forked_child_nor_a_default_timeout_disturbs_an_episode():
    socket.setdefaulttimeout(0.01)
    try:
        with hosted() as environments:
            env = environments.get("routing", {})
            socket.setdefaulttimeout(None)
            env.reset(seed=0, options={**small("routing"), "kinds": {"echo_ignored": 1}.keys()})
            if not (child := os.fork()):
                try:
                    env.reset(seed=1, options=small("routing"))
                    environments.close()
                    os._exit(0)
                finally:
                    os._exit(1)
            assert os.waitpid(child, 0)[1] == 0
            assert [env.step(action)[4]["is_success"] for action in env.solution()][-1]
            assert env.task.kinds == ("echo_ignored",) and env.metadata["render_modes"]
    finally:
        socket.setdefaulttimeout(None)


def test_a_host_ends_with_its_parent():
    script = """
import time
from netarena_gym.remote.processes import Processes
processes = Processes()
with processes.place(), processes.place() as place:
    place.make("routing").reset(seed=0, options={"level": 1})
    print(flush=True)
    time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        started, host = descendants(parent.pid), hosts(parent.pid)
        parent.kill()
    assert host and not survivors(started)


def test_an_environment_with_a_users_own_kind_stays_in_the_callers_process(monkeypatch):
    monkeypatch.setitem(CATALOG, "mine", type("Mine", (), {"__module__": "__main__"}))
    with hosted() as environments:
        assert isinstance(environments.get("routing", {}).unwrapped, RoutingEnv) and not hosts()


def test_a_long_run_uses_a_host_unless_its_agent_is_a_users_script():
    class Own(ScriptedAgent):
        def script(self, env, rng):
            return env.solution()

    jobs = [Job("routing", seed, small("routing")) for seed in range(32)]
    for agent, count, uses_a_host in [("oracle", 32, True), ("oracle", 31, False), (Own(), 32, False)]:
        with contextlib.closing(rollout(jobs[:count], agent, workers=2)) as episodes:
            assert next(episodes).is_success and bool(hosts()) == uses_a_host
    assert not survivors(hosts())


def test_a_groups_task_is_drawn_once(monkeypatch):
    drawn, generate = [], RoutingEnv.generate
    monkeypatch.setattr(RoutingEnv, "generate", lambda *given: drawn.append(given[1]) or generate(*given))
    with registry.make("routing") as env:
        briefs = {seed: env.reset(seed=seed, options=small("routing"))[0] for seed in (5, 6)}
    drawn.clear()
    with EnvPool() as pool:
        for seed, brief in briefs.items():
            with contextlib.ExitStack() as stack:
                group = [
                    stack.enter_context(EpisodeRunner(pool, Job("routing", seed, small("routing")))) for _ in "abc"
                ]
                assert [runner.start() for runner in group] == [brief] * 3
        assert hosts()
    assert drawn == [5, 6] and not hosts()


def test_a_server_spreads_its_sessions():
    with served("routing") as server, RemoteEnv("routing", server.url) as one:
        assert not hosts(server.process.pid)
        with RemoteEnv("routing", server.url) as other:
            assert one.reset(seed=1, options=small("routing")) == other.reset(seed=1, options=small("routing"))
            assert one.solution() == other.solution() and one.task == other.task
            with pytest.raises(ValueError, match="unknown option 'ruters'"):
                other.reset(options={"ruters": 1})
            assert (host := hosts(server.process.pid))
        assert not survivors(host)


@pytest.mark.parametrize("value", ["0", "many", "-1", "1e9"])
def test_a_bad_number_of_processes_is_refused(monkeypatch, value):
    monkeypatch.setenv(VARIABLE, value)
    with pytest.raises(SetupError, match=f"{VARIABLE} is '{value}'"):
        Processes()
