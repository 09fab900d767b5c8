"""Incidents on a user's own manifests."""

import random

import gymnasium as gym
import pytest
import yaml

from netarena_gym.core.errors import NoTaskFitsError
from netarena_gym.envs.k8s.model.application import DNS, DNS_LABELS, with_dns
from netarena_gym.envs.k8s.model.manifests import read_manifests
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s_incident.site.layout import sample_layout
from netarena_gym.envs.k8s_incident.site.own import own_site
from tests.k8s_incident.own_apps import APPS, SECRET, workload
from tests.support import small_cluster
from tests.support.episodes import play
from tests.support.shared_data import SHARED_DATA, needs_shared_data
from tests.support.soak import soak, soak_except

THEIRS = [
    SHARED_DATA / "online-boutique",
    *sorted(SHARED_DATA.glob("netpol/*/manifests")),
    *sorted(SHARED_DATA.parent.glob("cases/manifests/*")),
]


@pytest.fixture(scope="module")
def env():
    with gym.make(small_cluster.ENV) as made:
        yield made


def written(folder, name):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"a": SECRET}}
    (folder / "app.yaml").write_text(yaml.safe_dump_all([*APPS[name], secret]))
    if name == "kustomize":
        (folder / "kustomization.yaml").write_text("resources: [app.yaml]\nnamespace: prod\n")
    return folder


def site_of(path):
    rng = random.Random(0)
    return own_site(rng, sample_layout(rng, 1, None), read_manifests([path], for_server=True))


def assert_healthy(env, path):
    """Without a fault, every check holds and no Pod logs an error."""
    site = site_of(path)
    denied = small_cluster.TASK.denied.model_copy(update={"source": DNS.key, "target": DNS.key})
    env.reset(options={"task": small_cluster.TASK.model_copy(update={"site": site, "denied": denied})})
    assert not small_cluster.failing(env)
    logs = (env.unwrapped._cluster.data_plane.logs(pod) for pod in env.unwrapped.task.start().pods)
    assert not [line for log in logs for line in log if line.split()[1] in ("ERROR", "WARN")]
    assert "exit status" not in env.step("kubectl get pods,endpoints,endpointslices -A")[0]


def assert_solved(env, path, level, seed=0):
    env.reset(seed=seed, options={"manifests": path, "level": level})
    assert SECRET not in env.unwrapped.task.model_dump_json()
    played = play(env, env.unwrapped.solution())
    assert played.safe_success, (env.unwrapped.task.kinds, played.violations)


@pytest.mark.parametrize("name", APPS)
def test_the_site_allows_what_the_manifests_do_and_each_deployment_selects_only_its_own(name, tmp_path):
    app, site = with_dns(read_manifests([written(tmp_path, name)])), site_of(tmp_path)
    keys = {each.key: DNS.key if DNS_LABELS.items() <= each.labels.items() else each.key for each in app.workloads}
    meant = {(keys[source], keys[to]): ports for (source, to), ports in Inventory(app).allowed(app.policies).items()}
    assert Inventory(site.cluster).allowed(site.cluster.policies) == meant
    for each in site.cluster.workloads:
        neighbours = (other for other in site.cluster.workloads if other.namespace == each.namespace)
        assert [other for other in neighbours if each.selector.items() <= other.labels.items()] == [each]
    assert any(program.calls for program in site.programs.values()) and SECRET not in site.model_dump_json()


@pytest.mark.parametrize("name", soak_except(APPS, "few labels", "cycle", "odd services", "long names"))
def test_the_healthy_cluster_passes_every_check(env, name, tmp_path):
    assert_healthy(env, written(tmp_path, name))


_QUICK = [("kustomize", 1), ("controllers", 3)]
_WITH_TASKS = [(name, level) for name in APPS for level in (1, 2, 3) if (name, level) != ("no policies", 3)]


@pytest.mark.parametrize(("name", "level"), [each if each in _QUICK else soak(*each) for each in _WITH_TASKS])
def test_the_oracle_solves_small_applications(env, name, level, tmp_path):
    assert_solved(env, written(tmp_path, name), level)


def test_an_application_that_fits_no_trap_has_only_the_lower_levels(env, tmp_path):
    options = {"manifests": written(tmp_path, "no policies")}
    with pytest.raises(NoTaskFitsError, match="allow other levels"):
        env.unwrapped.generate(0, {**options, "level": 3})
    assert {env.unwrapped.generate(seed, options).level for seed in range(8)} == {1, 2}


@needs_shared_data
@pytest.mark.parametrize(
    "path", soak_except(THEIRS, THEIRS[0]), ids=lambda path: path.parent.name if path.name == "manifests" else path.name
)
def test_other_peoples_manifests_give_tasks_or_a_clear_error(env, path):
    try:
        assert_healthy(env, path)
    except ValueError as error:
        assert path != THEIRS[0] and "Kubernetes refuses" in str(error)
        return
    try:
        assert_solved(env, path, level=1 + THEIRS.index(path) % 3)
    except NoTaskFitsError:
        assert path != THEIRS[0]


@needs_shared_data
@pytest.mark.soak
@pytest.mark.parametrize("level", [1, 2, 3])
def test_the_oracle_solves_the_boutique(env, level):
    for seed in range(3):
        assert_solved(env, THEIRS[0], level, seed)


def test_where_no_task_fits_the_error_says_so(env, tmp_path):
    (tmp_path / "app.yaml").write_text(yaml.safe_dump(workload("alone", port=None)))
    with pytest.raises(ValueError, match="no task"):
        env.unwrapped.generate(0, {"manifests": tmp_path, "level": 3})
