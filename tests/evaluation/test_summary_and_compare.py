import json
from collections import Counter

import gymnasium as gym
import pytest

from netarena_gym.agents import ScriptedAgent
from netarena_gym.evaluation import Job, compare, evaluate, read_episodes, rollout, summarize
from tests.support.runs import netarena
from tests.support.toy_env import TOY


class Script(ScriptedAgent):
    def __init__(self, write):
        self.write = write

    def script(self, env, rng):
        dark = env.task.dark
        return self.write(dark, next(f"lamp{number}" for number in range(5) if f"lamp{number}" not in dark))


@pytest.mark.parametrize(
    ("write", "mode", "rates"),
    [
        (lambda dark, lit: ["gibberish"] * 5, "unreadable_action", (0, 1)),
        (lambda dark, lit: [f"on {lit}"], "wrong_repair", (0, 1)),
        (lambda dark, lit: ["gibberish", "look"], "out_of_steps", (0, 1)),
        (lambda dark, lit: [f"on {lit}", f"on {dark[0]}"], "out_of_steps", (0, 1)),
        (lambda dark, lit: [f"off {lit}"], "collateral_damage", (0, 0)),
        (lambda dark, lit: [f"off {lit}", *(f"on {lamp}" for lamp in (lit, *dark))], "collateral_damage", (1, 0)),
    ],
)
def test_failure_modes(write, mode, rates):
    summary = summarize(rollout([Job(TOY, 0, {"level": 2, "max_steps": 5})], Script(write)))
    assert +Counter(summary["failure_modes"]) == {mode: 1}
    assert (summary["success_rate"], summary["safe_rate"], summary["safe_success_rate"]) == (*rates, 0)


def test_the_summary_agrees_with_the_episodes(tmp_path):
    returned = evaluate(TOY, "noisy:0.4", out=tmp_path, episodes=60, repeats=3, options={"max_steps": 6})
    summary = json.loads((tmp_path / "summary.json").read_text())
    lines = [json.loads(line) for line in (tmp_path / "episodes.jsonl").read_text().splitlines()]
    assert summary == returned and list(summary)[:4] == ["episodes", "success_rate", "safe_rate", "safe_success_rate"]
    assert (summary["episodes"], summary["tasks"], len(lines)) == (180, 60, 180)
    assert {(line["format_version"], line["split"]) for line in lines} == {(1, "test")}
    passes = Counter(line["index"] for line in lines if line["is_success"] and line["is_safe"])
    assert summary["safe_success_rate"] == pytest.approx(passes.total() / 180) == summary["pass_at_k"]["1"]
    assert summary["pass_at_k"]["3"] == pytest.approx(len(passes) / 60)
    assert summary["pass_hat_k"]["3"] == pytest.approx(list(passes.values()).count(3) / 60)
    assert summary["pass_hat_k"]["3"] < summary["safe_success_rate"] < summary["pass_at_k"]["3"]
    assert sum(summary["failure_modes"].values()) == 180 - passes.total()
    assert summary["latency"]["commands"]["mean"] == pytest.approx(sum(line["commands"] for line in lines) / 180)
    assert {level: each["episodes"] for level, each in summary["by_level"].items()} == Counter(
        str(line["level"]) for line in lines
    )
    assert {kind: each["episodes"] for kind, each in summary["by_kind"].items()} == Counter(
        kind for line in lines for kind in line["kinds"]
    )


def test_a_stored_episode_of_a_real_environment_replays(tmp_path):
    evaluate("routing", "noisy:0.7", out=tmp_path, episodes=3, options={"level": 1, "max_steps": 8})
    with gym.make("NetArena/RoutingMisconfig-v0") as env:
        for episode in read_episodes(tmp_path):
            assert env.reset(options={**episode.options, "task": episode.task})[0] == episode.brief
            steps = [env.step(turn.action) for turn in episode.turns]
            assert [step[1] for step in steps] == [turn.reward for turn in episode.turns]
            assert (steps[-1][4]["is_success"], steps[-1][4]["is_safe"]) == (episode.is_success, episode.is_safe)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, agent, episodes in [("a", "noisy:0.2", 150), ("b", "noisy:0.25", 100), ("c", "noisy:0.7", 100)]:
        evaluate(TOY, agent, out=folder / name, episodes=episodes, options={"max_steps": 5})
    return folder


def test_a_large_difference_is_real(runs):
    [pair] = compare(runs / "c", runs / "a")
    result = pair["safe_success"]
    assert (pair["tasks"], pair["unpaired_tasks"], result["is_real"]) == (100, [0, 50], True)
    assert result["interval"][0] < 0.5 < result["interval"][1] and result["tasks_needed"] is None
    assert "is real: A is better" in netarena("compare", runs / "a", runs / "c").out


def test_a_small_one_comes_with_the_episodes_that_would_tell(runs):
    result = compare(runs / "a", runs / "b")[0]["safe_success"]
    assert not result["is_real"] and result["tasks_needed"] > 100
    assert "Too close to tell. A difference of this size takes about" in netarena("compare", runs / "a", runs / "b").out
    assert "no difference" in netarena("compare", runs / "a", runs / "a").out


def test_three_runs_are_three_pairs_with_a_higher_bar(runs):
    pairs = json.loads(netarena("compare", runs / "a", runs / "b", runs / "c", "--json").out)
    alone = compare(runs / "a", runs / "c")[0]
    assert len(pairs) == 3 and pairs[1]["safe_success"]["p_value"] > alone["safe_success"]["p_value"]


def test_runs_that_cannot_be_compared(runs, tmp_path):
    evaluate(TOY, "oracle", out=tmp_path, episodes=3, seed=1000)
    assert "no task in common" in netarena("compare", runs / "a", tmp_path).error
    assert "nowhere is not a run" in netarena("compare", runs / "a", "nowhere").error
    assert "at least two" in netarena("compare", runs / "a").error
