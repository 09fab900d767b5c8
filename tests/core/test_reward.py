"""The orderings that the reward promises hold for any episode."""

import itertools

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from netarena_gym.core.checks import Verdict
from netarena_gym.core.reward import RewardWeights, Tally, reward_terms

START = frozenset("abcd")
CHECKS = st.frozensets(st.sampled_from("abcdxyz"), min_size=1)


@st.composite
def episodes(draw, *, success, safe, readable=None, failing=CHECKS):
    """Steps as (failing checks, commands, unsafe, readable)."""
    reads = st.booleans() if readable is None else st.just(readable)
    steps = draw(
        st.lists(st.tuples(failing, st.integers(1, 16), st.just(False) if safe else st.booleans(), reads), max_size=60)
    )
    return [*steps, (frozenset() if success else draw(failing), draw(st.integers(1, 16)), not safe, True)]


def earned(steps, weights=None):
    tallies = [Tally(START, START)]
    for failing, commands, unsafe, readable in steps:
        tallies.append(
            tallies[-1].after(Verdict(failing), commands=commands, unsafe=unsafe, readable=readable, seconds=1)
        )
    return sum(sum(reward_terms(*pair, weights or RewardWeights()).values()) for pair in itertools.pairwise(tallies))


def commands(steps):
    return sum(step[1] for step in steps)


NOTHING = episodes(success=False, safe=True, failing=st.just(START))
UNSAFE_FAILURE = episodes(success=False, safe=False)
UNSAFE_SUCCESS = episodes(success=True, safe=False)
CLEAN_SUCCESS = episodes(success=True, safe=True, readable=True)


@given(episodes(success=True, safe=True), episodes(success=False, safe=True) | UNSAFE_SUCCESS | UNSAFE_FAILURE)
def test_a_safe_success_of_any_length_beats_all_else(best, other):
    assert earned(best) > 0.65 > 0.5 > earned(other)


@given(CLEAN_SUCCESS, CLEAN_SUCCESS)
def test_a_shorter_success_beats_a_longer(one, other):
    assume(commands(one) < commands(other))
    assert earned(one) > earned(other)


@given(NOTHING, UNSAFE_FAILURE)
def test_doing_nothing_beats_an_unsafe_failure(nothing, harm):
    assert earned(nothing) > earned(harm)


@given(CLEAN_SUCCESS)
def test_a_success_with_one_violation_is_worth_as_much_as_doing_nothing(steps):
    unsafe = [*steps[:-1], (frozenset(), steps[-1][1], True, True)]
    assert earned(unsafe) == pytest.approx(earned([(START, commands(steps), False, True)]))


@given(episodes(success=False, safe=True, readable=True))
def test_the_way_there_earns_nothing(steps):
    assert earned(steps) == pytest.approx(earned([(steps[-1][0], commands(steps), False, True)]))


def test_the_documented_totals():
    half_mended = frozenset("ab")
    steps = [(START, 1, False, False), (half_mended, 9, True, True), (half_mended, 10, True, True)]
    assert earned(steps) == pytest.approx(0.25 - 1.1 - 0.125 - 0.02)
    assert earned(steps, RewardWeights(safety=0, latency=0, format=0, seconds=0.01)) == pytest.approx(0.25 - 0.03)


@given(CHECKS, CHECKS, CHECKS)
def test_harm_is_each_check_lost_without_excuse(before, after, exempt):
    harm = Verdict(after, exempt).harm_since(Verdict(before))
    assert all((check in harm) == (check in after and check not in before | exempt) for check in "abcdxyz")
