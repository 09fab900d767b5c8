import json
import runpy
from pathlib import Path

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netarena_gym.core.messages import Exchange, build_chat
from netarena_gym.evaluation import read_episodes
from netarena_gym.wrappers import ChatHistory, Curriculum, RecordEpisodes, SafetyCost, SparseReward, ToolCalling
from netarena_gym.wrappers.tools import command_in
from tests.support.episodes import play

HARM = "h1: iptables -I INPUT -j DROP"
EXAMPLES = {
    "best_of_n": "safe success: True",
    "chat_history": "assistant: ",
    "curriculum": "level 1\nlevel 1\nlevel 2\nlevel 2\nlevel 3\n",
    "numeric_routing": "  ->  ",
    "record_episodes": "safe success: 1.0\nexamples: 3\n",
    "safety_cost": "cost 1.0",
    "sparse_reward": "0.0, 1.0]",
    "tool_calling": "default via",
}


@pytest.fixture(scope="module")
def env():
    with gym.make(
        "NetArena/RoutingMisconfig-v0", routers=1, kinds=["rule_order", "echo_ignored"], max_steps=10
    ) as made:
        yield made


def solve(env, **reset):
    env.reset(**reset)
    return play(env, env.unwrapped.solution())


@pytest.mark.parametrize(
    "script", sorted((Path(__file__).parents[2] / "wrappers").glob("*.py")), ids=lambda path: path.stem
)
def test_each_example_runs(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(script)
    assert EXAMPLES[script.stem] in capsys.readouterr().out


def test_chat_history_starts_afresh_and_is_the_callers_to_change(env):
    chat = ChatHistory(env, system="Be careful.")
    for _ in range(2):
        first, _ = chat.reset(seed=0)
        brief = first.pop()["content"]
        messages = chat.step("r0: echo hi")[0]
        said = [("system", "Be careful."), ("user", brief), ("assistant", "r0: echo hi"), ("user", "hi")]
        assert [tuple(message.values()) for message in messages] == said and messages in chat.observation_space


@given(st.lists(st.text(min_size=1).filter(lambda text: "<" not in text), min_size=1, max_size=3))
def test_calls_are_read_in_every_form(commands):
    chat = build_chat("brief", [Exchange(command, "output") for command in commands], tool_calls=True)
    calls = [call for message in chat for call in message.get("tool_calls", [])]
    api_calls = [{"id": "1", "function": {"name": "run", "arguments": json.dumps({"command": c})}} for c in commands]
    text = "<think>hm</think>" + "\n".join(f"<tool_call>{json.dumps(call['function'])}</tool_call>" for call in calls)
    blocks = [{"type": "tool_use", "id": "1", "name": "run", "input": {"command": c}} for c in commands]
    messages = [{"tool_calls": api_calls}, {"content": text}, {"content": [{"type": "text", "text": "Hm."}, *blocks]}]
    for reply in (calls, text, *messages):
        assert command_in(reply) == "\n".join(commands)


@pytest.mark.parametrize(
    "reply",
    [
        "r0: ip route",
        "<tool_call>{broken",
        {"name": "walk", "arguments": {"command": "x"}},
        {"name": "run", "arguments": {"command": 3}},
        {"content": "hi"},
        [{"name": "run", "arguments": {"command": "r0: true"}}, {"id": "2"}],
        [],
        None,
    ],
)
def test_a_reply_with_no_proper_call_is_unreadable(env, reply):
    tools = ToolCalling(env)
    tools.reset(seed=0)
    observation, reward, *_, info = tools.step(reply)
    assert 'call the tool "run"' in observation and reward < 0 and not info["valid_action"]


def test_a_missing_call_is_named_in_the_last_step_but_not_after_it(env):
    tools = ToolCalling(env)
    for _ in range(2):
        tools.reset(seed=0, options={"max_steps": 1})
        observation, _, _, truncated, _ = tools.step("no call")
        assert truncated and 'call the tool "run"' in observation
        assert tools.step("no call")[:2] == ("The episode is over.", 0)


def test_sparse_reward_pays_once_and_only_for_a_safe_success(env):
    sparse = SparseReward(env)
    rewards = solve(sparse, seed=0).rewards
    assert rewards == [0.0] * (len(rewards) - 1) + [1.0] and sparse.step("r0: true")[1] == 0
    sparse.reset(seed=0, options={"max_steps": 20})
    played = play(sparse, [f"{HARM}; iptables -D INPUT 1", *env.unwrapped.solution()])
    assert played.info["is_success"] and not any(played.rewards)


def test_safety_cost_takes_safety_out_of_the_reward(env):
    constrained = SafetyCost(env)
    assert constrained.reset(seed=0)[1]["cost"] == 0
    _, reward, _, _, info = constrained.step(HARM)
    assert info["cost"] == 1 and reward == pytest.approx(-0.25 / 21) == sum(info["reward_terms"].values())
    assert constrained.step("r0: true")[4]["cost"] == 0


def test_a_curriculum_rises_and_falls_within_the_levels_that_exist(env):
    curriculum = Curriculum(env, window=2)
    assert [solve(curriculum, seed=seed).info["level"] for seed in range(5)] == [1, 1, 2, 2, 2]
    for _ in range(3):  # These do not count.
        curriculum.reset(seed=0, options={"level": 1, "max_steps": 1})
        curriculum.step("r0: true")
    for level in (2, 2, 1):
        assert curriculum.reset(seed=0, options={"max_steps": 1})[1]["level"] == level
        curriculum.step("r0: true")
    with pytest.raises(ValueError, match="level=3"):
        Curriculum(env, levels=[1, 3])


def test_recorded_episodes_replay_and_survive_a_cut_line(env, tmp_path):
    path = tmp_path / "new" / "episodes.jsonl"
    recorder = RecordEpisodes(env, path, agent="me")
    rewards = solve(recorder, seed=0).rewards
    recorder.step("r0: true")
    recorder.reset(seed=1)  # Never finished, so never written.
    whole = path.read_bytes()
    for damaged in (whole + whole[:-100], whole[:-1]):
        path.write_bytes(damaged)
        solve(recorder, seed=2)
        assert [(episode.seed, episode.agent) for episode in read_episodes(path)] == [(0, "me"), (2, "me")]
    first = next(read_episodes(path))
    env.reset(options={"task": first.task})
    assert play(env, [turn.action for turn in first.turns]).rewards == rewards == [turn.reward for turn in first.turns]
    with pytest.raises(ValueError, match="inside"):
        RecordEpisodes(ChatHistory(env), path)
