"""What the generator promises of its tasks. Nothing here starts a site."""

from collections import Counter

import pytest

from netarena_gym.envs.dynamic_routing.faults import CATALOG as FRR_KINDS
from netarena_gym.envs.incident.faults import CATALOG, V0_KINDS
from netarena_gym.envs.incident.options import MAX_GENERATED_NODES
from netarena_gym.envs.incident.task import MIN_NODES
from netarena_gym.envs.routing.faults import CATALOG as KERNEL_KINDS
from tests.incident.tells import OddOneOut

SEEDS = range(500)


@pytest.fixture(scope="module")
def tasks(env):
    return [env.generate(seed) for seed in SEEDS]


def test_the_catalogue_is_large_and_mostly_new():
    assert len(V0_KINDS) >= 60 and len(set(V0_KINDS) - set(KERNEL_KINDS) - set(FRR_KINDS)) >= 30


@pytest.mark.parametrize("nodes", [MIN_NODES, 17, MAX_GENERATED_NODES])
@pytest.mark.parametrize("site", ["campus", "branches", "datacenter"])
def test_a_site_has_the_size_that_was_asked_for(env, site, nodes):
    task = env.generate(0, {"site": site, "nodes": nodes, "level": 1})
    assert (task.shape, len(task.nodes)) == (site, nodes)


def test_the_true_documents_do_not_depend_on_the_faults(env):
    """Every address that a fault has made wrong is right in the inventory."""
    task = env.generate(0, {"kinds": ["host_address_wrong_subnet"]})
    wrong, right = (items[0].cidr.partition("/")[0] for items in (task.faults[0].added, task.faults[0].removed))
    assert f" {right}" in task.documents["inventory"] and f" {wrong}:" not in task.documents["inventory"]


def test_level_three_has_a_trap_and_further_faults(env):
    for seed in range(5):
        kinds = [CATALOG[name] for name in env.generate(seed, {"level": 3}).kinds]
        assert kinds[0].family == "trap" and len(kinds) > 1 and min(kind.level for kind in kinds) > 1


@pytest.mark.soak
def test_every_kind_occurs(tasks):
    assert {kind for task in tasks for kind in task.kinds} == set(V0_KINDS)


@pytest.mark.soak
def test_about_one_task_in_eight_has_no_fault(tasks):
    assert 0.09 < sum(not task.faults for task in tasks) / len(tasks) < 0.16


@pytest.mark.soak
def test_no_report_wins_often_without_a_look(tasks):
    """Only a task that needs no repair can be won by a report alone. "The last clause" counts as one report."""
    wins = Counter()
    for task in (task for task in tasks if task.answer.outcome != "fixed"):
        names = task.answer.causes[0]
        wins.update([*map(str, names), *["the last clause"] * (names[0].clause > len(task.intents.policy.clauses))])
    print(f"\nof {len(tasks)} tasks, the best reports win {wins.most_common(3)}")
    assert max(wins.values()) <= 0.05 * len(tasks)


@pytest.mark.soak
def test_odd_one_out_rules_seldom_name_the_faulty_nodes(env, tasks):
    rules = OddOneOut(env.generate(seed, {"level": 1}) for seed in range(1000, 1400))
    hits = {n: [rules.names_the_faulty_nodes(t) for t in tasks if t.level == n and t.faults] for n in (1, 2, 3)}
    first = [rules.suspects(t)[0] in {fault.node for fault in t.faults} for t in tasks if t.level == 3]
    print("\n", {level: f"{sum(own)} of {len(own)}" for level, own in hits.items()}, f"first at level 3: {sum(first)}")
    assert sum(hits[1]) > 0.3 * len(hits[1]), "rules that find nothing would prove nothing"
    assert sum(hits[2] + hits[3]) <= 0.3 * len(hits[2] + hits[3])
