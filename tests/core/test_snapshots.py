"""Snapshots of episodes, on the toy environment. `tests/test_contract.py` tries them in the real ones."""

import copy
import json

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netarena_gym import EmulatorError, ReplayError
from netarena_gym.core.limits import ACTION_BYTES, SNAPSHOT_JSON_CHARACTERS, SNAPSHOT_STEPS
from netarena_gym.evaluation import Job
from tests.support.episodes import play
from tests.support.toy_env import TOY, ToyEnv, ToyWorld

ACTIONS = st.one_of(
    st.builds("{} lamp{}".format, st.sampled_from(["on", "off", "cover", "uncover"]), st.integers(0, 4)),
    st.sampled_from(["look", "lock", "unlock", "", "say \ud83d", "say \ud83d" + "\ude00", "say " + "é" * ACTION_BYTES]),
    st.text(max_size=10).map("say ".__add__),
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=5), inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture
def env():
    """An episode with two steps, of which the second has changed a setting."""
    with gym.make(TOY, lamps=5, level=2) as made:
        made.reset(seed=0)
        play(made, ["look", "unlock"])
        yield made.unwrapped


@settings(max_examples=40)
@given(st.lists(ACTIONS, max_size=6), st.lists(ACTIONS, min_size=1, max_size=6), st.booleans(), st.integers(0, 50))
def test_a_branch_goes_on_as_the_original_does(first, rest, strict, seed):
    with gym.make(TOY, lamps=5) as original, gym.make(TOY, level=1, max_steps=2, strict=not strict) as other:
        brief, info = original.reset(seed=seed, options={"strict": strict, "max_steps": 8})
        before = play(original, first)
        snapshot = original.unwrapped.snapshot()
        stored = json.dumps(snapshot, sort_keys=True, ensure_ascii=False).encode()
        assert json.loads(stored) == snapshot and snapshot["is_over"] == before.terminated
        if not before.terminated:
            of_a_reset = {name: info[name] for name in ("valid_action", "violations", "reward_terms")}
            expected = [brief, *before.observations][-1], {**info, **before.info, **of_a_reset}
            assert other.reset(options={"snapshot": stored}) == expected
            assert other.unwrapped.snapshot() == snapshot
            assert play(other, rest) == play(original, rest)
            assert other.unwrapped.snapshot() == original.unwrapped.snapshot()


def test_a_snapshot_is_the_callers_own_and_serves_many_branches(env):
    snapshot = env.snapshot()
    kept = copy.deepcopy(snapshot)
    env.snapshot()["steps"][1]["counts"].clear()
    assert env.snapshot() == kept
    for action in ("lock", "off lamp0", "look"):
        env.step(action)
        assert env.reset(options={"snapshot": snapshot})[1]["changes"] == 1
    assert snapshot == kept == env.snapshot()


def test_its_options_last_for_one_episode_and_a_seed_is_for_the_later_tasks(env):
    env.reset(seed=1, options={"strict": True, "max_steps": 3})
    snapshot, following = env.snapshot(), env.reset()[1]["task_id"]
    assert env.reset(seed=1, options={"snapshot": snapshot, "task": None})[1]["task_id"] == env.generate(1).id
    assert (env.is_strict, env.max_steps) == (True, 3)
    assert env.reset(options={"snapshot": None})[1]["task_id"] == following
    assert (env.is_strict, env.max_steps) == (False, 20)


def with_step(snapshot, **fields):
    return {**snapshot, "steps": [{**snapshot["steps"][0], **fields}]}


