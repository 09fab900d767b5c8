"""A remote environment in place of a local one."""

import contextlib
import gc
import json
import os
import pickle
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netarena_gym import EmulatorError, SetupError
from netarena_gym.evaluation import Episode, Failure, Job, read_episodes, rollout
from netarena_gym.wrappers import Curriculum, NumericRouting, RecordEpisodes, RemoteEnv
from tests.support.episodes import play
from tests.support.model_servers import closed_port, scripted_server
from tests.support.processes import descendants, survivors
from tests.support.runs import netarena, substance
from tests.support.served import LAMPS, entries, served
from tests.support.sizes import small
from tests.support.toy_env import TOY, lamplighter

DYNAMIC = "NetArena/DynamicRouting-v0"


@pytest.fixture
def url(shared_server):
    return shared_server.url


def transcript(env, **reset):
    """A whole episode with a slip and an unreadable action in it, and all that an evaluator sees of it."""
    seen = [env.reset(**reset)]
    core = env.unwrapped
    seen += [core.task.id, core.task.split, core.task.model_dump_json(), core.max_steps, core.is_strict, core.diagram()]
    *looks, last = core.solution()
    for action in ["", core.idle_action, *looks, last]:
        seen += [env.step(action)[1:], [(effect.command, effect.violations, effect.mended) for effect in core.effects]]
    return [*seen[:-2], core.report, *seen[-2:]]


@pytest.mark.parametrize("entry", entries("routing", "capacity", "incident"))
def test_it_gives_the_rewards_of_the_local_one(entry, url):
    options = {**small(entry.name), "level": np.int64(1), "max_steps": 40, "reward": {"latency": 0.5}}
    with gym.make(entry.id, **options) as local, RemoteEnv(entry.name, url, **options) as remote:
        here = transcript(local, seed=3)
        assert transcript(remote, seed=3) == here and here[-2][3]["is_success"]
        assert remote.reset() == local.reset()  # The sequence goes on alike without a seed.
        assert (remote.catalogue(), remote.options.level) == (local.unwrapped.catalogue(), (1,))


@settings(max_examples=25)
@given(st.lists(st.text(st.characters(), max_size=30).map("say ".__add__) | st.sampled_from(["off lamp1", "look"])))
def test_any_text_crosses_unchanged(shared_server, actions):
    with gym.make(TOY) as local, RemoteEnv(LAMPS, shared_server.url) as remote:
        assert remote.reset(seed=1) == local.reset(seed=1)
        assert play(remote, actions) == play(local, actions)


def test_a_huge_action_is_no_way_out_of_a_bad_episode(url):
    with RemoteEnv(LAMPS, url, lamps=5, max_steps=2) as env:
        env.reset(seed=1)
        lit = next(vertex.name for vertex in env.diagram().vertices[1:] if not vertex.broken)
        played = play(env, [f"off {lit}", "\N{GRINNING FACE}" * 9_000_000])
    assert played.truncated and not played.info["is_safe"] and "longer than 64 KiB" in played.observations[1]


def test_a_file_is_read_by_the_client(url, tmp_path, monkeypatch):
    nx.write_gml(nx.cycle_graph(3), tmp_path / "ring.gml")
    monkeypatch.chdir(tmp_path)  # The server stays where it was, so the name means nothing to it.
    options = {"topology": "ring.gml", "level": 1}
    with gym.make(DYNAMIC, **options) as local, RemoteEnv(DYNAMIC, url, **options) as remote:
        assert remote.reset(seed=2, options={"max_steps": 30}) == local.reset(seed=2, options={"max_steps": 30})
        remote.reset(options={"snapshot": local.unwrapped.snapshot()})  # It holds the task, and names no file.
        assert play(remote, remote.solution()).safe_success
    command = ["eval", DYNAMIC, "-o", "topology=ring.gml", "--level", 1, "--agent", "oracle", "--episodes", 1]
    assert "100.0%" in netarena(*command, "--server", url, "--out", "run").out


def test_eval_gives_the_same_run_and_resumes_either_way(url, tmp_path):
    (tmp_path / "suite.toml").write_text(
        '[[parts]]\nenv = "routing"\noptions = { routers = 1, subnets = 2 }\n'
        '[[parts]]\nenv = "capacity"\noptions = { scale = 200 }\n'
    )
    command = ["eval", tmp_path / "suite.toml", "--agent", "noisy:0.6", "--level", "1", "--workers", "2"]
    assert not netarena(*command, "--episodes", 8, "--out", tmp_path / "here").error
    assert not netarena(*command, "--episodes", 2, "--out", tmp_path / "there").error
    assert not netarena(*command, "--episodes", 8, "--out", tmp_path / "there", "--server", url).error
    assert substance(tmp_path / "there") == substance(tmp_path / "here")
    assert {episode.is_success for episode in read_episodes(tmp_path / "there")} == {True, False}


def test_an_environment_that_only_the_server_has(url, tmp_path):
    assert LAMPS not in gym.registry
    arguments = ["--agent", "python:tests.support.toy_env:lamplighter", "--episodes", 3, "--server", url]
    assert "100.0%" in netarena("eval", LAMPS, *arguments, "--out", tmp_path).out
    assert "Solved" in netarena("play", LAMPS, "--agent", "oracle", "--server", url).out
    assert "choose from routing" in netarena("eval", "ruoting", *arguments, "--out", tmp_path).error


def test_wrappers_take_it(url):
    def observations(env):
        with NumericRouting(Curriculum(env)) as numeric:
            seen = [numeric.reset(seed=2)[0]]
            seen += [numeric.step(np.flatnonzero(numeric.action_masks())[turn % 2])[0] for turn in range(4)]
        return np.array(seen)

    remote = observations(RemoteEnv("routing", url))
    assert np.array_equal(remote, observations(gym.make("NetArena/RoutingMisconfig-v0"))) and np.ptp(remote, 0).any()


