"""What every registered environment promises. A new one is tested by being registered."""

import json
import os
import re
import signal
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import netarena_gym
from netarena_gym.envs.registry import ENVIRONMENTS
from tests.support.episodes import play
from tests.support.processes import descendants, survivors
from tests.support.sizes import small
from tests.support.soak import soak

INFO_TYPES = {
    "is_success": bool,
    "is_safe": bool,
    "is_cause_fixed": bool,
    "changes": int,
    "valid_action": bool,
    "commands": int,
    "level": int,
    "task_id": str,
    "violations": tuple,
    "reward_terms": dict,
}
ECHO = {
    "routing": "r0: echo {}",
    "dynamic-routing": "r0: echo {}",
    "buildout": "r0: echo {}",
    "incident": "fw1: echo {}",
    "k8s": "echo {}",
    "k8s-incident": "echo {}",
    "capacity": "print('{}')",
}
# Each changes one setting to a value from the clock, and harms nothing.
BY_THE_CLOCK = {
    "routing": "r0: ip route add blackhole 192.0.2.0/24 metric 1$(date +%N)",
    "dynamic-routing": "r0: vtysh -c 'configure' -c \"ip prefix-list p$(date +%N) permit 192.0.2.0/24\"",
    "buildout": "r0: ip route add blackhole 192.0.2.0/24 metric 1$(date +%N)",
    "incident": "fw1: ip route add blackhole 192.0.2.0/24 table 77 metric 1$(date +%N)",
    "k8s": "kubectl create service clusterip extra$(date +%N) --tcp=80",
    "k8s-incident": "kubectl create configmap extra$(date +%N) --from-literal=a=b",
    "capacity": "import time\ngraph.nodes[min(graph)]['seen'] = time.time_ns()",
}


@pytest.fixture(scope="module", params=ENVIRONMENTS, ids=lambda entry: entry.name)
def entry(request):
    return request.param


@pytest.fixture(scope="module")
def env(entry):
    with gym.make(entry.id, render_mode="ansi", **small(entry.name)) as made:
        yield made


@pytest.fixture(scope="module")
def usual(entry):
    """The options that undo those of `env`, for an episode of any level and of the usual size."""
    return {**dict.fromkeys(small(entry.name)), "level": [1, 2, 3]}


@pytest.fixture(scope="module")
def briefs(env):
    return tuple(env.reset(seed=seed)[0] for seed in (1, 2))


def assert_info(env, info, reward):
    of_the_report = {"diagnosis": float} if env.unwrapped.finish_action else {}
    assert {key: type(value) for key, value in info.items()} == INFO_TYPES | of_the_report
    terms = info["reward_terms"]
    assert {name: type(value) for name, value in terms.items()} == dict.fromkeys(
        ["correctness", "safety", "latency", "format"], float
    )
    assert sum(terms.values()) == pytest.approx(reward)


def test_gymnasium_checker_has_no_complaint(env):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env.unwrapped)


@pytest.mark.parametrize("level", [soak(1), 2, soak(3)])
def test_solution_succeeds_safely_with_the_promised_info(env, usual, level):
    _, info = env.reset(seed=level, options={**usual, "level": level})
    assert_info(env, info, 0)
    assert (info["level"], info["is_success"], info["task_id"]) == (level, False, env.unwrapped.task.id)
    total, ends, reads = 0, [], 0
    for action in env.unwrapped.solution():
        observation, reward, terminated, truncated, info = env.step(action)
        assert_info(env, info, reward)
        assert info.get("diagnosis", terminated) == terminated
        assert observation in env.observation_space
        assert info["valid_action"] and not truncated
        total += reward
        ends.append(terminated)
        reads += sum(effect.commands for effect in env.unwrapped.effects if effect.only_reads)
    assert ends == [False] * (len(ends) - 1) + [True]
    assert info["is_success"] and info["is_safe"]
    cost = info["commands"] - 0.8 * reads * env.unwrapped.is_strict
    assert total == pytest.approx(1 - 0.25 * cost / (cost + 20))
    assert env.step(env.unwrapped.idle_action)[1:3] == (0.0, True)