REFUSED = {
    "dict that snapshot.. gave, not list": lambda good: [good],
    "not JSON": lambda good: json.dumps(good)[:-1],
    "nested too deeply": lambda good: "[" * 100_000,
    "larger than 64 MiB": lambda good: " " * (SNAPSHOT_JSON_CHARACTERS + 1),
    "format_version: Field required": lambda good: {},
    "format version 2, which needs a later": lambda good: {**good, "format_version": 2, "more": 1},
    "env: Field required": lambda good: json.loads(good["task"]),
    "options.notes: Extra": lambda good: {**good, "options": {**good["options"], "notes": "notes.txt"}},
    "options.max_steps": lambda good: {**good, "options": {"max_steps": 0, "strict": False}},
    "steps: .* at most 1000 items": lambda good: {**good, "steps": good["steps"] * SNAPSHOT_STEPS},
    "steps.0.action: .* at most": lambda good: with_step(good, action="x" * 2 * ACTION_BYTES),
    "steps.0.observation": lambda good: with_step(good, observation="\ud800"),
    "the snapshot's task is refused: .* not a ToyTask": lambda good: {**good, "task": "{}"},
    "is of 'NetArena/K8sPolicy-v0', and this .* 'NetArenaTests": lambda good: {**good, "env": "NetArena/K8sPolicy-v0"},
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_snapshot_is_refused_and_the_episode_goes_on(env, message):
    good = env.snapshot()
    with pytest.raises(ValueError, match=message) as raised:
        env.reset(options={"snapshot": REFUSED[message](good)})
    assert env.snapshot() == good and "secret" not in str(raised.value)


@pytest.mark.parametrize("name", ["task", "level", "max_steps", "strict", "reward"])
def test_no_other_option_goes_with_it(env, name):
    with pytest.raises(ValueError, match=f"'{name}' cannot be given with 'snapshot'"):
        env.reset(options={"snapshot": env.snapshot(), name: env.task if name == "task" else 1})


@settings(max_examples=80)
@given(st.data())
def test_any_edit_is_refused_clearly_or_leaves_the_state_as_it_was(data):
    with gym.make(TOY, lamps=5, level=2) as env:
        env.reset(seed=0)
        play(env, ["look", "unlock"])
        good = env.unwrapped.snapshot()
        edited = copy.deepcopy(good)
        part = data.draw(st.sampled_from([edited, edited["options"], edited["reward"], *edited["steps"]]))
        part[data.draw(st.sampled_from(list(part)))] = data.draw(JSON)
        try:
            info = env.reset(options={"snapshot": edited})[1]
        except (ValueError, ReplayError) as error:
            assert "snapshot" in str(error)
        else:
            assert (info["changes"], info["commands"]) == (1, 2)


def test_other_reward_weights_are_refused_with_the_way_out(env):
    with gym.make(TOY, reward={"safety": 2}) as heavy:
        with pytest.raises(ValueError, match=r"'safety' is 1, and this environment's is 2.*reward=snapshot"):
            heavy.reset(options={"snapshot": env.snapshot()})
        heavy.reset(seed=0)
        snapshot = heavy.unwrapped.snapshot()
    with gym.make(snapshot["env"], reward=snapshot["reward"]) as again:
        assert again.reset(options={"snapshot": snapshot})[0] == snapshot["brief"]


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_a_finished_episode_has_a_snapshot_that_cannot_be_continued(env, ending):
    assert getattr(play(env, env.solution() if ending == "terminated" else ["look"] * 20), ending)
    snapshot = env.snapshot()
    env.step("look")
    assert snapshot["is_over"] and env.snapshot() == snapshot
    with pytest.raises(ValueError, match="finished episode"):
        env.reset(options={"snapshot": snapshot})
    with pytest.raises(ReplayError, match="the episode is over"):
        env.reset(options={"snapshot": {**snapshot, "is_over": False}})


@pytest.mark.parametrize(
    ("instead", "message"),
    [("lock", "after step 3, changes was 2 and is now 0"), ("cover {1}", "after step 3, .* not the recorded ones")],
)
def test_a_replay_that_goes_astray_leaves_no_episode(env, instead, message):
    env.step(f"cover {env.task.dark[0]}")
    snapshot = env.snapshot()
    snapshot["steps"][2]["action"] = instead.format(*env.task.dark)
    with pytest.raises(ReplayError, match=message):
        env.reset(options={"snapshot": snapshot})
    with pytest.raises(gym.error.ResetNeeded):
        env.step("look")
    env.reset(seed=0)
    assert play(env, env.solution()).safe_success


def test_edited_options_do_not_go_with_the_recorded_brief(env):
    with pytest.raises(ReplayError, match="do not give its brief"):
        env.reset(options={"snapshot": {**env.snapshot(), "options": {"max_steps": 20, "strict": True}}})


def test_an_emulator_that_fails_in_a_replay_is_no_fault_of_the_snapshot(env, monkeypatch):
    snapshot = env.snapshot()
    monkeypatch.setattr(ToyWorld, "deaths_to_come", 1)
    with pytest.raises(EmulatorError, match="fuse"):
        env.reset(options={"snapshot": snapshot})
    with pytest.raises(gym.error.ResetNeeded):
        env.snapshot()
    env.reset(options={"snapshot": snapshot})
    env.close()
    with pytest.raises(EmulatorError, match="closed"):
        env.snapshot()


def test_an_episode_may_outlast_the_limit_of_a_snapshot():
    with ToyEnv(max_steps=SNAPSHOT_STEPS + 10) as env:
        env.reset(seed=0)
        play(env, ["look"] * SNAPSHOT_STEPS)
        assert env.reset(options={"snapshot": env.snapshot()})[1]["commands"] == SNAPSHOT_STEPS
        env.step("look")
        with pytest.raises(ValueError, match="at most 1,000 steps, and this episode has 1,001"):
            env.snapshot()
        assert play(env, env.solution()).safe_success


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_vector_environment_branches_all_its_members_or_some(mode):
    vector = gym.make_vec(TOY, 2, vectorization_mode=mode, max_steps=3)
    try:
        vector.reset(seed=0)
        vector.step(["say first", "say second"])
        first, second = vector.call("snapshot")
        assert vector.reset(options={"snapshot": second})[0] == ("second", "second")
        mask = np.array([True, False])
        assert vector.reset(options={"snapshot": first, "reset_mask": mask})[0] == ("first", "second")
        assert vector.call("snapshot") == (first, second)
        assert [list(vector.step(["look"] * 2)[3]) for _ in range(2)] == [[False, False], [True, True]]
    finally:
        vector.close()


def test_a_run_takes_no_snapshot(env):
    """Its agent would get an observation in place of the brief."""
    with pytest.raises(ValueError, match="whole episodes"):
        Job(TOY, 0, {"snapshot": env.snapshot()})