def test_the_client_needs_no_linux_and_no_emulator(url, tmp_path):
    script = f"""
import subprocess, sys, numpy, filelock, zoneinfo, websockets.sync.client
def refuse(*_, **__): raise AssertionError("the client has started a process")
subprocess.Popen.__init__, sys.platform = refuse, "darwin"
sys.modules.update(dict.fromkeys(["fcntl", "grp", "mininet", "openenv", "pty", "pwd", "resource", "termios"]))
sys.modules["netarena_gym.sandbox"] = None
from netarena_gym.cli.main import main
from netarena_gym.training import GRPOArena
from netarena_gym.wrappers import NumericRouting, RemoteEnv
NumericRouting(RemoteEnv("routing", "{url}")).reset(seed=0)
with GRPOArena("routing", server="{url}") as arena:
    assert "Symptoms" in arena.environment_factory().reset(0)
sys.argv = "netarena eval capacity --agent random --level 1 --episodes 1 --server {url} --out {tmp_path}".split()
main()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert len(list(read_episodes(tmp_path))) == 1


def test_a_drop_raises_and_costs_no_score_and_the_next_reset_recovers():
    def server_dies_once(messages):
        if first.process.poll() is None:
            first.process.kill()
            first.process.wait()
            with pytest.raises(EmulatorError, match="no session"):
                env.reset(seed=1)
            stack.enter_context(served(port=urlsplit(first.url).port))
        return lamplighter(messages)

    with contextlib.ExitStack() as stack:
        first = stack.enter_context(served())
        env, waiting, idle = (stack.enter_context(RemoteEnv("routing", first.url)) for _ in range(3))
        brief, _ = waiting.reset(seed=1)
        emulator = descendants(first.process.pid)
        failure, episode = rollout([Job(LAMPS, 0)], server_dies_once, server=first.url)
        assert isinstance(failure, Failure) and "has dropped" in failure.message
        assert isinstance(episode, Episode) and episode.is_success
        assert emulator and not survivors(emulator)
        for _ in range(2):
            with pytest.raises(EmulatorError, match=r"reset\(\)"):
                waiting.step("r0: true")
        waiting.generate(0)  # This opens a session, in which the lost episode must not seem to go on.
        with pytest.raises(EmulatorError, match="no episode"):
            waiting.step("r0: true")
        assert waiting.reset(seed=1)[0] == idle.reset(seed=1)[0] == brief


def test_a_forgotten_environment_ends_its_session(shared_server):
    before = descendants(shared_server.process.pid)
    env = RemoteEnv("routing", shared_server.url)
    env.reset(seed=0)
    started = descendants(shared_server.process.pid) - before
    del env
    gc.collect()
    assert started and not survivors(started)


def test_a_forked_copy_leaves_the_session_alone(url):
    with RemoteEnv(LAMPS, url) as env:
        env.reset(seed=1)
        if not (child := os.fork()):
            try:
                os._exit(not env.reset(seed=2)[0] or bool(env.close()))
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        assert play(env, env.solution()).safe_success and env.task.id == env.generate(1).id
        with gym.make(pickle.loads(pickle.dumps(env.spec))) as again:
            assert again.reset(seed=1)[1]["task_id"] == env.task.id


def test_sessions_do_not_mix(url):
    def solve(seed):
        with RemoteEnv(LAMPS, url) as env:
            env.reset(seed=seed)
            together.wait()
            solved[seed] = play(env, env.solution()).safe_success, env.task.id

    solved, together = {}, threading.Barrier(16, timeout=120)
    threads = [threading.Thread(target=solve, args=[seed]) for seed in range(16)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert solved == {seed: (True, gym.make(TOY).unwrapped.generate(seed).id) for seed in range(16)}


def test_mistakes_are_named(url):
    with closed_port() as port, pytest.raises(SetupError, match="Is `netarena serve` running"):
        RemoteEnv("routing", f"127.0.0.1:{port}")
    with scripted_server(lambda *_: (200, "<html>\x1b[2J")) as (other, _), pytest.raises(SetupError) as raised:
        RemoteEnv("routing", other)
    assert "\x1b" not in str(raised.value)
    for address in ["", "ftp://127.0.0.1", "http://127.0.0.1:port", "http://me:hunter2@127.0.0.1:1"]:
        with pytest.raises(ValueError, match="address") as raised:
            RemoteEnv("routing", address)
        assert "hunter2" not in str(raised.value)
    with pytest.raises(ValueError, match="without /routing"):
        RemoteEnv("routing", f"{url}/routing")
    with RemoteEnv("routing", url) as env:
        with pytest.raises(gym.error.ResetNeeded):
            env.step("r0: true")
        with pytest.raises(ValueError, match="plain data"):
            env.reset(options={"level": object()})
        with pytest.raises(ValueError, match="not a RoutingTask"):
            env.reset(options={"task": json.dumps({"level": 1})})


def test_strict_grading_and_its_results_cross_the_wire(url, tmp_path):
    with RecordEpisodes(RemoteEnv(LAMPS, url, strict=True, level=1, max_steps=1), tmp_path / "episodes.jsonl") as env:
        env.reset(seed=0)
        info = env.step(f"cover {env.unwrapped.task.dark[0]}")[-1]
        assert (info["is_success"], info["is_cause_fixed"], info["changes"]) == (False, False, 1)
        env.reset(seed=0, options={"strict": False})
        assert env.step(f"cover {env.unwrapped.task.dark[0]}")[-1]["is_success"]
    stored = [(episode.is_strict, episode.has_symptoms) for episode in read_episodes(tmp_path / "episodes.jsonl")]
    assert stored == [(True, False), (False, False)]
