"""Each wrapper after a reset from a snapshot."""

import json

import gymnasium as gym
import numpy as np
import pytest

from netarena_gym import ReplayError
from netarena_gym.evaluation import read_episodes
from netarena_gym.wrappers import (
    ChatHistory,
    Curriculum,
    NumericRouting,
    RecordEpisodes,
    SafetyCost,
    SparseReward,
    ToolCalling,
)
from netarena_gym.wrappers.numeric.feature_state import ACTION_NAMES
from netarena_gym.wrappers.numeric.view import INSPECTIONS
from tests.support.episodes import play
from tests.support.sizes import small
from tests.support.soak import seed_ranges
from tests.support.toy_env import TOY

TIMES = {"seconds": True, "turns": {"__all__": {"env_seconds"}}}


def toy(**options):
    return gym.make(TOY, **{"lamps": 5, "level": 2, **options})


def call(command):
    return f"<tool_call>{json.dumps({'name': 'run', 'arguments': {'command': command}})}</tool_call>"


def opening(env):
    """Begin a strict episode with a look, a part of the repair, an unreadable reply and a violation."""
    env.reset(seed=0, options={"strict": True, "max_steps": 9})
    look, repair, last = env.unwrapped.solution()
    return [look, repair, "", "unlock"], ["lock", last]


STACKS = {
    "chat": lambda env, path: ChatHistory(env, system="Be careful."),
    "cost": lambda env, path: SafetyCost(env),
    "sparse": lambda env, path: SparseReward(env),
    "curriculum": lambda env, path: Curriculum(env),
    "record": RecordEpisodes,
    "all": lambda env, path: ChatHistory(Curriculum(RecordEpisodes(SafetyCost(SparseReward(env)), path))),
    "shouted": lambda env, path: ChatHistory(gym.wrappers.TransformObservation(env, str.upper, None)),
}


@pytest.mark.parametrize("name", STACKS)
def test_a_branch_is_seen_paid_and_recorded_as_the_original_is(name, tmp_path):
    path = tmp_path / "episodes.jsonl"
    with STACKS[name](toy(), path) as original, STACKS[name](toy(), path) as branch:
        first, rest = opening(original)
        before = play(original, first)
        seen, info = branch.reset(seed=5, options={"snapshot": original.unwrapped.snapshot()})
        assert seen == before.observations[-1] and info.keys() == before.info.keys()
        assert before.info["violations"] and (info["is_safe"], info["commands"]) == (False, 4)
        assert not (info["violations"] or info.get("cost") or any(info["reward_terms"].values()))
        after = play(branch, rest)
        assert after == play(original, rest) and after.info["is_success"]
    if name in ("record", "all"):
        continued, whole = read_episodes(path)
        assert [turn.action for turn in continued.turns] == [*first, *rest]
        assert (continued.seed, continued.options) == (None, {"strict": True, "max_steps": 9})
        own = {**TIMES, "seed": True, "options": True}
        assert continued.model_dump(exclude=own) == whole.model_dump(exclude=own)


def test_a_chat_keeps_the_observations_that_the_model_saw(tmp_path):
    with ChatHistory(RecordEpisodes(toy(), tmp_path / "episodes.jsonl")) as env:
        first, rest = opening(env)
        play(env, first)
        snapshot = env.unwrapped.snapshot()
        snapshot["steps"][0]["observation"] = "time=0.042 ms"
        assert env.reset(options={"snapshot": snapshot})[0][2]["content"] == "time=0.042 ms"
        assert env.unwrapped.snapshot() == snapshot
        play(env, rest)
    assert next(read_episodes(tmp_path / "episodes.jsonl")).turns[0].observation == "time=0.042 ms"


def test_a_sparse_reward_is_paid_in_each_branch():
    with SparseReward(toy()) as env:
        env.reset(seed=0)
        *first, last = env.unwrapped.solution()
        play(env, first)
        snapshot = env.unwrapped.snapshot()
        for _ in range(2):
            assert env.step(last)[1] == 1
            env.reset(options={"snapshot": snapshot})


def test_a_branch_does_not_move_the_curriculum():
    with Curriculum(toy(level=[1, 2]), window=1) as env:
        env.reset(seed=0)
        env.reset(options={"snapshot": env.unwrapped.snapshot()})
        assert play(env, env.unwrapped.solution()).safe_success and env.level == 1
        env.reset(seed=0, options={"snapshot": None})
        assert play(env, env.unwrapped.solution()).safe_success and env.level == 2


