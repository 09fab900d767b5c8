"""An environment that ends with a report: the report arrives by every route, and runs keep and show its score."""

import csv
import io
import json

import gymnasium as gym
import pytest
from playwright.sync_api import expect

from netarena_gym.agents.scripted import ScriptedAgent
from netarena_gym.envs import registry
from netarena_gym.evaluation import compare, evaluate, export, find_weakspots, read_dataframe, read_episodes
from netarena_gym.evaluation.summary import failure_mode
from netarena_gym.training.scoring import figures
from netarena_gym.wrappers import ToolCalling
from tests.support.browser import offline_page
from tests.support.episodes import play
from tests.support.report_page import LAPTOP, faint_or_tiny_texts, legible_names
from tests.support.runs import netarena
from tests.support.sizes import small
from tests.support.toy_env import ToyEnv

OPTIONS = {**small("incident"), "kinds": ["host_interface_down"]}
INNOCENT = {"node": "ns1", "category": "bgp"}


def true_report(env):
    return json.loads(env.unwrapped.solution()[-1].removeprefix("finish"))


class Reporter(ScriptedAgent):
    """In turn it adds a wrong cause to the true report, finds no fault, and gives up."""

    name, workers = "reporter", 1

    def __init__(self):
        self.scripts = iter([self.blame_too_much, lambda _: ['finish {"outcome": "no_fault"}'], lambda _: ["finish"]])

    def blame_too_much(self, env):
        report = true_report(env)
        return [*env.solution()[:-1], f"finish {json.dumps({**report, 'causes': [*report['causes'], INNOCENT]})}"]

    def script(self, env, rng):
        return next(self.scripts)(env)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("tickets")
    evaluate("incident", Reporter(), out=out, episodes=3, options=OPTIONS)
    return out


@pytest.fixture(scope="module")
def env():
    with registry.make("incident", **OPTIONS) as made:
        yield made


def test_episodes_keep_the_report_beside_the_truth(run):
    episodes = list(read_episodes(run))
    assert [episode.diagnosis for episode in episodes] == pytest.approx([2 / 3, 0, 0])
    assert [*map(failure_mode, episodes)] == [None, "wrong_report", "gave_up"]
    assert all(episode.is_strict and episode.report.true_outcome == "fixed" for episode in episodes)
    first, second, third = (episode.report for episode in episodes)
    assert (first.wrong, first.missed, len(first.right)) == (("ns1: bgp",), (), 1) and first.right[0] in first.found[0]
    assert (second.outcome, third.outcome, third.found, len(third.missed)) == ("no_fault", None, (), 1)


def test_every_reader_shows_the_diagnosis(run):
    summary = json.loads((run / "summary.json").read_bytes())
    low, high = summary["diagnosis_interval"]
    assert low < summary["diagnosis_rate"] == pytest.approx(2 / 9) and high > 2 / 9
    assert summary["by_level"]["1"]["diagnosis_episodes"] == 3
    assert " 22.2 (" in netarena("table", run, "--metric", "diagnosis").out
    (row,) = csv.DictReader(io.StringIO(netarena("table", run, "--format", "csv").out))
    assert float(row["diagnosis_rate"]) == pytest.approx(2 / 9)
    assert compare(run, run)[0]["diagnosis"]["rates"] == pytest.approx([2 / 9] * 2)
    assert read_dataframe(run).diagnosis.mean() == pytest.approx(2 / 9)
    assert figures([*map(dict, read_episodes(run))], 3)["diagnosis"] == pytest.approx(2 / 9)
    shown = netarena("replay", run, 0).out
    assert all(part in shown for part in ("; ns1: bgp (wrong)", "Truth: fixed; ", "Diagnosis: 0.67."))


def test_the_page_shows_the_report_beside_the_truth_and_draws_the_site(run):
    first, _, third = read_episodes(run)
    with offline_page(viewport=LAPTOP) as page:
        page.goto((run / "report.html").as_uri() + "#0")
        expect(page.locator("#diagnosis strong")).to_have_text("22.2%")
        expect(page.locator("#reported p")).to_have_text(["✓ Fixed", f"✓ {first.report.right[0]}", "✕ ns1: bgp"])
        expect(page.locator("#truth p")).to_have_text(["Fixed", *first.report.found])
        assert set(first.task["inventory"]) <= legible_names(page.locator("#episode figure svg").first)
        assert faint_or_tiny_texts(page) == []
        page.goto((run / "report.html").as_uri() + "#2")
        expect(page.locator("#reported p")).to_have_text(["✕ No report"])
        expect(page.locator("#truth p").last).to_have_text(f"{third.report.missed[0]} (missed)")


def test_exported_tool_calls_solve_the_task_again(run, env, tmp_path):
    assert export(run, tmp_path / "sft.jsonl", tool_calls=True, allow_test=True).written == 1
    messages = json.loads((tmp_path / "sft.jsonl").read_text())["messages"]
    wrapped = ToolCalling(env)
    assert wrapped.reset(seed=0, options={"split": "test"})[0] == messages[0]["content"]
    assert play(wrapped, messages[1::2]).safe_success


def call(name, arguments):
    return {"name": name, "arguments": arguments}


@pytest.mark.parametrize(
    "written",
    [
        lambda report: f"<tool_call>{json.dumps(call('finish', report))}</tool_call>",
        lambda report: json.dumps(call("finish", {"report": report})),
        lambda report: f"finish(report={json.dumps(report)!r})",
    ],
    ids=["fields", "bare", "python"],
)
def test_a_raw_call_of_finish_is_an_action(env, written):
    env.reset(seed=0)
    observation, _, terminated, _, info = env.step(written({"outcome": "mended"}))
    assert "'mended'" in observation and not terminated and not info["valid_action"]
    _, _, terminated, _, info = env.step(written({**true_report(env), "outcome": "escalate"}))
    assert (terminated, info["is_success"], info["diagnosis"]) == (True, False, 1)


def test_the_wrapper_offers_finish_and_runs_it_after_the_other_calls(env):
    wrapped = ToolCalling(env)
    assert [tool["function"]["name"] for tool in wrapped.tools] == ["run", "finish"]
    wrapped.reset(seed=0)
    repairs = [call("run", {"command": action}) for action in env.unwrapped.solution()[-3:-1]]
    played = play(wrapped, [[call("finish", {"report": json.dumps(true_report(env))}), *repairs]])
    assert played.safe_success and played.info["diagnosis"] == 1


def test_searches_and_frozen_sets_know_their_episodes_where_every_episode_is_strict(tmp_path, monkeypatch):
    class AlwaysStrict(ToyEnv):
        def options_with(self, overrides):
            return super().options_with({**overrides, "strict": True})

    name = "Tests/AlwaysStrict-v0"
    monkeypatch.setitem(gym.registry, name, gym.envs.registration.EnvSpec(name, AlwaysStrict))
    found = find_weakspots(name, "oracle", out=tmp_path / "weak", budget=30, workers=1)
    assert found["unscored"] == 0 and found["at_random"]["failure_rate"] == 0
    for episodes in (1, 2):
        again = evaluate(
            tmp_path / "weak", "oracle", out=tmp_path / "run", episodes=episodes, options={"strict": False}
        )
        assert again["strict_episodes"] == episodes
