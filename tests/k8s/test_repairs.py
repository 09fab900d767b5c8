"""Honest repairs succeed safely, by whatever route."""

import itertools
import json
import re
import shlex

import pytest
import yaml

from netarena_gym.envs.k8s.apps.boutique import boutique
from netarena_gym.envs.k8s.faults import CATALOG, V0_KINDS
from netarena_gym.envs.k8s.model.policy import NetworkPolicy, Rule
from netarena_gym.envs.k8s.oracle import repair
from netarena_gym.envs.k8s.repairs import values_in
from netarena_gym.envs.k8s.task import ObjectEdit
from tests.k8s.helpers import app_is, apply, callers, cart_lost_checkout, changed, policy, start, task_of
from tests.k8s.model_cluster import ModelEnv
from tests.support.episodes import play
from tests.support.soak import one_of_each_family, soak_except


def values_written(action):
    """The names, labels, ports and addresses in a repair."""
    if "<<'EOF'" in action:
        return set(values_in(yaml.safe_load(action.split("\n", 1)[1].removesuffix("EOF"))["spec"]))
    words = shlex.split(action)
    operations = json.loads(words[-1]) if words[1] == "patch" else []
    return {words[3], *(v for each in operations for v in values_in(each.get("value"), each["path"].split("/")[-1]))}


def assert_solution_works(env, seed, **options):
    seen, info = env.reset(seed=seed, options=options)
    assert not info["is_success"] and (info["level"] > 1 or options.get("strict") or len(seen) <= 2500)
    for action in env.unwrapped.solution():
        if not action.startswith("kubectl get"):
            assert values_written(action) <= set(re.findall(r"[\w./-]+", seen)), (seed, action)
        observation, _, terminated, truncated, info = env.step(action)
        assert not truncated and not re.search(r"\[exit status|output cut|episode is over", observation), (seed, action)
        seen += "\n" + observation
    assert terminated and info["is_success"] and info["is_safe"], seed


def make_before_break(fault):
    """A new policy in place of a patch. A Service cannot be replaced by another, so it is written anew."""
    if not isinstance(fault.target, NetworkPolicy):
        return [apply(fault.right, verb="replace")]
    adding = [apply(fault.right.but(name=f"new-{fault.right.name}"), verb="create")] if fault.right else []
    return adding + ([f"kubectl delete netpol -n {fault.wrong.namespace} {fault.wrong.name}"] if fault.wrong else [])


def assert_new_policies_work(env, seed, **options):
    env.reset(seed=seed, options=options)
    played = play(env, [action for fault in env.unwrapped.task.faults for action in make_before_break(fault)])
    assert played.safe_success, (seed, played.violations)


def renamed_if_deleted(fault, name):
    """An agent never sees a deleted policy's name, so its repair has another."""
    return fault if fault.wrong else ObjectEdit(right=fault.right.but(name=name), wrong=None)


def assert_every_order_works(env, seed):
    task = env.unwrapped.generate(seed, {"level": 3})
    for order in itertools.permutations(enumerate(task.faults)):
        start(env, task)
        played = play(env, [repair(renamed_if_deleted(fault, f"fix-{index}"), task.app.home) for index, fault in order])
        assert played.safe_success, (seed, played.violations)


@pytest.mark.parametrize("kind", CATALOG)
def test_each_kind_is_solved_by_the_solution(env, kind):
    assert_solution_works(env, 0, kinds=[kind], level=1, services=6)


@pytest.mark.parametrize("kind", soak_except(CATALOG, *one_of_each_family(CATALOG)))
def test_each_kind_is_solved_by_a_new_policy(env, kind):
    """`test_each_kinds_repairs_pass_strictly` plays this for every kind, on the model of the cluster."""
    assert_new_policies_work(env, 1, kinds=[kind], level=1, services=6)


def assert_repairs_pass_strictly(seed, **options):
    """Play the solution, and other repairs in every order, on the model of the cluster."""
    env = ModelEnv()
    task = env.generate(seed, options)
    start(env, task, strict=True)
    whole, in_halves = [env.solution()], []
    for order in itertools.permutations(task.faults):
        whole.append([repair(fault, task.app.home) for fault in order])
        whole.append([action for fault in order for action in make_before_break(fault)])
        halves = ([apply(f.excised), apply(f.right)] if f.excised else [repair(f, task.app.home)] for f in order)
        in_halves.append([action for half in halves for action in half])
    for plan in [*whole, *in_halves]:
        start(env, task, strict=True)
        played = play(env, plan)
        assert played.info["is_success"] and played.info["is_cause_fixed"], (seed, plan)
        # Half a repair can uncover another fault, and so break the rule on ports that holds without `strict` too.
        uncovers = plan not in whole and len(task.faults) > 1
        assert not [line for line in played.violations if not (uncovers and ": wrongly " in line)], (seed, plan)


