"""What runs, commands and wrappers make of strict grading, of causes and of changes."""

import io
import json
import shutil
import tomllib

import gymnasium as gym
import pytest

from netarena_gym.agents import ScriptedAgent
from netarena_gym.evaluation import compare, evaluate, find_weakspots, read_episodes, summarize
from netarena_gym.evaluation.statistics import wilson
from netarena_gym.training.scoring import figures
from netarena_gym.wrappers import Curriculum, RecordEpisodes, SparseReward
from tests.release.transcripts import RELEASES
from tests.support.runs import netarena
from tests.support.toy_env import TOY

SHORT = {"level": 2, "max_steps": 4}


class Coverer(ScriptedAgent):
    """Covers the lamps of the tasks that it finds hard, and repairs the others."""

    def __init__(self, is_hard=lambda task: task.lamps % 2):
        self.is_hard = is_hard

    def script(self, env, rng):
        return [f"{'cover' if self.is_hard(env.task) else 'on'} {lamp}" for lamp in env.task.dark]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, strict in [("plain", False), ("strict", True)]:
        evaluate(TOY, Coverer(), out=folder / name, episodes=20, options={**SHORT, "strict": strict})
    evaluate(TOY, "oracle", out=folder / "oracle", episodes=20, options=SHORT)
    return folder


def test_a_run_records_and_summarises_causes_and_changes(runs):
    plain, strict = (json.loads((runs / name / "summary.json").read_text()) for name in ("plain", "strict"))
    covered = sum(episode.task["lamps"] % 2 for episode in read_episodes(runs / "plain"))
    assert 0 < covered < 20
    for summary in (plain, strict):
        assert [summary["cause_fixed_rate"], *summary["cause_fixed_interval"]] == pytest.approx(
            wilson(1 - covered / 20, 20), abs=0.01
        )
        assert (summary["cause_fixed_episodes"], summary["changes"]["mean"]) == (20, 2)
    assert (plain["strict_episodes"], plain["success_rate"], plain["failure_modes"]["cause_left"]) == (0, 1, 0)
    assert (strict["strict_episodes"], strict["failure_modes"]["cause_left"]) == (20, covered)
    assert strict["success_rate"] == strict["cause_fixed_rate"]
    page = (runs / "strict/report.html").read_text()
    assert "· strict grading ·" in page and 'id="cause_fixed"' in page and "Cause left" in page


def test_a_strict_episode_with_symptoms_left_has_another_failure_mode(tmp_path):
    for env in (TOY, "capacity"):
        summary = evaluate(env, "noop", out=tmp_path / env, episodes=1, options={**SHORT, "strict": True})
        assert (summary["failure_modes"]["out_of_steps"], summary["cause_fixed_rate"]) == (1, 0)


def test_compare_sees_workarounds_and_notices_different_grading(runs):
    [pair] = compare(runs / "plain", runs / "oracle")
    assert pair["safe_success"]["difference"] == 0 and pair["cause_fixed"]["is_real"]
    assert pair["changes_when_both_succeed"] == [2, 2]
    assert "set strict differently" not in netarena("compare", runs / "plain", runs / "oracle").out
    assert "set strict differently" in netarena("compare", runs / "plain", runs / "strict").out


def test_what_a_released_run_lacks_is_unknown_and_not_false(tmp_path):
    release = next(path for path in RELEASES if path.name == "78712e9")
    old = summarize(read_episodes(release / "run"))
    assert (old["cause_fixed_rate"], old["cause_fixed_interval"], old["changes"]) == (None, None, None)
    assert compare(release / "run", release / "run")[0]["cause_fixed"] is None
    assert "cause fixed" not in netarena("compare", release / "run", release / "run").out
    assert "cause_fixed_rate" not in figures([dict(each) for each in read_episodes(release / "run")], old["episodes"])

    run = shutil.copytree(release / "run", tmp_path / "run")
    resume = ["eval", release / "suite.toml", "--agent", "noisy:0.3", "--out", run, "--episodes"]
    assert "Cause fixed" not in netarena(*resume, old["episodes"]).out
    assert 'id="cause_fixed"' not in (run / "report.html").read_text()
    assert "of the 1 episodes that record it" in netarena(*resume, old["episodes"] + 1).out
    *_, new = episodes = list(read_episodes(run))
    assert summarize(episodes)["cause_fixed_rate"] == new.is_cause_fixed
    assert summarize(episodes)["changes"]["mean"] == new.changes


def test_the_command_line_and_suites_take_the_option(tmp_path, monkeypatch):
    printed = netarena("eval", TOY, "--agent", "oracle", "--episodes", 2, "-o", "strict=true", "--out", tmp_path / "a")
    assert "(strict grading)" in printed.out and "Cause fixed: 100.0%" in printed.out
    assert "strict is true there" in netarena("eval", TOY, "--agent", "oracle", "--out", tmp_path / "a").error
    (tmp_path / "suite.toml").write_text(f'env = "{TOY}"\n[[parts]]\noptions = {{ strict = true }}\n[[parts]]\n')
    printed = netarena("eval", tmp_path / "suite.toml", "--agent", "oracle", "--episodes", 4, "--out", tmp_path / "b")
    assert "strict grading in 2 of 4 episodes" in printed.out
    monkeypatch.setattr("sys.stdin", io.StringIO("unlock\n"))
    played = netarena("play", TOY, "-o", "strict=true").out
    assert "Not solved, with harm done" in played and "Cause: not fixed. Settings changed: 1." in played


def test_weakspots_searches_and_writes_its_suite_strictly(tmp_path):
    options = {"strict": True, "kinds": ["kind00", "kind01", "kind02", "kind03"], "level": 1, "max_steps": 2}
    agent = Coverer(lambda task: "kind02" in task.kinds)
    found = find_weakspots(TOY, agent, out=tmp_path, budget=80, options=options)
    assert found["findings"][0]["kinds"] == ["kind02"]
    assert tomllib.loads((tmp_path / "suite.toml").read_text())["parts"][0]["options"]["strict"] is True


def test_the_noisy_agent_stays_strict_after_its_dry_run(tmp_path):
    evaluate(TOY, "noisy:1", out=tmp_path, episodes=10, options={"level": 2, "strict": True})
    episodes = list(read_episodes(tmp_path))
    changing = [turn for episode in episodes for turn in episode.turns if turn.action.startswith("on ")]
    assert len(changing) > len(episodes) and all("Settings changed" in turn.observation for turn in changing)


def test_wrappers_keep_the_option_and_a_recorded_episode_replays(tmp_path):
    recorded = RecordEpisodes(gym.make(TOY, strict=True, max_steps=1), tmp_path / "episodes.jsonl")
    with SparseReward(Curriculum(recorded)) as env:
        brief, _ = env.reset(seed=0)
        assert env.step(f"cover {env.unwrapped.task.dark[0]}")[1] == 0
    [episode] = read_episodes(tmp_path / "episodes.jsonl")
    assert (episode.is_strict, episode.is_cause_fixed, episode.changes, episode.has_symptoms) == (True, False, 1, False)
    assert gym.make(TOY).reset(options={**episode.options, "task": episode.task})[0] == brief
    logged = figures([dict(episode)], 1)
    assert (logged["cause_fixed_rate"], logged["changes"]) == (0, 1)
