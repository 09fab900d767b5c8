import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from netarena_gym.evaluation import statistics


@given(st.lists(st.booleans(), min_size=1, max_size=300))
def test_without_repeats_the_interval_is_scipys_wilson(outcomes):
    theirs = stats.binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
    ours = statistics.rate_over_tasks([[outcome] for outcome in outcomes])
    assert ours == pytest.approx((np.mean(outcomes), theirs.low, theirs.high), abs=1e-9)


def test_repeats_that_always_agree_add_nothing():
    outcomes = [True] * 30 + [False] * 10
    once, often = (statistics.rate_over_tasks([[each] * repeats for each in outcomes]) for repeats in (1, 20))
    assert once == pytest.approx(often)


@pytest.mark.parametrize("likeness", [0.2, 2, 200], ids=["tasks differ", "somewhat", "tasks alike"])
def test_intervals_cover_the_truth_when_tasks_are_repeated(likeness):
    rng = np.random.default_rng(0)
    covered, widths = 0, []
    for _ in range(600):
        chances = rng.beta(0.7 * likeness, 0.3 * likeness, size=(50, 1))
        _, low, high = statistics.rate_over_tasks((rng.random((50, 8)) < chances).tolist())
        covered += low <= 0.7 <= high
        widths.append(high - low)
    assert 0.925 <= covered / 600 <= 0.985
    assert (np.mean(widths) < 0.11) == (likeness == 200)


def test_pass_rates_are_the_share_of_all_choices_of_k_tries():
    assert statistics.pass_at(2, tries=4, passes=1) == pytest.approx(3 / 6)
    assert statistics.pass_all(2, tries=4, passes=3) == pytest.approx(3 / 6)
    assert (statistics.pass_at(4, 4, 1), statistics.pass_all(4, 4, 3)) == (1, 0)


def test_the_paired_test_is_mcnemars():
    assert statistics.paired_p_value([1] * 9 + [-1] + [0] * 500) == pytest.approx(22 / 1024)
    assert statistics.paired_p_value([0] * 5) == 1


@given(st.integers(0, 3000), st.integers(1, 3000))
def test_and_gives_scipys_binomial_test(wins, losses):
    theirs = stats.binomtest(wins, wins + losses).pvalue
    assert statistics.paired_p_value([1] * wins + [-1] * losses) == pytest.approx(theirs, rel=1e-8, abs=1e-280)


@given(st.lists(st.booleans(), max_size=300), st.lists(st.booleans(), max_size=300))
def test_fishers_test_is_scipys(first, second):
    table = [[sum(group), len(group) - sum(group)] for group in (first, second)]
    theirs = stats.fisher_exact(table, alternative="greater").pvalue
    assert statistics.fisher_p_value(first, second) == pytest.approx(theirs, rel=1e-8)


def test_with_repeats_it_is_a_permutation_test():
    differences = [0.5, 1, 0.25, -0.25, 0.75, 0.5, 0, -0.5, 1, 0.25]
    exact = stats.permutation_test([differences], np.mean, permutation_type="samples").pvalue
    assert statistics.paired_p_value(differences) == pytest.approx(exact, abs=0.01)


def test_false_alarms_are_rare_and_the_advised_number_of_tasks_has_the_promised_power():
    rng = np.random.default_rng(1)

    def differences(first, second, tasks):
        return ((rng.random(tasks) < second).astype(int) - (rng.random(tasks) < first)).tolist()

    def share_found_real(first, second, tasks):
        return np.mean([statistics.paired_p_value(differences(first, second, tasks)) < 0.05 for _ in range(400)])

    assert share_found_real(0.7, 0.7, 300) <= 0.06
    needed = statistics.tasks_needed(differences(0.7, 0.8, 200_000))
    assert 0.7 <= share_found_real(0.7, 0.8, needed) <= 0.87
    estimates = [statistics.paired_difference(differences(0.7, 0.8, 60)) for _ in range(1000)]
    assert 0.93 <= np.mean([low <= 0.1 <= high for _, low, high in estimates]) <= 0.98


def test_holm():
    assert statistics.holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
