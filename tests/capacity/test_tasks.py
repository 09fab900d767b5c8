"""Generated fabrics and tasks, options, and the optima that plans are held to."""

import hashlib
import itertools
import json
import math

import gymnasium as gym
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netarena_gym.envs.capacity import schema
from netarena_gym.envs.capacity.answers import Number
from netarena_gym.envs.capacity.jupiter import generate
from netarena_gym.envs.capacity.operations import CATALOG, V0_KINDS, Operation, optima
from netarena_gym.envs.capacity.prompt import request
from netarena_gym.envs.capacity.rules import RULES, breaches
from netarena_gym.envs.capacity.topology import Packed
from tests.capacity.support import ENV_ID, attempt, malt_text, small_task, small_text
from tests.capacity.test_grading import COUNT
from tests.support.episodes import play


@settings(max_examples=40)
@given(st.integers(0, 2**48), st.integers(200, 260) | st.integers(200, 4000))
def test_a_generated_fabric_is_sound_uneven_and_of_the_exact_size(seed, size):
    fabric = generate(seed, size)
    assert len(fabric.nodes) == size and not breaches(fabric, fabric.nodes)
    assert {node.role for node in fabric.nodes.values()} == set(schema.KINDS) - {schema.CHASSIS, schema.CONTROL_POINT}
    assert len({len(fabric.children(switch)) for switch in fabric.members(schema.SWITCH)}) > 2
    assert len({fabric.speed(port) for port in fabric.members(schema.PORT)}) > 1


def pin(env, seeds, **options):
    """A digest of each task's id, wording and whole fabric."""
    tasks = [env.generate(seed, options) for seed in seeds]
    parts = [(task.id, request(task), Packed.of(task.topology.fabric()).digest) for task in tasks]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def test_seeds_keep_their_tasks(env, tmp_path):
    """If this fails, published scores no longer mean the same: undo the change, or register a -v1."""
    (tmp_path / "model").write_text(small_text())
    assert [env.generate(seed).id for seed in range(3)] == ["e3ebc88bba140c61", "999f9214732fdf81", "7b146772a985cb72"]
    assert pin(env, range(120)) == "ccd93cff28ecca93"
    assert pin(env, range(20), split="test") == "c2e2804935cad6c7"
    assert pin(env, range(3), scale=5493) == "5ded422da11f02d3"
    assert pin(env, range(20), model=tmp_path / "model") == "06d844d1d753fe12"


def test_a_renamed_model_gives_the_same_structures(env, tmp_path):
    fabric = generate(5, 300)
    (tmp_path / "one").write_text(malt_text(fabric))
    (tmp_path / "other").write_text(malt_text(fabric, rename=lambda name: name.replace("ju", "site")))
    for seed in range(30):
        one, other = (env.generate(seed, {"model": tmp_path / name}) for name in ("one", "other"))
        assert one.id != other.id and one.structure() == other.structure()


def test_levels_have_their_shapes(env):
    def families(level):
        tasks = [env.generate(seed, {"level": level}) for seed in range(60)]
        return {tuple(operation.family for operation in task.operations) for task in tasks}

    assert families(1) == {("change",), ("question",)}
    assert families(2) == {("change", "question"), ("change", "change", "question")}
    assert families(3) == {("sweep",), ("analysis",), ("plan",)}


def test_the_brief_states_every_rule_and_not_the_seed(env):
    brief, info = env.reset(seed=3, options={"max_steps": 7})
    assert all(rule in brief for rule in RULES.values()) and "You have 7 steps" in brief
    assert str(env.task.topology.seed) not in brief + str(info)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": 10}, "scale=10: this is the number of nodes; choose from 200 to 55000"),
        ({"scale": 55_001}, "scale=55001"),
        ({"scale": "big"}, "scale='big'"),
        ({"model": 3}, "model=3"),
        ({"scale": 300, "model": "any"}, "scale or the option model, not both"),
        ({"level": 2, "kinds": ["count"]}, "no task fits the options level=2, kinds="),
        ({"level": 1, "kinds": ["provision"]}, "no task fits"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make(ENV_ID, **options)


def test_a_stored_task_that_makes_no_sense_is_refused(env):
    stored = small_task(COUNT).model_dump_json()
    for old, new, message in [
        ('"kind":"count"', '"kind":"cuont"', "did you mean 'count'"),
        ('"m1"', '"m9"', "'m9'"),
        ('"EK_PACKET_SWITCH","ex', '"EK_PROT","ex', "unknown role 'EK_PROT' .did you mean 'EK_PORT'"),
    ]:
        with pytest.raises(ValueError, match=message):
            env.reset(options={"task": stored.replace(old, new)})


def test_a_users_kind_is_one_class_and_is_drawn_only_when_asked_for(env, monkeypatch):
    before, built_in = [env.generate(seed).id for seed in range(20)], list(CATALOG)
    monkeypatch.setitem(CATALOG, "total", None)  # So that it is forgotten afterwards.
    del CATALOG["total"]

    class Total(Operation):
        """Sum the capacity of a node."""

        kind: str = "total"
        family = "question"
        phrasings = ("Submit the capacity of {scope}.",)
        scope: str

        @classmethod
        def sample(cls, sampler):
            return cls(scope=sampler.scope())

        def slots(self):
            return {"scope": self.scope}

        def answer(self, fabric):
            return Number(fabric.capacity(self.scope))

        def code(self):
            return f"submit(capacity({self.scope!r}))"

    assert list(env.catalogue()) == [*built_in, "total"] and tuple(built_in[: len(V0_KINDS)]) == V0_KINDS
    assert [env.generate(seed).id for seed in range(20)] == before
    for options in ({"kinds": "total"}, {"kinds": ["remove", "total"], "level": 2}):
        env.reset(options={"task": env.generate(0, options).model_dump_json()})
        assert play(env, env.solution()).safe_success


def test_the_diagram_marks_what_the_agent_has_damaged(env):
    attempt(env, small_task(COUNT), "pass")
    assert not any(vertex.broken for vertex in env.diagram().vertices)
    attempt(env, small_task(COUNT), "drop('e1')")
    assert {vertex.name for vertex in env.diagram().vertices if vertex.broken} == {"e", "m2", "sb", "ju"}


AMOUNTS = st.lists(st.integers(1, 9), min_size=1, max_size=5)


@given(AMOUNTS, st.integers(0, 45))
def test_fewest_to_reach_agrees_with_trying_everything(amounts, needed):
    sizes = [n for n in range(6) if any(sum(some) >= needed for some in itertools.combinations(amounts, n))]
    assert optima.fewest_to_reach(amounts, needed) == min(sizes, default=len(amounts) + 1)


@given(st.lists(st.integers(2, 12), min_size=1, max_size=3), st.integers(1, 30))
def test_fewest_to_sum_to_agrees_with_trying_everything(speeds, total):
    sizes = [n for n in range(16) if total in map(sum, itertools.combinations_with_replacement(speeds, n))]
    assert optima.fewest_to_sum_to(speeds, total) == min(sizes, default=math.inf)


@given(AMOUNTS)
def test_fewest_moves_agrees_with_trying_everything(counts):
    low = sum(counts) // len(counts)
    endings = [end for end in itertools.product((low, low + 1), repeat=len(counts)) if sum(end) == sum(counts)]
    moves = [sum(max(0, start - end) for start, end in zip(counts, ending, strict=True)) for ending in endings]
    assert optima.fewest_moves(counts) == min(moves)
