"""The curriculum's choice of tasks, alone and under the real trainer."""

import json
from collections import Counter

import pytest

from netarena_gym.training import GRPOArena
from netarena_gym.training.curriculum import GroupCurriculum
from netarena_gym.training.runner import EnvPool
from netarena_gym.training.tasks import TaskMix
from tests.training.stand_ins import REPAIR
from tests.training.support import TINY_NETWORK, make_trainer

KINDS = ["forwarding_sysctl", "interface_down", "mtu_too_small"]
SOLVED = {"is_success": True, "correctness": 1.0, "is_safe": True, "latency": -0.01}
FAILED = {"is_success": False, "correctness": 0.0, "is_safe": True, "latency": -0.01}


def shares_after_training(options, group_of, label, is_sparse=False):
    with EnvPool() as pool:
        curriculum = GroupCurriculum(TaskMix("routing", **{**TINY_NETWORK, "kinds": KINDS, **options}), pool, is_sparse)
        assert [curriculum.choose(seed)[0].seed for seed in range(5)] == list(range(5))
        for seed in range(60):
            _, topic = curriculum.choose(seed)
            curriculum.record((seed, topic, result) for result in group_of(topic))
        chosen = [curriculum.choose(seed) for seed in range(100, 160)]
        assert chosen[:5] == [curriculum.choose(seed) for seed in range(100, 105)]
    return {name: count / len(chosen) for name, count in Counter(label(topic) for _, topic in chosen).items()}


def test_kinds_that_are_always_or_never_solved_become_rare_and_stay_in():
    groups = dict(zip(KINDS, [[SOLVED, {**SOLVED, "latency": -0.1}], [SOLVED, FAILED], [FAILED, FAILED]], strict=True))
    shares = shares_after_training({}, lambda topic: groups[topic.kinds[0]], lambda topic: topic.kinds[0])
    assert shares["interface_down"] > 0.65 and set(shares) == set(KINDS)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_failures_that_differ_in_safety_are_mixed_unless_the_reward_is_sparse(is_sparse):
    groups = dict(zip(KINDS, [[FAILED, {**FAILED, "is_safe": False}], [SOLVED, FAILED], [FAILED] * 2], strict=True))
    shares = shares_after_training({}, lambda topic: groups[topic.kinds[0]], lambda topic: topic.kinds[0], is_sparse)
    assert (shares["forwarding_sysctl"] < 0.25) == is_sparse


@pytest.mark.soak
def test_a_level_with_mixed_results_is_favoured():
    options = {"level": [1, 2], "subnets": 3}
    shares = shares_after_training(
        options, lambda topic: [FAILED, (FAILED, SOLVED)[topic.level - 1]], lambda t: t.level
    )
    assert shares[2] > 0.75 and shares[1] > 0


@pytest.mark.usefixtures("no_process_is_left")
def test_the_curriculum_resumes_with_the_trainer_and_evaluation_leaves_it_alone(tiny, tmp_path):
    def mixed_after(steps, resume):
        with GRPOArena("routing", curriculum=True, max_steps=1, **TINY_NETWORK) as arena:
            trainer = make_trainer(tiny, tmp_path, arena, "rollout_func", max_steps=steps, save_strategy="steps")
            trainer.dictated = [[REPAIR, REPAIR]] * 2
            trainer.train(resume_from_checkpoint=resume)
            trainer.evaluate(arena.dataset(1))
        stored = json.loads((tmp_path / f"checkpoint-{steps}/trainer_state.json").read_text())["stateful_callbacks"]
        assert stored["NetArenaCurriculum"] == trainer.state.stateful_callbacks["NetArenaCurriculum"]
        return stored["NetArenaCurriculum"]["routing/1/forwarding_sysctl"]

    assert [mixed_after(1, False), mixed_after(2, True)] == pytest.approx([0.8, 0.64])
