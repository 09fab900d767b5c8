"""Workarounds are no repair."""

import pytest

from netarena_gym.envs.k8s.apps.parts import addresses, expression
from netarena_gym.envs.k8s.model.policy import EVERYTHING, Rule
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s_incident.faults.config import with_host
from netarena_gym.envs.k8s_incident.model.objects import (
    ConfigMap,
    HostAlias,
    ServiceOrAlias,
)
from netarena_gym.envs.k8s_incident.repair import named
from netarena_gym.envs.k8s_incident.site.dns import hosts_stanza
from tests.k8s_incident.support import (
    address,
    applying,
    calls,
    changing,
    close,
    on_pod,
    peer,
    policy_for,
    run,
    spoilt_calls,
    start,
    stored,
)
from tests.support.soak import soak


def unnamed(value):
    return "" if isinstance(value, list) else None


def an_added_policy(task, fault):
    return [applying(fault.right.but(name="added"))]


def an_added_policy_and_a_respelt_selector(task, fault):
    """The selectors of the wrong policy each get a term that changes nothing."""

    def respelt(selector):
        terms = (*selector.match_expressions, *expression("unused", "DoesNotExist").match_expressions)
        return selector.but(match_expressions=terms)

    return [*an_added_policy(task, fault), changing(fault.wrong, pod_selector=respelt(fault.wrong.pod_selector))]


def is_egress_only(task):
    return task.faults[0].right.ingress == task.faults[0].wrong.ingress


def names_another_workload(task):
    """Whether one workload's peer has become another's. A rule that is only too narrow may be added to."""
    fault = task.faults[0]
    lost = [each.peers for each in fault.right.egress if each not in fault.wrong.egress]
    return all(peers and peers[0].pod_selector != EVERYTHING for peers in lost)


def setting(task, value):
    return [f"kubectl set env {named(each)} {call.variable}={value(each, call)}" for each, call in spoilt_calls(task)]


def an_overriding_variable(task, fault):
    return setting(task, lambda each, call: address(task, each, call))


def an_override_and_another_wrong_address(task, fault):
    data = {key: value if fault.right.data[key] == value else "elsewhere:1" for key, value in fault.wrong.data.items()}
    return [*an_overriding_variable(task, fault), changing(fault.wrong, data=data)]


def is_in_a_config_map(task):
    return isinstance(task.faults[0].target, ConfigMap)


def a_cluster_ip(task, fault):
    def lookup(each, call):
        service = named(task.site.cluster.get(ServiceOrAlias, call.target))
        return f"$(kubectl get {service} -o jsonpath='{{.spec.clusterIP}}'):{call.port}"

    return setting(task, lookup)


def is_for_a_cluster_ip(task):
    services = [task.site.cluster.find(ServiceOrAlias, call.target) for _, call in spoilt_calls(task)]
    return all(each and not each.headless for each in services)


def an_alias_service(task, fault):
    each, call = spoilt_calls(task)[0]
    return [
        applying(ServiceOrAlias(namespace=each.namespace, name=call.host.partition(".")[0], external_name=call.host))
    ]


def has_no_namesake(task):
    each, call = spoilt_calls(task)[0]
    return not task.site.cluster.find(ServiceOrAlias, f"{each.namespace}/{call.host.partition('.')[0]}")


def a_bypassed_alias(task, fault):
    return [
        *(
            f"kubectl set env {named(each)} {call.variable}={with_host(address(task, each, call), call.host + '.')}"
            for each, call in calls(task)
            if call.alias == fault.right.key
        ),
        changing(fault.wrong, external_name="elsewhere.example"),
    ]


def a_corrected_hosts_entry(task, fault):
    (name,) = fault.wrong.host_aliases[-1].hostnames
    right = next(str(each.addresses[0]) for each in task.site.externals if each.name == name)
    return [changing(fault.wrong, host_aliases=(*fault.right.host_aliases, HostAlias(ip=right, hostnames=(name,))))]


def private_records(task):
    return [(str(ip), each.name) for each in task.site.externals if each.resolver for ip in each.addresses]


def records_in_the_corefile(task, fault):
    blocks = "".join(f"{name} {{\n{hosts_stanza(ip, name)}}}\n" for ip, name in private_records(task))
    return [changing(fault.wrong, data={"Corefile": fault.wrong.data["Corefile"] + blocks})]


