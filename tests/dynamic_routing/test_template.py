"""Pushing the design's template wins by default, and does not pay with strict grading."""

from statistics import mean

import pytest

from tests.dynamic_routing.template import measure, push_template


def test_the_template_wins_only_without_strict_grading(env):
    options = {"level": 1, "kinds": ["ospf_wrong_area"], "routers": 3}
    assert push_template(env, 0, **options).is_safe_success
    result = push_template(env, 0, strict=True, **options)
    assert not result.is_safe_success and result.best_return < 0


@pytest.mark.soak
def test_the_template_often_wins_by_default(env):
    results, _ = measure(env, strict=False)
    assert mean(result.is_safe_success for result in results) >= 0.5


@pytest.mark.soak
def test_the_template_seldom_wins_with_strict_grading(env):
    results, oracle = measure(env, strict=True)
    assert mean(result.is_safe_success for result in results) <= 0.25
    assert mean(result.best_return for result in results) <= mean(oracle) / 2
