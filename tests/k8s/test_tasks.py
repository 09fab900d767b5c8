"""Generating tasks, which starts no process."""

import collections
import os
import re
import subprocess
import sys

import gymnasium as gym
import pytest

from netarena_gym.core.limits import OUTPUT_CHARACTERS
from netarena_gym.envs.k8s.apps.boutique import boutique
from netarena_gym.envs.k8s.env import K8sEnv
from netarena_gym.envs.k8s.faults import CATALOG, V0_KINDS, FaultKind
from netarena_gym.envs.k8s.grader import K8sGrader
from netarena_gym.envs.k8s.model.reach import common, union
from netarena_gym.envs.k8s.oracle import solve
from netarena_gym.envs.k8s.symptoms import SymptomFormatter, grouped
from netarena_gym.envs.k8s.task import K8sTask, ObjectEdit
from netarena_gym.envs.k8s.visibility import MAX_OUTPUT, Investigation, UnsolvableError
from tests.k8s.helpers import ENV, callers, changed

PAPER = [name for name, kind in K8sEnv.catalogue().items() if kind.family == "paper"]
GOLDEN = [
    (0, {}, "b49e4da7c21209a2"),
    (1, {"level": 1}, "e21cc6231d4ff1a9"),
    (2, {"level": 2, "split": "test"}, "121573c155d59d3c"),
    (3, {"level": 3}, "66bdcf6d0afd4bad"),
    (4, {"services": 120}, "db8d475dfdf28358"),
    (5, {"app": "boutique", "kinds": PAPER}, "730592e15f6eb32c"),
    # For these seeds, an earlier candidate is rejected because an agent could not see how to solve it.
    (78, {}, "a631bd57a9bd0fcd"),
    (10, {"split": "test"}, "975b392eb0389a9b"),
    (2, {"kinds": ["allow_policy_deleted"], "level": 1}, "5a6baa0bd9935f89"),
    (1, {"kinds": ["allow_policy_deleted", "default_deny_deleted"], "level": 1, "services": 40}, "08722bea55efef63"),
]

generate = K8sEnv().generate


@pytest.fixture(scope="module")
def tasks():
    return [generate(seed) for seed in range(200)]


@pytest.mark.parametrize(("seed", "options", "digest"), GOLDEN)
def test_a_seed_always_gives_the_same_task(seed, options, digest):
    assert generate(seed, options).id == digest


def test_tasks_do_not_depend_on_the_hash_seed(tasks):
    script = "from netarena_gym.envs.k8s.env import K8sEnv\nprint(*(K8sEnv().generate(n).id for n in range(30)))"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": "7"}, text=True
    )
    assert printed.split() == [task.id for task in tasks[:30]]


def test_every_kind_occurs_and_none_dominates(tasks):
    counts = collections.Counter(kind for task in tasks for kind in task.kinds)
    assert set(counts) == set(V0_KINDS) <= set(CATALOG) and len(counts) >= 18 and len(PAPER) == 5
    assert max(counts.values()) < 0.12 * counts.total()


def test_levels_differ_in_the_number_of_faults_and_their_interplay(tasks):
    for task in tasks:
        wrong = K8sGrader(task.app, task.faults).wrong_while
        assert len(task.faults) in {1: [1], 2: [2], 3: [2, 3]}[task.level]
        if task.level > 1:
            one, other, both = wrong[frozenset([0])], wrong[frozenset([1])], wrong[frozenset([0, 1])]
            assert (not common(one, other) and both == union([one, other])) == (task.level == 2)
            assert (both in (one, other)) == (task.level == 3)


def test_the_numbers_that_count_as_seen_are_those_in_the_symptoms(tasks):
    for task in tasks:
        grader = K8sGrader(task.app, task.faults)
        formatter = SymptomFormatter(grader)
        for wrong in grader.wrong_while.values():
            for symptom in grouped(grader.findings(wrong)):
                assert formatter.numbers(symptom) == set(re.findall(r"[\d./]+", formatter.line(symptom)))