def test_doing_nothing_is_safe_and_runs_out_of_steps(env):
    env.reset(seed=4, options={"max_steps": 3})
    played = play(env, [env.unwrapped.idle_action] * 5)
    assert len(played.rewards) == 3 and played.truncated and not played.terminated
    assert played.info["is_safe"] and played.info["valid_action"] and not played.info["is_success"]


@pytest.mark.parametrize("actions", [["", " \n", "<think>hm</think>"], ["x" * 70_000, "\0", "\ud800"]], ids=range(2))
def test_unreadable_action_is_an_ordinary_step(env, actions):
    env.reset(seed=4)
    for count, action in enumerate(actions, start=1):
        observation, reward, terminated, truncated, info = env.step(action)
        assert env.unwrapped.action_format in observation
        assert (terminated, truncated, info["valid_action"], info["commands"]) == (False, False, False, count)
        assert reward < info["reward_terms"]["format"] < 0


def test_actions_are_read_as_models_write_them_and_of_several_blocks_the_last_runs(env, entry):
    command = ECHO[entry.name].format("héllo→世界")
    env.reset(seed=4)
    for action in [
        command,
        f"```\n{command}\n```",
        f"Let me look first.\r\n```bash\r\n{command}\r\n```\r\nThat should tell us.",
        f"<think>\n```\n{ECHO[entry.name].format('no')}\n```\n</think>\n{command}",
        f"Thought: I should look.\nAction: {command}",
    ]:
        observation, *_, info = env.step(action)
        assert info["valid_action"] and observation.splitlines()[0] == "héllo→世界", action
    first, last = (ECHO[entry.name].format(word) for word in ("first", "second"))
    observation = env.step(f"```\n{first}\n```\nThen:\n```\n{last}\n```")[0]
    assert observation.splitlines()[:2] == ["second", "[only the last of 2 blocks of commands was run]"]


def test_a_task_replays_from_its_json(env):
    brief, info = env.reset(seed=5)
    task, solution = env.unwrapped.task, env.unwrapped.solution()
    rewards = play(env, solution).rewards
    env.reset(seed=6)
    assert env.unwrapped.task.id != task.id
    for stored in (task, task.model_dump_json(), json.loads(task.model_dump_json())):
        assert env.reset(options={"task": stored}) == (brief, info)
        assert env.unwrapped.solution() == solution
    assert play(env, solution).rewards == rewards


def test_an_episode_goes_on_from_its_snapshot(env, entry):
    env.reset(seed=5, options={"strict": True, "max_steps": 4})
    before = play(env, ["", re.sub(r"\$\(date \+%N\)|time.time_ns\(\)", "7", BY_THE_CLOCK[entry.name])])
    snapshot = json.loads(json.dumps(env.unwrapped.snapshot(), sort_keys=True))
    after = play(env, [BY_THE_CLOCK[entry.name]])
    digest = env.unwrapped.snapshot()["digest"]
    observation, info = env.reset(options={"snapshot": snapshot})
    assert_info(env, info, 0)
    assert (observation, info["commands"]) == (before.observations[-1], before.info["commands"]) and info["changes"]
    again = play(env, [BY_THE_CLOCK[entry.name]])
    assert env.unwrapped.is_strict and (again.rewards, again.info) == (after.rewards, after.info)
    assert env.unwrapped.snapshot()["digest"] != digest  # The clock has moved on, and nothing but the setting shows it.
    assert env.step("")[3]


@pytest.mark.soak
def test_a_setting_that_came_from_the_clock_cannot_be_replayed(env, entry):
    env.reset(seed=5)
    assert env.step(BY_THE_CLOCK[entry.name])[4]["changes"]
    with pytest.raises(netarena_gym.ReplayError, match=r"after step 1, .*settings.* clock"):
        env.reset(options={"snapshot": env.unwrapped.snapshot()})


@pytest.mark.parametrize("seeds", [12, pytest.param(40, marks=pytest.mark.soak)])
def test_splits_share_no_structure(env, usual, seeds):
    def structures(split):
        tasks = [env.unwrapped.generate(seed, {**usual, "split": split}) for seed in range(seeds)]
        return {json.dumps(task.structure(), sort_keys=True) for task in tasks}

    train, test = structures("train"), structures("test")
    assert len(train) > seeds / 2 and len(test) > seeds / 2 and not train & test


