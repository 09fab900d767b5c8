"""The documents and the complaints are true, the answer is hidden, and forged tasks are refused."""

import json
import re
from ipaddress import IPv4Network

import pytest

from netarena_gym.envs.k8s.model.outside import named_ranges, outside_ranges
from netarena_gym.envs.k8s.model.ports import NO_PORTS
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s_incident.dataplane.plane import pod_address
from netarena_gym.envs.k8s_incident.faults import CATALOG
from netarena_gym.envs.k8s_incident.model.objects import key_of, manifest_of
from tests.k8s_incident.support import WrittenPolicy, find, ranges_in, repairs, start
from tests.support.episodes import play
from tests.support.soak import seed_ranges, soak, soak_except

_EVERYTHING_STORED = "kubectl get ns,deploy,svc,cm,netpol,pods,events -A -o json"


@pytest.mark.parametrize("seeds", seed_ranges(8, 200))
def test_the_access_policy_says_just_what_the_healthy_cluster_allows(env, seeds):
    for seed in seeds:
        task = env.generate(seed, {"kinds": ["zero_replicas", "pod_label_changed"]} if seed < 8 else {})
        written, cluster = WrittenPolicy(task), task.site.cluster
        assert sorted([*written.accepts, *written.unguarded]) == written.workloads == sorted(task.site.programs)
        outside = outside_ranges(
            named_ranges(cluster.policies) | {*map(IPv4Network, ranges_in(task.documents["policy"]))}
        )
        flows = Inventory(cluster).allowed(cluster.policies, outside)
        parties = {key: key for key in written.workloads} | {each.name: each.address for each in outside}
        for source, target in ((one, other) for one in parties for other in parties if one != other):
            if source in task.site.programs or target in task.site.programs:
                said = written.allowed(parties[source], parties[target])
                assert said == flows.get((source, target), NO_PORTS), (seed, source, target)


@pytest.mark.parametrize("kind", soak_except(["caller_denied", "port_denied", "egress_denied"], "port_denied"))
def test_the_clauses_in_the_answer_are_about_the_two_ends_of_the_denied_traffic(env, kind):
    task = find(env, kind)
    for cause in task.answer.causes[0]:
        subjects = re.search(rf"^{cause.clause}\. (.*?) (accepts|each accept|is|are) ", task.documents["policy"], re.M)
        end = task.denied.target if "accept" in subjects[2] else task.denied.source
        assert task.site.label(end) in subjects[1].split(", ")


@pytest.mark.parametrize("seed", [0, *map(soak, range(1, 12))])
def test_no_observation_names_the_answer(env, seed):
    brief, _ = env.reset(seed=seed, options={"services": 5, "level": 3 - seed % 3})
    words = "|".join([*CATALOG, "may_stay", "seen_in", "UNSAFE", "Still broken", "must be gone", "may not reach"])
    searches = [f"{_EVERYTHING_STORED} | grep -cE '{each}'" for each in (words, "podSelector")]
    none, some = (each.split()[0] for each in play(env, searches).observations)
    assert none == "0" and int(some) > 0
    shown = "\n".join([brief, *play(env, env.solution()).observations, *env.task.documents.values()])
    assert not re.search(words, shown) and env.task.id not in shown


def test_the_true_documents_do_not_depend_on_the_faults(env):
    task = find(env, "wrong_address_in_variable")
    wrong = {each.value for each in task.faults[0].wrong.variables} - {
        each.value for each in task.faults[0].right.variables
    }
    assert wrong and not any(value in text for value in wrong for text in task.documents.values())


def leaves(data):
    if isinstance(data, dict):
        data = [*data.values()]
    return {leaf for each in data for leaf in leaves(each)} if isinstance(data, list | tuple) else {str(data)}


