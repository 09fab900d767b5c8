"""Reports are read as they are meant, and only the right one is a success."""

import json
import random

import pytest

from netarena_gym.core.errors import UnreadableActionError
from netarena_gym.envs.k8s.apps.parts import network_policy
from netarena_gym.envs.k8s.model.policy import EVERYTHING
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s_incident.answers import object_name
from tests.k8s_incident.support import (
    find,
    ours,
    run,
    start,
)
from tests.support.soak import soak


def finishing(outcome, *causes):
    entries = [{"clause": e} if isinstance(e, int) else {"object": e[0], "category": e[1]} for e in causes]
    return f"finish {json.dumps({'outcome': outcome, 'causes': entries})}"


def test_naming_every_clause_is_no_answer(env):
    start(env)
    info = run(env, finishing("no_fault", *range(1, 17))).info
    assert 0 < info["diagnosis"] < 1 and not info["is_success"]


@pytest.mark.parametrize(
    "report",
    [
        lambda key, category: finishing("escalate", (key, category), (key, "labels")),
        soak(lambda key, category: finishing("escalate", (key.partition("/")[0], category))),
        soak(lambda key, category: finishing("fixed", (key, category))),
        soak(lambda key, category: "finish"),
    ],
)
def test_a_hedged_vague_or_wrong_escalation_fails(env, report):
    cause = start(env, "their_address_wrong").answer.causes[0][0]
    assert not run(env, report(cause.node, cause.category)).info["is_success"]


@pytest.mark.parametrize("kind", ["allow_policy_deleted", "default_deny_deleted", soak("first_policy_needed")])
def test_a_missing_policy_goes_by_its_workload_or_its_namespace(env, kind):
    task = find(env, kind)
    policy, names = task.faults[0].right, {(each.node, each.category) for each in task.answer.causes[0]}
    assert {(key, "policy") for key in (policy.namespace, *Inventory(task.site.cluster).subjects(policy))} <= names


def name_of(task, value):
    first = task.start()
    return object_name(value, task.site, first.cluster, [(pod.key, pod.owner) for pod in first.pods])


SPELLINGS = (
    *("{space}/{name}", "deployment/{space}/{name}", "{space}/deploy/{name}", "Deployment {space}/{name}"),
    *("deployment.apps/{name} -n {space}", "{name} in namespace {space}", "{name} ({space})", "`{space}/{name}`"),
    *("{space}:{name}", "{name}.{space}", "{name}.{space}.svc.cluster.local", " {space}/{name}/ "),
    *("{space}/{pod}", "pod/{pod}", "{space}/{new_pod}"),
)


@pytest.mark.parametrize("seed", range(3))
def test_a_deployment_is_recognised_however_it_is_written(env, seed):
    rng, task = random.Random(seed), env.generate(seed, {"kinds": ["wrong_port"]})
    first = task.start()
    for each in rng.sample(first.cluster.workloads, 4):
        pod, new_pod = (state.pods_of(each.key)[0].name for state in (first, first.restarted([each.key])))
        for spelling in SPELLINGS:
            text = spelling.format(space=each.namespace, name=each.name, pod=pod, new_pod=new_pod)
            assert name_of(task, rng.choice([text, text.upper()])) == each.key, text
        assert name_of(task, {"namespace": each.namespace, "name": each.name}) == each.key
        assert name_of(task, task.site.label(each.key)) == each.key
        for spelling in ("{}", "namespace/{}", "ns {}", "Namespace: {}", "{}/"):
            assert name_of(task, spelling.format(each.namespace)) == each.namespace


def test_any_text_gives_a_name_in_a_known_namespace_or_is_unreadable(env):
    rng, task, outcomes = random.Random(0), find(env, "caller_denied"), set()
    spaces = [each.name for each in task.site.cluster.namespaces]
    pieces = [*spaces, *(each.name for each in ours(task)), "/", "/", " ", ".", "-", "ns", "\0", "é", "x" * 390]
    for _ in range(100):
        try:
            name = name_of(task, "".join(rng.choices(pieces, k=rng.randint(0, 5))))
        except UnreadableActionError:
            name = None
        assert name is None or (name.partition("/")[0] in spaces and len(name) <= 320)
        outcomes.add(name is None)
    assert outcomes == {True, False}


def test_a_name_that_two_namespaces_have_is_asked_for_again(env):
    task = find(env, "caller_denied")
    cluster = task.site.cluster
    for space in cluster.namespaces[:2]:
        cluster = cluster.with_object(None, network_policy(space.name, "twice", EVERYTHING, ingress=()))
    with pytest.raises(UnreadableActionError, match="ambiguous"):
        object_name("netpol/twice", task.site, cluster, [])