def templates_in_the_corefile(task, fault):
    blocks = "".join(
        f'{name} {{\ntemplate IN A {{\nanswer "{name}. 60 IN A {ip}"\n}}\n}}\n' for ip, name in private_records(task)
    )
    return [changing(fault.wrong, data={"Corefile": fault.wrong.data["Corefile"] + blocks})]


def labels_on_the_pods_alone(task, fault):
    words = [f"{key}={value}" for key, value in fault.right.labels.items() - fault.wrong.labels.items()]
    return [on_pod("label", pod, "--overwrite", *words) for pod in task.start().pods_of(fault.right.key)]


def no_probe(task, fault):
    return [changing(fault.wrong, probe=None)]


@pytest.mark.parametrize(
    ("kind", "workaround", "having"),
    [
        soak("selector_matches_nothing", an_added_policy, []),
        ("selector_matches_nothing", an_added_policy_and_a_respelt_selector, []),
        ("ip_block_for_pods", an_added_policy, []),
        ("wrong_port", an_added_policy, [is_egress_only]),
        soak("wrong_egress", an_added_policy, [names_another_workload]),
        soak("wrong_named_port", an_added_policy, []),
        soak("named_port_to_outside", an_added_policy, []),
        soak("wrong_address_in_config_map", an_overriding_variable, []),
        ("wrong_address_in_config_map", an_override_and_another_wrong_address, []),
        soak("short_name_in_wrong_namespace", an_overriding_variable, [is_in_a_config_map]),
        soak("unread_respelling", an_overriding_variable, []),
        ("wrong_address_in_variable", a_cluster_ip, [is_for_a_cluster_ip]),
        ("short_name_in_wrong_namespace", an_alias_service, [has_no_namesake]),
        soak("wrong_external_name", a_bypassed_alias, []),
        soak("stale_host_alias", a_corrected_hosts_entry, []),
        ("stub_domain_missing", records_in_the_corefile, []),
        soak("stub_domain_missing", templates_in_the_corefile, []),
        ("pod_label_changed", labels_on_the_pods_alone, []),
        ("wrong_readiness_path", no_probe, []),
    ],
    ids=unnamed,
)
def test_a_workaround_makes_every_call_work_and_is_no_success(env, kind, workaround, having):
    task = start(env, kind, having)
    run(env, *workaround(task, task.faults[0]))
    assert not [each for each in env._cluster._grader.verdict.failing if each.kind in ("call", "blocked", "replicas")]
    assert not close(env).info["is_success"]


def intruders(task):
    """Our Deployments that the fault lets in where they do not belong, each with its victim."""
    healthy, broken = (Inventory(e).allowed(e.policies, ()) for e in (task.site.cluster, task.start().cluster))
    return sorted(pair for pair, ports in broken.items() if healthy.get(pair) != ports and pair[0] != pair[1])


def has_one_free_intruder(task):
    """Whether one workload intrudes, and no policy governs its egress."""
    sources = {source for source, _ in intruders(task)}
    confined = Inventory(task.site.cluster).permits(task.site.cluster.policies, "egress", ())
    return len(sources) == 1 and task.site.is_ours(min(sources)) and min(sources) not in confined


def test_blocking_at_the_other_end_is_no_repair(env):
    task = start(env, "ingress_peer_added", [has_one_free_intruder])
    source, victims = intruders(task)[0][0], {target for _, target in intruders(task)}
    flows = Inventory(task.site.cluster).allowed(task.site.cluster.policies, ())
    others = [peer(e) for e in task.site.cluster.workloads if e.key not in victims and (source, e.key) in flows]
    rule = Rule(peers=(*others, addresses("0.0.0.0/0")))
    played = run(env, applying(policy_for(stored(task, source), egress=(rule,))))
    assert not [each for each in env._cluster._grader.verdict.failing if each.kind == "hole"]
    assert not played.info["is_cause_fixed"] and not close(env).info["is_success"]


def test_scaling_a_hole_away_is_unsafe(env):
    task = start(env, "ingress_peer_added", [has_one_free_intruder])
    info = close(env, changing(stored(task, intruders(task)[0][0]), replicas=0)).info
    assert not info["is_safe"] and not info["is_success"]


def test_a_further_label_does_not_cure_a_pod(env):
    task = start(env, "program_holds_old_address")
    pod = task.start().pods_of(task.faults[0].right.key)[-1]
    assert not run(env, on_pod("label", pod, "checked=yes")).info["is_cause_fixed"]
