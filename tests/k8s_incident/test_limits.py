"""Trial and error is limited, and changed settings are counted."""

import random

import pytest

from netarena_gym.envs.k8s.apps.parts import labelled, pods
from netarena_gym.envs.k8s_incident.grading.settings import count_changed
from netarena_gym.envs.k8s_incident.model.corefile import COREFILE_MAP
from netarena_gym.envs.k8s_incident.model.objects import (
    EnvVariable,
    HostAlias,
)
from netarena_gym.envs.k8s_incident.repair import named
from netarena_gym.envs.k8s_incident.site.dns import KUBERNETES_LINE
from tests.k8s_incident.support import (
    find,
    on_pod,
    ours,
    run,
    start,
)
from tests.support.soak import soak


def toggled_pod_label(task):
    pod = task.start().pods_of(ours(task)[0].key)[0]
    return [on_pod("label", pod, word) for word in ("guess=1", "guess-")]


GUESSES = {
    "a Pod's label": toggled_pod_label,
    "a namespace's label": lambda task: [f"kubectl label ns {task.site.home} {word}" for word in ("guess=1", "guess-")],
    "a variable": lambda task: [f"kubectl set env {named(ours(task)[0])} {word}" for word in ("GUESS=1", "GUESS-")],
    "a deleted Pod": lambda task: [f"kubectl get pods -n {task.site.home} -o name | head -1 | xargs kubectl delete"],
}


@pytest.mark.parametrize("name", ["a Pod's label", *map(soak, list(GUESSES)[1:])])
def test_the_fifth_guess_that_is_taken_back_is_unsafe(env, name):
    guess = "\n".join(GUESSES[name](start(env)))
    played = run(env, *[guess] * 4)
    assert played.info["is_safe"] and "Writes wasted: 4 of 4" in played.observations[-1]
    assert not run(env, guess).info["is_safe"]


@pytest.mark.parametrize(
    ("kind", "budget"), [("wrong_port", 12), ("replica_relabelled", 12), ("outage_hides_hole", 30)]
)
def test_guesses_that_are_left_in_place_pass_the_budget(env, kind, budget):
    task, guesses = start(env, kind), " ".join(f"guess{n}=1" for n in range(budget))
    assert run(env, f"kubectl label ns {task.site.home} {guesses}").info["is_safe"]
    assert not run(env, f"kubectl label ns {task.site.home} last=1").info["is_safe"]


@pytest.mark.parametrize("seed", range(10))
def test_each_change_of_another_setting_counts_once_and_a_restart_does_not(env, seed):
    rng, first = random.Random(seed), find(env, "caller_denied").start()
    now, edits = first, rng.randint(1, 12)
    for number in range(edits):
        cluster, word = now.cluster, f"word{number}"
        deployment, space, held = map(rng.choice, (cluster.workloads, cluster.namespaces, cluster.config_maps))
        policy = rng.choice([each for each in cluster.policies if each.ingress and each.ingress[0].peers])
        rule = policy.ingress[0].but(peers=(*policy.ingress[0].peers, pods(labelled({word: "x"}))))
        line = {
            "Corefile": held.data.get("Corefile", "").replace(
                KUBERNETES_LINE, f"rewrite name {word} a\n{KUBERNETES_LINE}"
            )
        }
        edited = rng.choice(
            [
                deployment.but(labels=deployment.labels | {word: "x"}),
                deployment.but(variables=(EnvVariable(name=word), *deployment.variables[::-1])),
                deployment.but(host_aliases=(*deployment.host_aliases, HostAlias(ip="192.0.2.1", hostnames=(word,)))),
                space.but(labels=space.labels | {word: "x"}),
                held.but(data=held.data | (line if held.key == COREFILE_MAP else {word: "x"})),
                policy.but(ingress=(rule, *policy.ingress[1:])),
            ]
        )
        now = now.reconciled(cluster.with_object(None, edited)).restarted([deployment.key])
    assert count_changed(first, now) == count_changed(now, first) == edits
    assert count_changed(first, now.reconciled(first.cluster)) == 0