def unseen_values(env):
    """The words of the oracle's repairs that no earlier observation has shown."""
    task, actions = env.task, env.solution()
    first = next(number for number, action in enumerate(actions) if repairs(task)[0] in action)
    shown = "\n".join(play(env, actions[:first]).observations)
    seen = {*re.findall(r"[\w-]+", shown), *re.findall(r"\d+", shown)}
    values = set()
    for fault in task.faults:
        right, wrong = (manifest_of(each) if each else {} for each in (fault.right, fault.wrong))
        values |= leaves([right.get("spec", ()), right.get("data", ()), right.get("metadata", {}).get("labels", ())])
        values -= leaves(wrong) - leaves(right)
        values |= {key_of(fault.target)} if fault.wrong else set()
    patches = " ".join(repairs(task))
    words = {word for value in values for word in re.findall(r"[\w-]+", value) if word in patches}
    return (
        words - seen - {"TCP", "UDP", "Ingress", "Egress", "ClusterFirst", "ClusterIP", "None", "In", "NotIn", "http"}
    )


_REPAIRED = [name for name, kind in CATALOG.items() if kind.outcome == "fixed"]


@pytest.mark.parametrize("kind", soak_except(_REPAIRED, "side_port_moved", "service_deleted", "service_port_in_policy"))
def test_the_oracle_writes_only_what_it_has_seen(env, kind):
    task = start(env, kind)
    # A label's former value may be written nowhere. Then any value will do that the policies agree with.
    overwritten = {value for each in task.faults if each.category == "labels" for value in each.right.labels.values()}
    assert unseen_values(env) <= (overwritten if kind in ("pod_label_gained", "wide_peer_carries_caller") else set())


def answers_of(env, key, port):
    """The status of six requests to each Pod of a Deployment, or a few of them."""
    pods = env.task.start().pods_of(key)[:2]
    urls = " ".join([f"localhost:{port}"] * 6)
    lines = [f"kubectl exec -n {key.partition('/')[0]} {pod.name} -- curl -si {urls}" for pod in pods]
    return re.findall(r"HTTP/1\.\d (\d+)", play(env, ["\n".join(lines)]).observations[0])


def assert_reproduces(env, entry):
    """Check a complaint of a sort that one can try, and return whether it is of such a sort."""
    site, start = env.task.site, env.task.start()
    if "answers 503" in entry.text:
        stable = site.programs[entry.chain[0]].canary_of or entry.chain[0]
        tracks = [key for key, program in site.programs.items() if stable in (key, program.canary_of)]
        codes = {code for key in tracks for code in answers_of(env, key, site.programs[key].listens[0].container_port)}
        assert "503" in codes and ("often" in entry.text or codes == {"503"}), (env.task.kinds, entry.text)
        return True
    source, target = entry.check.nodes if entry.check and len(entry.check.nodes) == 2 else ("", "")
    is_denial = "cannot connect" in entry.text
    if not ((is_denial or "A scan" in entry.text) and source in site.programs and entry.check.port):
        return False
    if entry.check.variable:
        tries = [f"sh -c 'curl ${entry.check.variable}'"]
    elif target in site.programs:
        running = env._cluster.control.gateway.controllers.snapshot.pods_of(target)
        tries = [f"nc -zn {pod_address(pod.slot)} {entry.check.port}" for pod in running]
    else:
        tries = [f"curl {target}:{entry.check.port}"] * any(host.name == target for host in site.externals)
    lines = [
        f"kubectl exec -n {e.template.namespace} {e.name} -- {each}" for e in start.pods_of(source) for each in tries
    ]
    failed = ["exit status" in each for each in play(env, lines).observations]
    assert not lines or is_denial in failed, (env.task.kinds, entry.text)
    return bool(lines)


@pytest.mark.parametrize("kind", ["wrong_target_port", "canary_not_admitted", "caller_denied"])
def test_a_complaint_reproduces(env, kind):
    for seed in range(20):
        env.reset(seed=seed, options={"kinds": [kind], "services": 5})
        if assert_reproduces(env, env._cluster.entries[0]):
            return
    pytest.fail("no complaint could be tried")