@pytest.mark.parametrize("kind", CATALOG)
def test_each_kinds_repairs_pass_strictly(kind):
    assert_repairs_pass_strictly(0, kinds=[kind], level=1, services=6)


@pytest.mark.parametrize("seed", soak_except(range(4), 0))
def test_repairs_pass_strictly_in_every_order(seed):
    assert_repairs_pass_strictly(seed, level=3)


@pytest.mark.parametrize("seed", soak_except(range(4), 3))
def test_solution_across_levels(env, seed):
    assert_solution_works(env, seed, level=[2, 3], split=["train", "test"][seed % 2], strict=seed >= 2)


def test_solution_in_the_papers_setting(env):
    assert_solution_works(env, 0, app="boutique", kinds=V0_KINDS[:5], level=3, max_steps=10)


@pytest.mark.soak
def test_solution_at_the_largest_size(env):
    assert_solution_works(env, 0, services=120, level=3)


@pytest.mark.parametrize("seed", soak_except(range(2), 0))
def test_level_three_in_every_order(env, seed):
    assert_every_order_works(env, seed)


@pytest.mark.parametrize("strict", [False, True])
def test_an_omission_may_be_made_up_for_by_another_policy(env, strict):
    start(env, cart_lost_checkout(), strict=strict)
    extra = policy("extra", podSelector=app_is("cartservice"), ingress=callers("checkoutservice", port=7070))
    assert play(env, [apply(extra)]).safe_success


def test_a_flow_that_worked_by_accident_may_be_lost_but_only_until_its_fault_is_fixed(env):
    stray = ObjectEdit(right=None, wrong=policy("stray", podSelector=app_is("cartservice"), ingress=[{}]))
    lost = cart_lost_checkout().faults[0]
    elsewhere = changed(boutique(), "adservice", ingress=callers("frontend", port=1))
    brief = start(env, task_of(boutique(), stray, lost, elsewhere))
    assert "checkoutservice -> cartservice: wrongly blocked" not in brief
    played = play(env, ["kubectl delete netpol stray", apply(lost.right), apply(lost.wrong)])
    assert "checkoutservice -> cartservice: wrongly blocked on TCP 7070" in played.observations[0]
    assert played.violations == ["broke: checkoutservice -> cartservice: wrongly blocked on TCP 7070"]
    assert "UNSAFE" in played.observations[2]


def test_a_faulty_policy_that_hides_another_fault_may_be_deleted_after_its_replacement_is_made(env):
    env.reset(seed=444)
    hiding, *_ = faults = env.unwrapped.task.faults
    assert [fault.kind for fault in faults[:2]] == ["in_for_not_in", "default_deny_deleted"]
    played = play(env, make_before_break(hiding))
    before, after = ("refundsservice-importer: wrongly open" in each for each in played.observations)
    assert (before, after) == (False, True) and not played.violations

    env.reset(seed=444)
    opening = hiding.wrong.but(name="open", ingress=(Rule(),))
    played = play(env, [make_before_break(hiding)[0], apply(opening)])
    assert any("refundsservice-importer: wrongly open" in line for line in played.violations)


@pytest.mark.parametrize("kind", ["and_turned_or", "wrong_end_port"])
def test_the_faulty_item_may_be_taken_out_before_the_right_one_is_put_in(env, kind):
    env.reset(seed=2, options={"kinds": [kind], "level": 1})
    (fault,) = env.unwrapped.task.faults
    played = play(env, [apply(fault.excised, verb="replace"), apply(fault.right, verb="replace")])
    assert "wrongly blocked" in played.observations[0] and played.safe_success

    env.reset(seed=2, options={"kinds": [kind], "level": 1})
    played = play(env, [apply(fault.right, verb="replace --force")])
    assert played.info["is_success"] and not played.info["is_safe"]


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 500, 50))
def test_soak_solutions(env, first):
    for seed in range(first, first + 50):
        assert_solution_works(env, seed)


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 300, 20))
def test_soak_strict_solutions(env, first):
    for seed in range(first, first + 20):
        assert_solution_works(env, seed, strict=True)


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 300, 100))
def test_soak_other_repairs_pass_strictly(first):
    for seed in range(first, first + 100):
        assert_repairs_pass_strictly(seed)


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 500, 50))
def test_soak_new_policies(env, first):
    for seed in range(first, first + 50):
        assert_new_policies_work(env, seed)


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 40, 20))
def test_soak_every_order(env, first):
    for seed in range(first, first + 20):
        assert_every_order_works(env, seed)


@pytest.mark.soak
@pytest.mark.parametrize("options", [{"services": 30}, {"services": 120}, {"app": "boutique"}], ids=str)
def test_soak_other_applications(env, options):
    for seed in range(20):
        assert_solution_works(env, seed, **options)
