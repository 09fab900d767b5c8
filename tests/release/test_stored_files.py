"""A run and a suite that a release wrote open, replay, resume and export."""

import json
import lzma
import shutil

import gymnasium as gym
import pytest

from netarena_gym.evaluation import compare, evaluate, export, read_episodes, summarize
from tests.release.transcripts import RELEASES

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def assert_contains(new, old, place="the file"):
    """Fields may be added to what is stored. None may go or change."""
    if isinstance(old, dict):
        for name, value in old.items():
            assert name in new, f"{place} has lost {name}"
            assert_contains(new[name], value, f"{place}.{name}")
    elif isinstance(old, list):
        for number, pair in enumerate(zip(new, old, strict=True)):
            assert_contains(*pair, f"{place}[{number}]")
    else:
        assert new == (pytest.approx(old) if isinstance(old, float) else old), place


def stored_lines(release):
    return (release / "run" / "episodes.jsonl").read_bytes().splitlines()


def test_run_opens_whole(release):
    episodes = [json.loads(episode.model_dump_json()) for episode in read_episodes(release / "run")]
    assert_contains(episodes, [json.loads(line) for line in stored_lines(release)])


def test_run_is_summarised_as_it_was(release):
    stored = json.loads((release / "run" / "summary.json").read_bytes())
    summary = json.loads(json.dumps(summarize(read_episodes(release / "run"))))
    assert_contains(summary, {name: stored[name] for name in stored.keys() - {"agent", "suite", "splits", "unscored"}})


def test_run_replays(release):
    for episode in read_episodes(release / "run"):
        options = dict(episode.options)
        with gym.make(episode.env, reward=options.pop("reward", None)) as env:
            brief, info = env.reset(options={**options, "task": episode.task})
            assert (brief, info["task_id"]) == (episode.brief, episode.task_id)
            assert [env.step(turn.action)[1] for turn in episode.turns] == [turn.reward for turn in episode.turns]


def test_run_resumes_from_its_suite_and_can_be_compared(release, tmp_path):
    run, stored = shutil.copytree(release / "run", tmp_path / "run"), stored_lines(release)
    summary = evaluate(release / "suite.toml", "noisy:0.3", episodes=len(stored) + 1, out=run)
    assert summary["episodes"] == len(stored) + 1
    assert (run / "episodes.jsonl").read_bytes().splitlines()[:-1] == stored
    assert (run / "report.html").stat().st_size
    assert compare(release / "run", run)[0]["tasks"] == len(stored)


@pytest.mark.parametrize(("name", "tool_calls"), [("sft", False), ("sft-tools", True)])
def test_run_exports_as_it_did(release, tmp_path, name, tool_calls):
    export(release / "run", tmp_path / "sft.jsonl", keep="all", allow_test=True, tool_calls=tool_calls)
    assert (tmp_path / "sft.jsonl").read_bytes() == lzma.decompress((release / f"{name}.jsonl.xz").read_bytes())
