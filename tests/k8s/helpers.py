"""Hand-made tasks, and ways to write actions."""

import json
import shlex

import yaml

from netarena_gym.envs.k8s.apps.boutique import boutique
from netarena_gym.envs.k8s.model.application import manifest
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s.task import K8sTask, ObjectEdit

ENV = "NetArena/K8sPolicy-v0"


def apply(*objects, verb="apply"):
    documents = [each if isinstance(each, dict) else manifest(each) for each in objects]
    return f"kubectl {verb} -f - <<'EOF'\n{yaml.safe_dump_all(documents)}EOF"


def patch(target, body, kind="merge"):
    return f"kubectl patch {target} --type={kind} -p {shlex.quote(json.dumps(body))}"


def policy(name, namespace="default", **spec):
    return NetworkPolicy.read(namespace, name, spec)


def app_is(name):
    return {"matchLabels": {"app": name}}


def callers(*names, port):
    return [{"from": [{"podSelector": app_is(name)} for name in names], "ports": [{"port": port}]}]


def changed(app, name, **spec):
    """Return a fault that gives one policy other fields."""
    right = next(each for each in app.policies if each.name == name)
    return ObjectEdit(right=right, wrong=policy(name, right.namespace, **{**right.spec(), **spec}))


def task_of(app, *faults):
    return K8sTask(level=1, kinds=("hand-made",), app=app, faults=faults)


def cart_lost_checkout():
    """Return a task on the boutique in which checkoutservice cannot reach cartservice."""
    return task_of(boutique(), changed(boutique(), "cartservice", ingress=callers("frontend", port=7070)))


def start(env, task, max_steps=100, **options):
    return env.reset(options={"task": task, "max_steps": max_steps, **options})[0]


def run(env, action):
    return env.step(action)[0]