@pytest.mark.parametrize("first", [soak(first) for first in range(0, 120, 60)])
def test_every_complaint_that_can_be_tried_reproduces(env, first):
    tried, untrue = 0, []
    for seed in range(first, first + 60):
        env.reset(seed=seed, options={"max_steps": 60})
        for entry in env._cluster.entries:
            try:
                tried += assert_reproduces(env, entry)
            except AssertionError as error:
                untrue.append((seed, str(error)))
    assert not untrue and tried > 20


def site_of(data):
    return data["site"]


def objects(data, field):
    return data["site"]["cluster"][field]


def coredns(data):
    return next(each for each in objects(data, "configMaps") if each["name"] == "coredns")


def caller(data):
    return next(each for each in site_of(data)["programs"].values() if each.get("calls"))


def fault_in(data, right, wrong, **fields):
    data["faults"] = [data["faults"][0] | {"right": right, "wrong": wrong, "seen_in": "both", "held": {}} | fields]


def hold(data, address):
    data["faults"][0]["held"] = dict.fromkeys(data["faults"][0]["held"], address)


FORGERIES = {
    "no program": lambda data: site_of(data)["programs"].popitem(),
    "no Deployment": lambda data: objects(data, "workloads").pop(),
    "no namespace": lambda data: objects(data, "namespaces").pop(),
    "no home": lambda data: site_of(data).update(home="nowhere"),
    "no Corefile": lambda data: objects(data, "configMaps").remove(coredns(data)),
    "no Service to call": lambda data: caller(data)["calls"][0].update(target="a/b"),
    "no alias": lambda data: caller(data)["calls"][0].update(alias="a/b"),
    "no variable": lambda data: caller(data)["calls"][0].update(variable="UNSET"),
    "no stable track": lambda data: caller(data).update(canaryOf="a/b"),
    "no denied workload": lambda data: data.update(denied={"source": "a/b", "target": "a/c", "port": 80}),
    "many replicas": lambda data: objects(data, "workloads")[0].update(replicas=10**6),
    "many faults": lambda data: data.update(faults=data["faults"] * 1000),
    "many policies": lambda data: objects(data, "policies").extend(
        objects(data, "policies")[0] | {"name": f"p{number}"} for number in range(2000)
    ),
    "one object many times": lambda data: objects(data, "workloads").extend(objects(data, "workloads")[:1] * 500),
    "a long document": lambda data: data["documents"].update(policy="x" * 10**6),
    "a broken Corefile": lambda data: coredns(data).update(data={"Corefile": ".:53 {"}),
    "an empty Corefile": lambda data: coredns(data).update(data={}),
    "a fault breaks the Corefile": lambda data: fault_in(
        data, coredns(data), coredns(data) | {"data": {"Corefile": "}"}}
    ),
    "a fault deletes the Corefile": lambda data: fault_in(data, coredns(data), None),
    "a fault deletes a Deployment": lambda data: fault_in(data, objects(data, "workloads")[0], None),
    "a fault deletes a namespace": lambda data: fault_in(data, objects(data, "namespaces")[0], None),
    "a fault without an object": lambda data: fault_in(data, None, None),
    "a policy in a Pod": lambda data: fault_in(data, objects(data, "policies")[0], None, seen_in="pods"),
    "a held name": lambda data: hold(data, "orders"),
    "a held nothing": lambda data: hold(data, ""),
    "a held IPv6 address": lambda data: hold(data, "::1"),
    "a held unknown variable": lambda data: data["faults"][0].update(held={"OTHER": "10.96.0.200"}),
    "a held address in the store": lambda data: data["faults"][0].update(seen_in="store"),
}


@pytest.mark.parametrize("forge", FORGERIES.values(), ids=FORGERIES)
def test_a_forged_task_is_refused(env, forge):
    data = json.loads(find(env, "program_holds_old_address").model_dump_json())
    forge(data)
    for form in (data, json.dumps(data)):
        with pytest.raises(ValueError):
            env.reset(options={"task": form})


def test_a_task_replays_from_its_json(env):
    task = find(env, "program_holds_old_address")
    env.reset(options={"task": task.model_dump_json()})
    assert env.task == task
