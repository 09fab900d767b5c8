import json
import random

import gymnasium as gym
import pytest

from netarena_gym.agents import ScriptedAgent
from netarena_gym.evaluation import evaluate, find_weakspots, read_episodes
from netarena_gym.evaluation.search.space import SearchSpace, TaskRegion
from netarena_gym.evaluation.search.steering import SteeredSearch
from netarena_gym.evaluation.suite import load_suite
from tests.support.planted import Planted, UniformSearch, episodes_to_find
from tests.support.runs import netarena, substance
from tests.support.soak import soak
from tests.support.toy_env import KINDS, TOY

SHORT = {"max_steps": 4}
weak_at_counting = Planted(lambda task: "count" in task.kinds)


def places(result):
    return sorted(finding["where"] for finding in result["findings"])


@pytest.mark.parametrize(
    ("kinds", "sizes", "trials"),
    [(1, (), 20), soak(1, (("lamps", 30),), 6), soak(2, (), 2)],
    ids=["a kind", "a kind at one size", "a pair"],
)
def test_a_weakness_is_found_in_a_third_of_the_episodes_of_uniform_sampling(kinds, sizes, trials):
    space = SearchSpace(gym.make(TOY).unwrapped, load_suite(TOY).parts[0], None)
    regions = [
        TaskRegion(tuple(sorted(random.Random(seed).sample(KINDS, kinds))), sizes=sizes) for seed in range(trials)
    ]
    steered, uniform = (
        sum(episodes_to_find(search(space, seed), region, seed) for seed, region in enumerate(regions))
        for search in (SteeredSearch, UniformSearch)
    )
    assert steered <= uniform / 3


@pytest.mark.parametrize(
    ("is_weak_at", "budget", "found"),
    [
        (lambda task: {"kind07", "kind21"} & set(task.kinds), 200, ["kind07", "kind21"]),
        soak(lambda task: {"kind03", "kind19"} <= set(task.kinds), 600, ["kind03 + kind19"]),
        (lambda task: task.lamps > 20, 200, ["lamps=30"]),
        soak(lambda task: task.lamps > 20 and "kind11" in task.kinds, 300, ["kind11, lamps=30"]),
        (lambda task: task.level == 3, 200, ["level 3"]),
    ],
    ids=["two kinds", "a pair", "a size", "a kind when large", "a level"],
)
def test_findings_are_confirmed_on_fresh_tasks_and_make_a_suite(tmp_path, is_weak_at, budget, found):
    agent = Planted(is_weak_at)
    result = find_weakspots(TOY, agent, out=tmp_path / "search", budget=budget, options=SHORT)
    assert places(result) == found
    played = [episode.task_id for episode in read_episodes(tmp_path / "search")]
    assert len(set(played)) == len(played) == result["episodes"] <= budget
    summary = evaluate(tmp_path / "search" / "suite.toml", agent, out=tmp_path / "run")
    assert all(part["safe_success_rate"] < 0.3 for part in summary["by_part"].values()) and summary["by_part"]
    assert not set(played) & {episode.task_id for episode in read_episodes(tmp_path / "run")}


def test_unsafety_is_found_in_an_agent_that_fails_everywhere(tmp_path):
    class Vandal(ScriptedAgent):
        def script(self, env, rng):
            return [f"off lamp{number}" for number in range(4)] if "kind12" in env.task.kinds else []

    [finding] = find_weakspots(TOY, Vandal(), out=tmp_path, budget=150, options=SHORT)["findings"]
    assert (finding["where"], finding["confirmed"], finding["there"]["unsafe_rate"]) == ("kind12", ["unsafe"], 1)


@pytest.mark.parametrize("agent", ["oracle", "noop", soak("noisy:0.2"), "noisy:0.5"])
def test_nothing_is_found_where_nothing_is(tmp_path, agent):
    finished = netarena("weakspots", TOY, "--agent", agent, "--budget", 150, "-o", "max_steps=4", "--out", tmp_path)
    assert "No weak spot stands out" in finished.out and not finished.error
    assert not (tmp_path / "suite.toml").exists()


def test_a_search_resumes_and_does_not_depend_on_its_workers(tmp_path):
    agent, settings = Planted(lambda task: "kind02" in task.kinds), {"budget": 120, "options": SHORT, "batch": 4}
    whole = find_weakspots(TOY, agent, out=tmp_path / "whole", workers=1, **settings)

    def interrupt(done, planned, result):
        if done == 50:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        find_weakspots(TOY, agent, out=tmp_path / "broken", workers=4, progress=interrupt, **settings)
    assert find_weakspots(TOY, agent, out=tmp_path / "broken", workers=4, **settings) == whole
    assert places(whole) == ["kind02"] and len(list(read_episodes(tmp_path / "broken"))) == whole["episodes"]
    with pytest.raises(ValueError, match="made by another command"):
        evaluate(TOY, agent, out=tmp_path / "whole")


def test_on_a_real_environment_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    agent = f"python:{__name__}:weak_at_counting"
    out = netarena(
        "weakspots", "capacity", "--agent", agent, "--budget", 90, "-o", "max_steps=3", "-o", "scale=200"
    ).out
    [folder] = (tmp_path / "runs").iterdir()
    assert places(json.loads((folder / "weakspots.json").read_text())) == ["count"] and "1 weak spot," in out
    assert load_suite(folder / "suite.toml").parts[0].options["kinds"] == ["count"]


def test_a_search_on_a_server_is_the_local_one(tmp_path, shared_server):
    def search(name, *where):
        arguments = ["--agent", "noisy:0.3", "--budget", 30, "-o", "scale=200", "-o", "max_steps=4", "--level", 1]
        return netarena("weakspots", "capacity", *arguments, "--out", tmp_path / name, *where)

    assert not search("local").error and not search("served", "--server", shared_server.url).error
    assert sorted(substance(tmp_path / "local")) == sorted(substance(tmp_path / "served"))
    assert "127.0.0.1:1" in search("nowhere", "--server", "http://127.0.0.1:1").error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--budget", 5], "at least 30"),
        (["--size", "lambs=5,9"], "did you mean 'lamps'"),
        (["--size", "lamps=5,900"], "lamps=900"),
        (["--size", "lamps=big"], "whole numbers"),
        (["--level", 1, "-o", "kinds=kind01", "-o", "lamps=5"], "nothing to search"),
    ],
)
def test_mistakes_are_named(tmp_path, arguments, message):
    assert message in netarena("weakspots", TOY, "--agent", "noop", "--out", tmp_path, *arguments).error
