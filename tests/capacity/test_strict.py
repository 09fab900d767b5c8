"""Capacity planning reports causes and changes, and is the same with `strict=True`."""

import pytest


@pytest.mark.parametrize("seed", range(3))
def test_strict_changes_nothing(env, seed):
    def transcript(strict):
        start = env.reset(seed=seed, options={"strict": strict, "level": 2})
        return [start, *(env.step(action) for action in [env.idle_action, *env.solution()])]

    played = transcript(True)
    assert played == transcript(False)
    assert [step[-1]["is_cause_fixed"] for step in played] == [False] * (len(played) - 1) + [True]


def test_nothing_tells_how_close_the_agent_is_before_it_submits(env):
    env.reset(seed=0, options={"kinds": ["add"], "level": 1})
    *_, solving = env.solution()
    edited = env.step(f"def hold(*answer):\n    pass\n{solving.replace('submit(', 'hold(')}")[-1]
    assert edited["changes"] > 0 and edited["is_safe"] and not edited["is_cause_fixed"]
    submitted = env.step("submit(None)")[-1]
    assert submitted["is_cause_fixed"] and submitted["changes"] == edited["changes"]


def test_changes_are_the_net_edits_whether_requested_or_not(env):
    env.reset(seed=0, options={"kinds": ["count"], "level": 1})
    assert env.step("graph.remove_edge(*min(graph.edges))")[-1]["changes"] == 1
    assert not env.step("submit(-1)")[-1]["is_cause_fixed"]