def test_a_task_is_unsolvable_if_its_repair_needs_a_value_that_is_never_shown():
    unusual = changed(boutique(), "adservice", ingress=callers("frontend", "retired-client", port=9555))
    app = boutique().replacing(unusual.right, unusual.wrong)
    with pytest.raises(UnsolvableError, match="values that fix it"):
        Investigation(K8sGrader(app, [changed(app, "adservice", ingress=[])])).run()
    assert Investigation(K8sGrader(boutique(), [changed(boutique(), "adservice", ingress=[])])).run()


def test_a_task_is_unsolvable_if_the_faulty_policy_is_too_long_to_read():
    long = changed(boutique(), "adservice", ingress=callers(*["frontend"] * 200, port=1))
    with pytest.raises(UnsolvableError, match="would be cut"):
        Investigation(K8sGrader(boutique(), [long])).run()
    assert MAX_OUTPUT < OUTPUT_CHARACTERS


def test_a_task_survives_json(tasks):
    for task in tasks[:60]:
        assert K8sTask.model_validate_json(task.model_dump_json()) == task


@pytest.mark.soak
def test_solutions_fit_their_step_limits(tasks):
    def steps(task):
        return len(solve(K8sGrader(task.app, task.faults)))

    assert max(map(steps, tasks)) <= 10
    assert max(steps(generate(seed, {"app": "boutique", "kinds": PAPER})) for seed in range(60)) <= 10


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("level", [1, 2, pytest.param(3, marks=pytest.mark.soak)])
def test_the_papers_setting_has_tasks_at_every_level(level, split):
    options = {"app": "boutique", "kinds": PAPER, "level": level, "split": split}
    assert len({generate(seed, options).id for seed in range(3)}) > 1


def test_a_renamed_task_stays_in_its_split(tasks):
    for task in tasks[:20]:
        text = task.model_dump_json().replace(f'"{task.app.home}"', '"elsewhere"').replace('"backend"', '"middle"')
        renamed = K8sTask.model_validate_json(text)
        shuffled = renamed.app.but(policies=renamed.app.policies[::-1], workloads=renamed.app.workloads[::-1])
        assert renamed.id != task.id
        assert renamed.model_copy(update={"app": shuffled}).structure() == task.structure()


@pytest.mark.parametrize("services", [5, 6, 39, 40, 77, 120])
def test_an_application_has_the_size_asked_for(services):
    for seed in range(2):
        app = generate(seed, {"services": services}).app
        assert len({w.name for w in app.workloads if w.namespace == app.home}) == services
        assert len({policy.key for policy in app.policies}) == len(app.policies)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"services": 4}, "services=4.*5"),
        ({"services": 121}, "services=121.*120"),
        ({"app": "shop"}, "app='shop'.*'generated' or 'boutique'"),
        ({"app": "boutique", "services": 9}, "has 12 services"),
        ({"manifests": "nowhere/at/all"}, "nowhere/at/all: no such file"),
        ({"manifests": ""}, "manifests=''.*path"),
        ({"manifests": ".", "services": 9}, "manifests cannot be given with services"),
        ({"app": "boutique", "kinds": ["wrong_end_port"]}, "no task fits.*wrong_end_port"),
    ],
)
def test_impossible_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make(ENV, **options)


def test_a_new_kind_is_drawn_only_when_asked_for(tasks):
    class PortsDropped(FaultKind, name="ports_dropped"):
        """A rule has lost its port list."""

        family = "mine"

        def propose(self, sampler):
            for location in sampler.rules():
                yield ObjectEdit(right=location.policy, wrong=location.with_rule(location.rule.but(ports=())))

    try:
        assert generate(0, {"kinds": ["ports_dropped"], "level": 1}).kinds == ("ports_dropped",)
        assert [generate(seed) for seed in range(5)] == tasks[:5]
    finally:
        del CATALOG["ports_dropped"]