@pytest.mark.parametrize("at_most", [pytest.param(10, id="spread"), soak(1000, id="all")])
def test_each_kind_can_be_asked_for_in_both_splits(env, usual, at_most):
    kinds = list(env.unwrapped.catalogue())
    for kind in kinds[:: 1 + len(kinds) // at_most]:
        for split in ("train", "test"):
            assert set(env.unwrapped.generate(0, {**usual, "kinds": [kind], "split": split}).kinds) == {kind}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levle": 1}, "levle.*level"),
        ({"level": 4}, "level=4.*1, 2, 3"),
        ({"level": True}, "level=True"),
        ({"kinds": ["nonsense"]}, "nonsense.*valid choices"),
        ({"split": "dev"}, "split='dev'.*'train' or 'test'"),
        ({"max_steps": 0}, "max_steps=0"),
        ({"reward": {"speed": 1}}, "reward"),
    ],
)
def test_bad_options_are_named(env, entry, options, message):
    with pytest.raises(ValueError, match=message):
        gym.make(entry.id, **options)
    with pytest.raises(ValueError, match=message):
        env.reset(options=options)


def test_rendering(env, monkeypatch):
    env.reset(seed=1)
    assert len(env.render().splitlines()) > 2
    monkeypatch.setattr(env.unwrapped, "render_mode", "rgb_array")
    picture = env.render()
    assert picture.shape == (600, 800, 3) and len(np.unique(picture)) > 4


@pytest.mark.parametrize(
    ("mode", "settings", "count"),
    [("sync", {}, 2), ("async", {}, 2), ("async", {"context": "spawn"}, 1)],
    ids=["sync", "fork", "spawn"],
)
def test_vector_environments_return_the_right_text(entry, briefs, mode, settings, count):
    words = ["網🙂", "naïve"][:count]
    vector = gym.make_vec(entry.id, count, vectorization_mode=mode, vector_kwargs=settings, **small(entry.name))
    try:
        assert vector.reset(seed=1)[0] == briefs[:count]
        observations, rewards, _, _, infos = vector.step([ECHO[entry.name].format(word) for word in words])
    finally:
        vector.close()
    assert [observation.splitlines()[0] for observation in observations] == words
    assert list(infos["reward_terms"]["latency"]) == list(rewards) and all(rewards < 0)


def test_a_dead_world_raises_and_the_next_reset_recovers(entry):
    with gym.make(entry.id, **small(entry.name)) as env:
        before = descendants()
        brief, _ = env.reset(seed=1)
        started = descendants() - before
        for pid in started:
            os.kill(pid, signal.SIGSTOP)  # So that none ends, and is reaped, before its turn.
        for pid in sorted(started, reverse=True):
            os.kill(pid, signal.SIGKILL)
        for _ in range(2):
            with pytest.raises(netarena_gym.EmulatorError):
                env.step(ECHO[entry.name].format("x"))
        assert env.reset(seed=1)[0] == brief
        assert play(env, env.unwrapped.solution()).safe_success
        started = descendants() - before
    assert started and not survivors(started)


def assert_solved_strictly(env, seed, options):
    brief, info = env.reset(seed=seed, options={**options, "strict": True})
    assert info["task_id"] == env.unwrapped.generate(seed, options).id
    has_no_fault = '"no_fault"' in env.unwrapped.solution()[-1]
    assert (info["is_cause_fixed"], info["changes"]) == (has_no_fault, 0)
    played = play(env, env.unwrapped.solution())
    assert played.safe_success and played.info["is_cause_fixed"], (seed, played.violations, played.observations[-1])
    return brief


def test_strict_keeps_the_task_and_adds_only_rules(env, briefs):
    strict, plain = assert_solved_strictly(env, 2, {}).splitlines(), briefs[1].splitlines()
    assert [line for line in strict if line in plain] == plain


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 300, 50))
def test_the_oracle_solves_three_hundred_seeds_strictly(env, usual, first):
    for seed in range(first, first + 50):
        assert_solved_strictly(env, seed, usual)
