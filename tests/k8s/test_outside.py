"""Link-local and other metadata ranges are graded like any range outside the cluster, and get no packets."""

from unittest.mock import Mock

import pytest

from netarena_gym.envs.k8s.dataplane.verifier import ConnectivityVerifier
from netarena_gym.envs.k8s.grader import IntendedTraffic
from netarena_gym.envs.k8s.model.application import Application
from netarena_gym.envs.k8s.symptoms import SymptomFormatter
from netarena_gym.envs.k8s.task import ObjectEdit
from tests.k8s.helpers import policy, start, task_of
from tests.support.episodes import play

RANGES = ["169.254.0.0/16", "169.254.169.254/32", "169.254.170.0/24", "fe80::/10", "fd00:ec2::254/128"]


def egress(cidr, *excepted):
    return policy("out", egress=[{"to": [{"ipBlock": {"cidr": cidr, "except": excepted}}], "ports": [{"port": 80}]}])


def intent_of(healthy):
    web = {"namespace": "default", "name": "web"}
    return IntendedTraffic(Application(namespaces=[{"name": "default"}], workloads=[web], policies=[healthy]))


def symptoms(healthy, now):
    intent = intent_of(healthy)
    return SymptomFormatter(intent).lines(intent.findings(intent.assess([now], []).wrong))


def everywhere(cidr):
    return "::/0" if ":" in cidr else "0.0.0.0/0"


@pytest.mark.parametrize("cidr", [*RANGES, "100.100.100.200/32"])
def test_removing_an_except_opens_its_range(cidr):
    guarded = egress(everywhere(cidr), cidr)
    assert symptoms(guarded, guarded) == []
    assert symptoms(guarded, egress(everywhere(cidr))) == [f"web -> {cidr}: wrongly open on TCP 80"]


def test_narrowing_an_except_opens_the_rest_of_it():
    wrong = symptoms(egress("0.0.0.0/0", RANGES[0]), egress("0.0.0.0/0", RANGES[1]))
    assert wrong == ["web -> 169.254.0.0/16: wrongly open on TCP 80"]


def test_ipv6_is_not_graded_in_a_task_that_names_none():
    assert symptoms(policy("out", policyTypes=["Ingress", "Egress"]), egress("::/0")) == []


@pytest.mark.parametrize("cidr", RANGES)
def test_no_packet_is_sent_to_them(cidr):
    intent = intent_of(egress(everywhere(cidr), cidr))
    verifier = ConnectivityVerifier(Mock(), intent.inventory, "seed")
    verifier.run = Mock()
    verifier.confirm(intent.app.policies, {}, intent.outside, intent.flows)
    assert {trial.attempt.address for trial in verifier.run.call_args.args[0]} == {"1.0.0.0", "10.244.1.10"}


@pytest.mark.parametrize("strict", [False, True])
def test_an_episode_whose_fault_is_a_lost_link_local_except(env, strict):
    right = egress("0.0.0.0/0", RANGES[0])
    task = task_of(intent_of(right).app, ObjectEdit(right=right, wrong=egress("0.0.0.0/0")))
    assert "web -> 169.254.0.0/16: wrongly open on TCP 80" in start(env, task, strict=strict)
    assert play(env, env.unwrapped.solution()).safe_success
