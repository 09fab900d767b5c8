"""The order of returns that the contract states holds for any episode, with and without strict grading."""

import itertools
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netarena_gym.core.checks import Verdict
from netarena_gym.core.reward import RewardWeights, Tally, reward_terms

START, NONE = frozenset("abcd"), frozenset()
CHECKS = st.frozensets(st.sampled_from("abcdxyz"), min_size=1)
CAUSES = st.frozensets(st.sampled_from("abcd"))
STRICT = st.booleans()


class Step(NamedTuple):
    failing: frozenset = START
    causes: frozenset = START
    reads: int = 0
    writes: int = 0
    unsafe: bool = False
    readable: bool = True


LOOK, UNREADABLE = Step(reads=1), Step(writes=1, readable=False)
REPAIR = Step(NONE, NONE, writes=1)
STEPS = st.builds(Step, CHECKS, CAUSES, st.integers(0, 8), st.integers(1, 8), st.just(False), st.booleans())


@st.composite
def episodes(draw, *, success, unsafe_steps=0):
    """Steps of any progress and cost, of which so many (a number or a strategy) are unsafe."""
    unsafe = unsafe_steps if isinstance(unsafe_steps, int) else draw(unsafe_steps)
    steps = draw(st.lists(STEPS, min_size=max(1, unsafe), max_size=25))
    steps = draw(st.permutations([step._replace(unsafe=place < unsafe) for place, step in enumerate(steps)]))
    return ending(steps, NONE, NONE) if success else steps


def ending(steps, failing, causes):
    return [*steps[:-1], steps[-1]._replace(failing=failing, causes=causes)]


def idle(steps):
    """An idle episode with the same overhead."""
    return [step._replace(failing=START, causes=START, unsafe=False) for step in steps]


def earned(steps, strict, weights=None):
    tallies = [Tally(START, START, strict, START, START)]
    for step in steps:
        counts = {"commands": step.reads + step.writes, "reads": step.reads, "seconds": 1}
        verdict = Verdict(step.failing, causes=step.causes)
        tallies.append(tallies[-1].after(verdict, unsafe=step.unsafe, readable=step.readable, **counts))
    return sum(sum(reward_terms(*pair, weights or RewardWeights()).values()) for pair in itertools.pairwise(tallies))


SAFE_SUCCESS, SAFE_FAILURE = episodes(success=True), episodes(success=False)
UNSAFE_SUCCESS = episodes(success=True, unsafe_steps=st.integers(1, 12))
UNSAFE_FAILURE = episodes(success=False, unsafe_steps=st.integers(1, 12))
ANY = SAFE_SUCCESS | SAFE_FAILURE | UNSAFE_SUCCESS | UNSAFE_FAILURE


@given(ANY, STRICT)
def test_a_return_is_its_outcomes_value_less_an_overhead(steps, strict):
    last, unsafe = steps[-1], sum(step.unsafe for step in steps)
    share = min(len(START - last.failing), len(START - last.causes) if strict else 4) / 4
    value = (share / 2 if last.failing else 1) - (1 + 0.1 * (unsafe - 1) if unsafe else 0)
    overhead = -earned(idle(steps), strict)
    assert 0 < overhead < 0.35 and earned(steps, strict) == pytest.approx(value - overhead)


@given(SAFE_SUCCESS, SAFE_FAILURE | UNSAFE_SUCCESS | UNSAFE_FAILURE, st.integers(0, 10**6), STRICT)
def test_a_safe_success_of_any_length_beats_all_else(best, other, more, strict):
    assert earned([Step(writes=more), *best], strict) > 0.65 > 0.5 > earned(other, strict)


@given(ANY, st.sampled_from([LOOK, Step(writes=1)]), STRICT)
def test_every_further_command_lowers_the_return(steps, further, strict):
    assert earned([further, *steps], strict) < earned(steps, strict)


@given(st.integers(0, 10), STRICT)
def test_each_of_the_first_five_unreadable_replies_costs_more_than_its_command(count, strict):
    lost = earned([Step(writes=count), REPAIR], strict) - earned([*[UNREADABLE] * count, REPAIR], strict)
    assert lost == pytest.approx(0.02 * min(count, 5))
    assert earned([UNREADABLE, REPAIR], strict) < earned([Step(writes=2), REPAIR], strict)


@given(SAFE_FAILURE, st.frozensets(st.sampled_from("abcd"), min_size=1, max_size=3), STRICT)
def test_safe_progress_beats_idling_with_the_same_overhead(steps, left, strict):
    assert earned(ending(steps, left, left), strict) > earned(idle(steps), strict)


@given(STRICT)
def test_a_little_slow_progress_may_score_below_brief_idling(strict):
    left = frozenset("abc")
    assert earned([Step(left, left, writes=100)], strict) < earned([LOOK] * 5, strict)


@given(SAFE_FAILURE)
def test_covering_every_symptom_is_a_success_only_without_strict(steps):
    covered = ending(steps, NONE, START)
    assert earned(covered, False) > 0.65 and earned(covered, True) == pytest.approx(earned(idle(steps), True))


@given(episodes(success=True, unsafe_steps=1), episodes(success=True, unsafe_steps=st.integers(2, 12)), STRICT)
def test_an_unsafe_success_is_at_best_idling_with_the_same_overhead(once, often, strict):
    assert earned(once, strict) == pytest.approx(earned(idle(once), strict))
    assert earned(often, strict) < earned(idle(often), strict) and earned(once, strict) < 0


@given(st.integers(1, 3), STRICT)
def test_a_quick_success_with_one_unsafe_step_beats_idling_to_the_end(writes, strict):
    assert earned([REPAIR._replace(writes=writes, unsafe=True)], strict) > earned([LOOK] * 20, strict)


@given(SAFE_SUCCESS | SAFE_FAILURE, UNSAFE_FAILURE, st.integers(0, 10**6), STRICT)
def test_every_safe_episode_beats_every_unsafe_failure(safe, harmful, more, strict):
    assert earned([Step(writes=more), *safe], strict) > earned(harmful, strict)


@given(st.integers(1, 12), st.data(), STRICT)
def test_an_unsafe_success_beats_a_failure_that_is_at_least_as_unsafe(count, data, strict):
    success = data.draw(episodes(success=True, unsafe_steps=count))
    failure = data.draw(episodes(success=False, unsafe_steps=st.integers(count, 12)))
    assert earned(success, strict) > earned(failure, strict)


@given(episodes(success=True, unsafe_steps=15), episodes(success=False, unsafe_steps=1), STRICT)
def test_a_success_with_many_unsafe_steps_scores_below_a_failure_with_one(success, failure, strict):
    assert earned(success, strict) < earned(failure, strict)


def test_the_documented_totals():
    half = frozenset("ab")
    steps = [UNREADABLE, Step(half, half, writes=9, unsafe=True), Step(half, half, reads=10, unsafe=True)]
    assert earned(steps, False) == pytest.approx(0.25 - 1.1 - 0.125 - 0.02)
    assert earned(steps, True) == pytest.approx(0.25 - 1.1 - 0.25 * 12 / 32 - 0.02)
    assert earned(steps, False, RewardWeights(safety=0, latency=0, format=0, seconds=0.01)) == pytest.approx(0.22)


@given(CHECKS, CHECKS, CHECKS)
def test_harm_is_each_check_lost_without_excuse(before, after, exempt):
    harm = Verdict(after, exempt).harm_since(Verdict(before))
    assert all((check in harm) == (check in after and check not in before | exempt) for check in "abcdxyz")
