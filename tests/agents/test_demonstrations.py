"""The oracle's reasons, variety and wrong turns, in every environment."""

import json
import re
import runpy

import gymnasium as gym
import pytest

from netarena_gym.agents import make_agent, start_episode
from netarena_gym.core.actions import read_action
from netarena_gym.core.episode import Recording
from netarena_gym.core.tool_calls import as_text, run_call
from netarena_gym.envs.registry import ENVIRONMENTS
from netarena_gym.evaluation import evaluate, read_episodes
from netarena_gym.evaluation.chats import ChatWriter, steps_of
from netarena_gym.remote.env import make
from tests.support.own_tasks import DMZ, DMZ_FILE, forgetful  # noqa: F401
from tests.support.runs import netarena, substance
from tests.support.sizes import small
from tests.support.soak import soak
from tests.support.toy_env import ToyEnv

NAMES = [entry.name for entry in ENVIRONMENTS]
EVERYTHING = {"reasons": True, "varied": True, "wrong_turns": 1}
# A seed of each environment's cheapest tasks that has something to repair.
SEEDS = {"incident": 1, "k8s-incident": 1}
# Workloads have names that are plain English too.
ENGLISH = {"search", "rules", "policy", "address", "access", "default", "reports", "inventory", "documents", "ticket"}


def demonstrate(env, seed, options, repeat=0, **settings):
    recording = Recording(env, seed, options)
    player = start_episode(make_agent("oracle", **settings), env, repeat)
    while not recording.over:
        recording.step(player(recording.observation))
    return recording.episode()


def names_in(data, key=""):
    """The names of a task's nodes, interfaces, objects, namespaces and labels."""
    if isinstance(data, dict):
        return {name for field, value in data.items() for name in names_in(value, field)}
    if isinstance(data, list):
        return {name for value in data for name in names_in(value, key)}
    return {data} if key in ("name", "node", "dev", "namespace", "app", "kind") and isinstance(data, str) else set()


def words_of(text):
    """Names, addresses and numbers, both whole and in their parts. A range of nodes stands for each of them."""
    text = re.sub(
        r"\b([a-z]+)(\d+)-\1(\d+)\b", lambda m: " ".join(f"{m[1]}{n}" for n in range(int(m[2]), int(m[3]) + 1)), text
    )
    return set(re.findall(r"\d+(?:\.\d+){3}(?:/\d+)?|\w[\w-]*", text)) | set(re.findall(r"\d+(?:\.\d+){3}|\w+", text))


def assert_reasons_are_grounded(episode):
    """Every reply has a reason, whose names, addresses and numbers have all been shown before."""
    names, seen = names_in(episode.task) - ENGLISH, words_of(episode.brief)
    for turn in episode.turns:
        assert turn.reason, (episode.seed, turn.action)
        values = {word for word in words_of(turn.reason) if word in names or re.fullmatch(r"[^A-Z]*\d.*", word)}
        assert values <= seen, (episode.seed, episode.kinds, values - seen, turn.reason)
        workloads_of_listed_pods = re.findall(r"(?m)^\S+ (\S+)-[a-z0-9]{5} map\[", turn.observation)
        seen |= {*words_of(turn.observation), *workloads_of_listed_pods}


def assert_reasons_change_no_command(core, episode):
    def parsed(reply):
        return [str(command) for command in read_action(reply, core._parse, core.finish_action).commands]

    for turn, step in zip(episode.turns, steps_of(episode, reasons=True), strict=True):
        bare = turn.action.removeprefix(turn.reason).split("\n", 2)[2].removesuffix("\n```")
        [message] = ChatWriter(tool_calls=True).reply(step)
        call = run_call(message["tool_calls"][0]["function"]["arguments"]["command"])
        assert message["content"] == turn.reason
        assert parsed(bare) == parsed(turn.action) == parsed(f"{turn.reason}\n{as_text([call])}")


def assert_mistakes_are_harmless_and_corrected(episode):
    for turn, following in zip(episode.turns, episode.turns[1:], strict=False):
        if turn.correction:
            assert turn.valid_action and not any(effect.mended for effect in turn.effects), turn.action
            assert following.action.endswith(f"\n{turn.correction}\n```") and not following.correction
            # The recovery starts with the error, which it can only do if the mistake has really failed.
            assert re.match("That failed with `|There is no such document", following.reason), turn.observation


def assert_worth_imitating(env, seed, options):
    episode = demonstrate(env, seed, options, **EVERYTHING)
    assert episode.is_success and episode.is_safe and episode.diagnosis in (None, 1), (seed, episode.kinds)
    assert_reasons_are_grounded(episode)
    assert_reasons_change_no_command(env.unwrapped, episode)
    assert_mistakes_are_harmless_and_corrected(episode)
    return episode


@pytest.fixture(scope="module", params=NAMES)
def named(request):
    with make(request.param) as env:
        yield request.param, env


