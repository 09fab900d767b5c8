"""Exporting reasons, mistakes, metadata and preference pairs."""

import json

import pytest

from netarena_gym.evaluation import export, read_episodes
from tests.support.demonstrations import Vandal
from tests.support.runs import netarena


@pytest.fixture
def exported(data_runs, tmp_path):
    def rows(*runs, **settings):
        export([data_runs / run for run in runs], tmp_path / "data.jsonl", **settings)
        return [json.loads(line) for line in (tmp_path / "data.jsonl").read_text().splitlines()]

    return rows


@pytest.fixture
def stumbling(data_runs):
    [episode] = read_episodes(data_runs / "stumbling")
    assert sum(bool(turn.correction) for turn in episode.turns) >= 2
    return episode


def replies(messages):
    return [message["content"] for message in messages if message["role"] == "assistant"]


def rewritten(source, target, **changes):
    target.write_text("".join(e.model_copy(update=changes).model_dump_json() + "\n" for e in read_episodes(source)))
    return target


def test_each_reply_but_the_mistakes_is_in_one_completion_after_its_true_history(exported, stumbling):
    rows = exported("stumbling")
    assert [text for row in rows for text in replies(row["completion"])] == [
        turn.action for turn in stumbling.turns if not turn.correction
    ]
    whole = [stumbling.brief, *(text for turn in stumbling.turns for text in (turn.action, turn.observation))]
    for row in rows:
        texts = [message["content"] for message in row["prompt"] + row["completion"]]
        assert texts == whole[: len(texts)] and row["completion"][-1]["role"] == "assistant"


def test_one_mistake_anywhere_gives_every_row_the_same_columns(exported):
    assert {tuple(row) for row in exported("oracle", "stumbling")} == {("prompt", "completion")}


def test_as_messages_the_mistakes_and_all_talk_of_them_are_gone(exported, stumbling):
    [row] = exported("stumbling", format="messages")
    assert len(replies(row["messages"])) == sum(not turn.correction for turn in stumbling.turns)
    assert "That failed" not in json.dumps(row) and all("\n```\n" in text for text in replies(row["messages"]))


@pytest.mark.parametrize("tool_calls", [False, True])
def test_without_reasons_the_plain_oracles_replies_are_left(exported, tool_calls):
    [row] = exported("stumbling", format="messages", reasons=False, tool_calls=tool_calls)
    plain = exported("oracle", tool_calls=tool_calls)[0]
    ours, theirs = ([each for each in chat["messages"] if each["role"] == "assistant"] for chat in (row, plain))
    assert [each for each in ours if "ip -br link" not in json.dumps(each)] == theirs  # That is a false lead.


def test_metadata(exported, stumbling, data_runs):
    about = exported("stumbling", metadata=True)[0]["metadata"]
    assert about["run"] == str(data_runs / "stumbling") and about["kinds"] == ["forwarding_sysctl"]
    assert (about["task_id"], about["reward"], about["strict"]) == (stumbling.task_id, stumbling.reward, False)


def test_a_mistake_is_rejected_for_the_right_action_with_the_same_reason(exported, stumbling):
    mistakes = [(number, turn) for number, turn in enumerate(stumbling.turns) if turn.correction]
    for row, (number, turn) in zip(exported("stumbling", format="preferences"), mistakes, strict=True):
        assert replies(row["prompt"]) == [each.action for each in stumbling.turns[:number]]
        assert row["rejected"] == [{"role": "assistant", "content": turn.action}]
        assert row["chosen"] == [{"role": "assistant", "content": f"{turn.reason}\n```\n{turn.correction}\n```"}]


def test_two_episodes_are_paired_where_they_part(exported, data_runs):
    best = next(read_episodes(data_runs / "oracle"))
    [row] = exported("vandal", "oracle", format="preferences", metadata=True)
    assert replies(row["prompt"]) == [turn.action for turn in best.turns[:-1]]
    assert (replies(row["chosen"]), replies(row["rejected"])) == ([best.turns[-1].action], [Vandal.HARM])
    assert [row["metadata"]["pair"], row["metadata"]["rejected"]["agent"]] == ["return", "vandal"]


def test_ties_and_other_briefs_make_no_pair(exported, data_runs, tmp_path):
    best = next(read_episodes(data_runs / "oracle"))
    tied = rewritten(data_runs / "vandal", tmp_path / "tied.jsonl", reward=best.reward + 1e-12)
    near = rewritten(data_runs / "vandal", tmp_path / "near.jsonl", reward=best.reward - 0.05)
    other = rewritten(data_runs / "vandal", tmp_path / "other.jsonl", brief="Other rules.")
    for run, settings in [(tied, {"min_margin": 0, "keep": "all"}), (near, {}), (other, {})]:
        with pytest.raises(ValueError, match=r"3 in no pair.*A pair needs"):
            exported("oracle", run, format="preferences", **settings)
    assert len(exported("oracle", near, format="preferences", min_margin=0.01)) == 1


def test_only_an_episode_that_would_be_kept_is_chosen(exported, data_runs, tmp_path):
    failed = rewritten(data_runs / "oracle", tmp_path / "failed.jsonl", is_success=False)
    with pytest.raises(ValueError, match="in no pair"):
        exported(failed, "vandal", format="preferences")
    assert len(exported(failed, "vandal", format="preferences", keep="all")) == 1


@pytest.mark.parametrize("side", ["oracle", "vandal"])
def test_the_test_split_is_refused_on_either_side(exported, data_runs, tmp_path, side):
    runs = {
        "oracle": "oracle",
        "vandal": "vandal",
        side: rewritten(data_runs / side, tmp_path / "t.jsonl", split="test"),
    }
    with pytest.raises(ValueError, match="test-split"):
        exported(*runs.values(), format="preferences")
    assert len(exported(*runs.values(), format="preferences", allow_test=True)) == 1


def test_the_command(data_runs, tmp_path):
    command = ["export", data_runs / "stumbling", data_runs / "vandal", "--out", tmp_path / "data.jsonl"]
    assert "mistakes out of the loss" in netarena(*command).out
    assert " pairs to " in netarena(*command, "--format", "preferences", "--no-reasons", "--metadata").out
    written = (tmp_path / "data.jsonl").read_text()
    assert '"task_id"' in written and "so I read" not in written
    assert "did you mean 'preferences'" in netarena(*command, "--format", "preference").error
    assert "min_margin" in netarena(*command, "--min-margin", "-1").error
    assert (tmp_path / "data.jsonl").read_text() == written