def test_a_replay_that_breaks_off_is_not_recorded_as_abandoned(tmp_path):
    with toy() as source, RecordEpisodes(toy(), tmp_path / "episodes.jsonl", record_abandoned=True) as env:
        play(source, opening(source)[0])
        good = source.unwrapped.snapshot()
        with pytest.raises(ReplayError):
            env.reset(options={"snapshot": {**good, "digest": "another"}})
        env.reset(options={"snapshot": good})
        with pytest.raises(ValueError, match="snapshot"):
            env.reset(options={"snapshot": {}})
        env.step("lock")
    assert [(each.is_abandoned, len(each.turns)) for each in read_episodes(tmp_path / "episodes.jsonl")] == [(True, 5)]


def test_tool_calls_go_on_from_a_snapshot():
    with ToolCalling(toy(max_steps=3)) as env:
        env.reset(seed=0)
        before = play(env, [call("look"), "no call"])
        snapshot = env.unwrapped.snapshot()
        after = [env.step("no call") for _ in range(2)]
        assert env.reset(options={"snapshot": snapshot})[0] == before.observations[-1]
        assert [env.step("no call") for _ in range(2)] == after


def test_a_chat_cannot_be_rebuilt_through_a_wrapper_that_changes_actions():
    with ChatHistory(ToolCalling(toy())) as env:
        env.reset(seed=0)
        env.reset(options={"snapshot": env.unwrapped.snapshot()})
        env.step(call("look"))
        with pytest.raises(ValueError, match="not the tool calls"):
            env.reset(options={"snapshot": env.unwrapped.snapshot()})
        assert len(env.step(call("look"))[0]) == 5
    with ChatHistory(gym.wrappers.TransformAction(toy(), "say ".__add__, None)) as env:
        env.reset(seed=0)
        env.step("hello")
        with pytest.raises(ValueError, match="wrapper that changes actions"):
            env.reset(options={"snapshot": env.unwrapped.snapshot()})
        with pytest.raises(gym.error.ResetNeeded):
            env.step("hello")


@pytest.fixture(scope="module")
def numeric():
    with NumericRouting(gym.make("NetArena/RoutingMisconfig-v0", **small("routing"))) as made:
        yield made


def assert_restored(numeric, observation):
    snapshot, mask = numeric.unwrapped.snapshot(), numeric.action_masks()
    numeric.reset(seed=99)
    restored, info = numeric.reset(options={"snapshot": snapshot})
    assert np.array_equal(restored, observation) and np.array_equal(numeric.action_masks(), mask)
    assert (info["action_text"], info["emulator_error"]) == ("", False)


@pytest.mark.parametrize("seeds", seed_ranges(1, 40))
def test_numeric_routing_gets_its_features_and_mask_back(numeric, seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        numeric.reset(seed=seed)
        numeric.step(len(ACTION_NAMES) - 1)  # The mask rules it out.
        for step in range(5):
            observation, _, terminated, *_ = numeric.step(rng.choice(np.flatnonzero(numeric.action_masks())))
            if terminated:
                break
            if step in (0, 4):
                assert_restored(numeric, observation)


def test_numeric_routing_tells_two_actions_with_the_same_commands_apart(numeric):
    """The router has one nftables rule on addresses, which the template deletes towards either end."""
    steps = []
    for end in ("source", "target"):
        numeric.reset(seed=0, options={"kinds": ["forwarding_rule"]})
        numeric.step(ACTION_NAMES.index(f"first router: {'; '.join(INSPECTIONS[1])}"))
        steps.append(numeric.step(ACTION_NAMES.index(f"delete_nft_rule towards the {end}")))
    assert_restored(numeric, steps[1][0])
    assert steps[0][4]["action_text"] == steps[1][4]["action_text"] != "" and (steps[0][0] != steps[1][0]).any()


def test_numeric_routing_refuses_steps_that_are_not_its_own(numeric):
    numeric.reset(seed=0)
    numeric.unwrapped.step("r0: echo hello")
    with pytest.raises(ValueError, match="step 1 is none of its actions"):
        numeric.reset(options={"snapshot": numeric.unwrapped.snapshot()})
    assert numeric.step(0)[4]["emulator_error"]