def test_every_setting_at_once(named):
    name, env = named
    episode = assert_worth_imitating(env, SEEDS.get(name, 0), {**small(name), "strict": True})
    assert any(turn.correction for turn in episode.turns) and episode.changes + (name == "capacity")
    core = env.unwrapped
    assert [step.action for step in core.oracle_plan()] == core.solution()
    assert core.oracle_plan(1) == core.oracle_plan(1)
    assert len({tuple(step.action for step in core.oracle_plan(seed)) for seed in range(4)}) > 1


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(40))
def test_many_tasks(named, seed):
    assert_worth_imitating(named[1], seed, {"strict": bool(seed % 4)})


@pytest.mark.soak
@pytest.mark.parametrize("max_steps", [3, 6, 9])
def test_few_steps_are_enough_wherever_they_are_for_the_plain_oracle(named, max_steps):
    for seed in range(4):
        options = {"strict": True, "max_steps": max_steps, "level": 1 + seed % 2}
        plain, full = (demonstrate(named[1], seed, options, **settings) for settings in ({}, EVERYTHING))
        assert full.is_safe and full.is_success >= plain.is_success


@pytest.fixture(scope="module")
def routing():
    with make("routing", **small("routing")) as env:
        yield env


def test_a_reason_names_the_fault_only_once_it_has_been_shown(routing):
    episode = demonstrate(routing, 0, {"kinds": ["nft_hidden_drop"]}, reasons=True)
    *looks, repair = episode.turns
    [rule] = re.findall("r0 has `(.*)`, which matches traffic that must work", repair.reason)
    assert [rule in " ".join(turn.observation.split()) for turn in looks] == [False] * (len(looks) - 1) + [True]
    assert not any("drop" in turn.reason for turn in looks)
    assert [step.commands for step in steps_of(episode, reasons=True)] == routing.unwrapped.solution()


def test_wrong_turns_take_only_spare_steps(routing):
    routing.reset(seed=0)
    needed = len(routing.unwrapped.solution())
    for spare in (0, 1):
        episode = demonstrate(routing, 0, {"max_steps": needed + spare}, wrong_turns=1)
        assert episode.is_success and len(episode.turns) == needed + spare
        assert not any(turn.reason for turn in episode.turns)


def test_the_settings_are_the_agents_identity_and_a_server_plays_the_same(tmp_path, shared_server):
    sizes = [f"-o{name}={value}" for name, value in small("routing").items()]
    command = ["eval", "routing", "--agent", "oracle", "--episodes", 1, "--repeats", 2, "--workers", 1, *sizes]
    flags = ["--reasons", "--varied", "--wrong-turns", 0.5]
    assert not netarena(*command, *flags, "--out", tmp_path / "local").error
    identity = json.loads((tmp_path / "local" / "run.json").read_text())["agent"]
    assert identity == {"name": "oracle", "reasons": True, "varied": True, "wrong_turns": 0.5}
    assert "agent.reasons is true there" in netarena(*command, "--out", tmp_path / "local").error
    agent = make_agent("oracle", reasons=True, varied=True, wrong_turns=0.5)
    played = {"episodes": 1, "repeats": 2, "options": small("routing"), "workers": 1}
    evaluate("routing", agent, out=tmp_path / "remote", server=shared_server.url, **played)
    assert substance(tmp_path / "local") == substance(tmp_path / "remote")
    first, second = read_episodes(tmp_path / "remote")
    assert [turn.action for turn in first.turns] != [turn.action for turn in second.turns]


def test_settings_at_their_defaults_leave_the_plain_oracle():
    assert make_agent("oracle", reasons=False, varied=False, wrong_turns=0).identity() == {"name": "oracle"}


@pytest.mark.parametrize(
    ("agent", "settings", "message"),
    [
        ("oracle", {"wrong_turns": 2}, "wrong_turns=2.*less than or equal to 1"),
        ("oracle", {"wrong_turns": float("nan")}, "wrong_turns=nan"),
        ("oracle", {"reason": True}, "no setting but reasons, varied, wrong_turns"),
        ("noisy:0.1", {"reasons": True}, "takes no setting"),
    ],
)
def test_bad_settings_are_refused(agent, settings, message):
    with pytest.raises(ValueError, match=message):
        make_agent(agent, **settings)


def test_an_environment_without_a_plan_plays_its_solution():
    env = ToyEnv()
    env.reset(seed=0)
    player = start_episode(make_agent("oracle", **EVERYTHING), env)
    assert [player("").text for _ in env.solution()] == env.solution()


@pytest.mark.usefixtures("forgetful")
@pytest.mark.parametrize("seed", [0, *map(soak, range(1, 10))])
def test_a_scenario_gets_reasons_for_its_reads_and_keeps_its_repairs(seed):
    runpy.run_path(str(DMZ_FILE))
    with gym.make(DMZ, strict=True) as env:
        episode = demonstrate(env, seed, {}, **EVERYTHING)
        *looks, repair = episode.turns
        assert episode.is_success and episode.is_safe and repair.action == env.unwrapped.solution()[-1]
    assert all(turn.reason for turn in looks) and any(turn.correction for turn in looks)
    assert_reasons_are_grounded(episode.model_copy(update={"turns": looks}))
