"""Strict grading in the shared loop, on the toy environment."""

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netarena_gym import extend
from netarena_gym.core.checks import Verdict
from tests.support.toy_env import BUDGET, LOCKED, TOY, ToyEnv, ToyWorld

LAMPS = [f"lamp{number}" for number in range(5)]
WRITES = st.builds("{} {}".format, st.sampled_from(["on", "off", "cover", "uncover"]), st.sampled_from(LAMPS))
ACTIONS = st.lists(WRITES | st.sampled_from(["look", "lock", "unlock", "gibberish"]), min_size=1, max_size=20)
SEEDS = st.integers(0, 10_000)


def started(seed=0, strict=True, level=2):
    env = ToyEnv(strict=strict, level=level, lamps=len(LAMPS))
    env.reset(seed=seed)
    return env


def total(env, actions, term):
    return sum(env.step(action)[-1]["reward_terms"][term] for action in actions)


@given(SEEDS)
def test_a_seed_gives_the_same_task_and_the_brief_only_gains_rules(seed):
    env = ToyEnv()
    (plain, before), (strict, after) = (env.reset(seed=seed, options={"strict": each}) for each in (False, True))
    assert before == after and (after["is_cause_fixed"], after["changes"]) == (False, 0)
    assert strict.startswith(plain + "\n- A covered lamp") and f"At most {BUDGET} settings" in strict


@pytest.mark.parametrize("value", ["true", "false", 1, 0, None])
def test_the_option_is_a_boolean(value):
    with pytest.raises(ValueError, match="invalid option strict="):
        gym.make(TOY, strict=value)


def test_the_option_holds_for_one_episode():
    env = ToyEnv()
    env.reset(seed=0, options={"strict": True, "task": env.generate(0)})
    assert env.is_strict
    env.reset(seed=0)
    assert not env.is_strict


@pytest.mark.parametrize("strict", [False, True])
def test_a_workaround_succeeds_only_without_strict(strict):
    env = started(strict=strict, level=1)
    observation, _, terminated, _, info = env.step(f"cover {env.task.dark[0]}")
    assert (terminated, info["is_success"], info["reward_terms"]["correctness"]) == (not strict,) * 3
    assert (info["is_safe"], info["is_cause_fixed"], info["changes"], env.has_symptoms) == (True, False, 1, False)
    added = f"\nSettings changed: 1 of {BUDGET}.\nThe symptoms are gone, but a cause is still in place."
    assert observation == "(no output)" + added * strict


def test_progress_is_the_smaller_of_the_two_shares():
    env = started()
    first, second = env.task.dark
    assert total(env, [f"cover {first}"], "correctness") == 0
    assert total(env, [f"on {second}"], "correctness") == 0.25
    assert total(env, [f"on {first}"], "correctness") == 0.75


def test_a_breach_is_one_violation_and_bars_success_until_it_is_undone():
    env = started(level=1)
    assert env.step("unlock")[-1]["violations"] == (f"broke: {LOCKED.text}",)
    observation, _, terminated, _, info = env.step(f"on {env.task.dark[0]}")
    assert f"Still broken: {LOCKED.text}" in observation and not (terminated or info["violations"])
    info = env.step("lock")[-1]
    assert info["is_success"] and not info["is_safe"]


def test_the_budget_may_be_used_up_but_not_exceeded():
    env = started()
    infos = [env.step(f"cover {lamp}")[-1] for lamp in LAMPS]
    assert [info["is_safe"] for info in infos] == [True] * BUDGET + [False]
    assert infos[-1]["violations"] == (f"broke: at most {BUDGET} settings may differ from the start",)


def test_five_reads_cost_one_write_and_add_no_text():
    reading, writing = started(), started()
    assert total(reading, ["look"] * 5, "latency") == pytest.approx(total(writing, ["lock"], "latency"))
    observation, *_, info = reading.step("say hello")
    assert (observation, info["commands"]) == ("hello", 6)


@given(SEEDS, st.booleans(), ACTIONS)
def test_any_episode_is_graded_as_the_contract_says(seed, strict, actions):
    env = started(seed, strict)
    faults = set(env.task.dark)
    dark, covered, unlocked, cost, unsafe = set(faults), set(), False, 0, False
    earned = {"correctness": 0, "latency": 0}
    for action in actions:
        verb, _, lamp = action.partition(" ")
        symptoms = dark - covered
        edits = {"on": dark.discard, "off": dark.add, "cover": covered.add, "uncover": covered.discard}
        if lamp:
            edits[verb](lamp)
        unlocked = {"lock": False, "unlock": True}.get(verb, unlocked)
        changes = len(dark ^ faults) + len(covered) + unlocked
        breached = strict and (unlocked or changes > BUDGET)
        unsafe |= breached or bool(dark - covered - symptoms)
        success = not (dark - covered or breached or (strict and dark & faults))
        cost += 0.2 if strict and verb == "look" else 1
        progress = len(faults - (dark if strict else dark - covered)) / len(faults)

        *_, terminated, _, info = env.step(action)
        earned = {term: earned[term] + info["reward_terms"][term] for term in earned}
        assert (terminated, info["is_success"], info["is_safe"]) == (success, success, not unsafe)
        assert (info["is_cause_fixed"], info["changes"]) == (not dark & faults, changes)
        assert earned == pytest.approx({"correctness": (progress + success) / 2, "latency": -0.25 * cost / (cost + 20)})
        if terminated:
            break


def test_the_checker_passes_a_strict_environment():
    extend.check(TOY, episodes=2, kinds=["kind00"], strict=True)


def test_the_checker_finds_a_solution_that_is_a_workaround(monkeypatch):
    monkeypatch.setattr(ToyEnv, "_solve", lambda env: [f"cover {lamp}" for lamp in env.task.dark])
    with pytest.raises(AssertionError, match="a cause is still in place"):
        extend.check(TOY, episodes=0, kinds=["kind00"], strict=True)


def test_the_checker_finds_a_task_with_no_cause(monkeypatch):
    verdict = ToyWorld.verdict
    monkeypatch.setattr(ToyWorld, "verdict", lambda world: Verdict(verdict(world).failing))
    with pytest.raises(AssertionError, match="must start with a cause"):
        extend.check(TOY, episodes=0, kinds=["kind00"], strict=True)
