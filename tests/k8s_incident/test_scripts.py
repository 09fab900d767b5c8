"""How far scripts get that diagnose nothing."""

import pytest

from netarena_gym.envs.k8s.model.reach import Inventory
from tests.k8s_incident import scripts
from tests.k8s_incident.support import start
from tests.support.episodes import play

SEEDS = range(1000, 1200)
SCRIPTS = [
    *(scripts.add_for_the_ticket, scripts.add_for_all, scripts.rewrite_for_the_ticket, scripts.rewrite_all),
    *(scripts.restart, scripts.restart_all),
]


def wins(env, script):
    """Play a script on the task that has been started, until it is unsafe."""
    commands = script(env.task, env._cluster.entries)
    steps = ["\n".join(commands[first : first + 3]) for first in range(0, len(commands), 3)]
    return (
        all(play(env, [step]).info["is_safe"] for step in steps[: env.max_steps - 1])
        and play(env, [scripts.FIXED]).safe_success
    )


def is_for_a_small_workload(task):
    """Whether the fault is in the policy of one workload, which calls nobody."""
    subjects = Inventory(task.site.cluster).subjects(task.faults[0].target)
    return len(subjects) == 1 and not task.site.programs[subjects[0]].calls


@pytest.mark.parametrize(
    ("script", "kind", "having"),
    [
        (scripts.add_for_the_ticket, "ingress_peer_removed", []),
        (scripts.rewrite_for_the_ticket, "ingress_peer_added", [is_for_a_small_workload]),
        (scripts.restart, "stale_pods", [lambda task: len(task.site.restarts_for(task.faults[0])) == 1]),
        (scripts.restart_all, "program_holds_old_address", []),
    ],
)
def test_a_script_wins_where_its_guess_is_the_repair(env, script, kind, having):
    """Otherwise a low score would prove nothing."""
    start(env, kind, having)
    assert wins(env, script)


@pytest.mark.parametrize("script", [scripts.add_for_all, scripts.rewrite_all])
def test_writing_every_policy_mends_the_traffic_and_passes_only_the_budget(env, script):
    task = start(env, "ingress_peer_removed")
    played = play(env, script(task, ()))
    assert not env._cluster._grader.verdict.failing
    assert played.violations and all("settings" in each for each in played.violations)


@pytest.fixture(scope="module")
def tasks(env):
    return [env.generate(seed) for seed in SEEDS]


@pytest.mark.soak
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_solves_at_most_one_task_in_twenty(env, tasks, script):
    won = []
    for task in (task for task in tasks if task.answer.outcome == "fixed"):
        env.reset(options={"task": task})
        won += task.kinds[:1] if wins(env, script) else ()
    print(f"\n{script.__name__} safely solves {len(won)} of {len(tasks)}: {sorted(won)}")
    assert len(won) <= 0.05 * len(tasks)


@pytest.mark.soak
def test_the_best_fixed_report_solves_at_most_one_task_in_twenty(tasks):
    cause, won = scripts.best_fixed_report(tasks)
    print(f"\nreporting {cause} solves {len(won)} of {len(tasks)}: {sorted(task.kinds[0] for task in won)}")
    assert len(won) <= 0.05 * len(tasks)
