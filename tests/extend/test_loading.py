"""Users' kinds and environments reach every process that needs them, and change nothing for anyone else."""

import json
import subprocess
import sys

import gymnasium as gym
import pytest

from netarena_gym.core import plugins
from netarena_gym.envs import registry
from netarena_gym.envs.routing.faults import CATALOG
from netarena_gym.evaluation import evaluate, export, read_episodes
from netarena_gym.extend import Fault, check
from netarena_gym.wrappers import RecordEpisodes
from tests.support.episodes import play
from tests.support.own_tasks import DMZ, DMZ_FILE, OWN_TASKS, WITH_FAULT
from tests.support.runs import NETARENA

ROUTING = "NetArena/RoutingMisconfig-v0"


def local_fault():
    """As in a notebook: no other process can import it."""

    class Deaf(Fault):
        def inject(self, site):
            site.host().switch("icmp_echo_ignore_all", on=True)

    return Deaf


def assert_vector_solves(env_id, options, context):
    with gym.make(env_id, **options) as env:
        brief, solution = env.reset(seed=1)[0], env.unwrapped.solution()
    vector = gym.make_vec(env_id, 1, vectorization_mode="async", vector_kwargs={"context": context}, **options)
    try:
        assert vector.reset(seed=1)[0] == (brief,)
        *_, infos = [vector.step([action]) for action in solution][-1]
    finally:
        vector.close()
    assert infos["is_success"][0] and infos["is_safe"][0]


@pytest.mark.parametrize("context", ["fork", "spawn"])
@pytest.mark.parametrize(("name", "options"), OWN_TASKS)
def test_vector_environments(examples, name, options, context):
    assert_vector_solves(registry.environment_id(name), options, context)


def test_a_class_in_kinds_reaches_a_spawned_process_by_itself(forgetful):
    assert_vector_solves(ROUTING, {**WITH_FAULT, "kinds": [local_fault()]}, "spawn")


def test_a_class_with_a_name_of_its_own_reaches_other_processes(forgetful):
    class IPv4Deaf(local_fault(), name="ipv4_deaf"):
        pass

    assert_vector_solves(ROUTING, {**WITH_FAULT, "kinds": [IPv4Deaf]}, "spawn")
    check(ROUTING, episodes=0, split="train", **{**WITH_FAULT, "kinds": [IPv4Deaf]})


def test_a_class_in_kinds_is_stored_by_its_name(forgetful, tmp_path):
    options = {**WITH_FAULT, "kinds": [local_fault()]}
    evaluate("routing", "oracle", out=tmp_path / "run", episodes=1, options=options)
    with RecordEpisodes(gym.make(ROUTING), tmp_path / "own.jsonl") as env:
        env.reset(seed=0, options=options)
        play(env, env.unwrapped.solution())
    for stored in ("run", "own.jsonl"):
        assert [episode.options["kinds"] for episode in read_episodes(tmp_path / stored)] == [["deaf"]]


@pytest.mark.parametrize(("name", "options"), OWN_TASKS)
def test_eval_with_workers_then_resumed_then_exported(examples, tmp_path, name, options):
    options = {**options, "split": "train"}
    evaluate(name, "oracle", out=tmp_path, episodes=2, options=options, workers=2)
    first = (tmp_path / "episodes.jsonl").read_bytes()
    pairs = [f"-o{key}={json.dumps(value)}" for key, value in options.items()]
    command = [*NETARENA, "eval", name, *pairs, "--agent=oracle", "--episodes=4", "--workers=2", "--out", tmp_path]
    subprocess.run(command, check=True, capture_output=True)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["episodes"], summary["safe_success_rate"]) == (4, 1)
    assert (tmp_path / "episodes.jsonl").read_bytes().startswith(first)
    export(tmp_path, out=tmp_path / "sft.jsonl")
    assert len((tmp_path / "sft.jsonl").read_text().splitlines()) == 4


def test_a_users_kind_is_drawn_only_through_kinds(forgetful):
    env = gym.make(ROUTING, level=1).unwrapped
    before = [env.generate(seed).id for seed in range(30)]
    local_fault()
    assert "deaf" in env.catalogue() and [env.generate(seed).id for seed in range(30)] == before
    assert set(env.generate(0, {"kinds": ["deaf", "route_loop"], "level": 2}).kinds) == {"deaf", "route_loop"}


def test_a_stored_task_replays_without_its_faults_class(forgetful):
    with gym.make(ROUTING) as env:
        stored = env.unwrapped.generate(0, {**WITH_FAULT, "kinds": [local_fault()]}).model_dump_json()
        del CATALOG["deaf"]
        env.reset(options={"task": stored})
        assert play(env, env.unwrapped.solution()).safe_success


def test_a_kind_that_is_mended_in_a_notebook_is_tried_anew(forgetful):
    type("Deaf", (Fault,), {"inject": lambda self, site: None})
    with pytest.raises(ValueError, match="no task fits"):
        gym.make(ROUTING, **{**WITH_FAULT, "kinds": ["deaf"]})
    assert gym.make(ROUTING, **{**WITH_FAULT, "kinds": [local_fault()]}).unwrapped.generate(0).kinds == ("deaf",)


def test_mistakes_in_a_fault_are_named(forgetful):
    with pytest.raises(ValueError, match="built-in kind called 'route_loop'"):
        type("RouteLoop", (Fault,), {})
    with pytest.raises(ValueError, match=r"Mine\.traffic 'ping'.*did you mean 'pings'"):
        type("Mine", (Fault,), {"traffic": "ping"})

    class Twice(Fault):
        def inject(self, site):
            site.host().switch("icmp_echo_ignore_all", on=True)
            site.router().switch("ip_forward", on=False)

    with pytest.raises(ValueError, match="'twice' changed 2 spots"):
        gym.make(ROUTING, kinds=[Twice])


def test_a_users_environment_is_listed_and_a_relative_path_is_handed_on_whole(forgetful, monkeypatch):
    monkeypatch.chdir(DMZ_FILE.parent)
    monkeypatch.setenv(plugins.VARIABLE, "dmz")
    assert registry.environments()[-1][::3] == (
        DMZ,
        "Repair the firewall between an office, a web tier and a database.",
    )
    assert plugins.for_other_processes() == {plugins.VARIABLE: str(DMZ_FILE)}


@pytest.mark.parametrize(
    ("entry", "text", "message"),
    [
        ("absent.py", None, "there is no file .*absent.py"),
        ("no_such_module", None, "cannot import 'no_such_module'.*No module named"),
        ("raises.py", "x = 1\nundefined", r"NameError.*raises\.py, line 2"),
        ("garbled.py", "def", r"SyntaxError.*garbled\.py, line 1"),
        ("json.py", "", "another module is called 'json'"),
        ("my.tasks.py", "", "no other dot"),
    ],
)
def test_a_plugin_that_cannot_be_loaded_is_named(forgetful, monkeypatch, tmp_path, entry, text, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(plugins.VARIABLE, entry)
    if text is not None:
        (tmp_path / entry).write_text(text)
    with pytest.raises(ValueError, match=message):
        registry.make("routing")


def test_no_name_option_or_task_imports_anything(forgetful, monkeypatch, tmp_path):
    (tmp_path / "planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match="unknown environment"):
        registry.make(f"planted:{ROUTING}")
    with pytest.raises(ValueError, match="unknown kinds entry"):
        registry.make("routing", kinds=["planted:Fault", "planted"])
    assert "planted" not in sys.modules
