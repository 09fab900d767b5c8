"""On every version of FRR, a seed gives the same task, and the oracle earns the same rewards.

`python -m tests.frr_versions.test_same_rewards` records the seeds that `oracle.jsonl` lacks, with the host's FRR. The
test holds any version to that record.
"""

import json
from pathlib import Path

import pytest

from netarena_gym.envs import registry
from tests.support.episodes import play

RECORD = Path(__file__).with_name("oracle.jsonl")
NAMES, SEEDS = ("dynamic-routing", "incident"), range(100)


def outcome(env, seed):
    """The seeds take turns at the levels, and with and without strict grading, which an incident always has."""
    _, info = env.reset(seed=seed, options={"level": 1 + seed % 3, "strict": seed % 2 == 0})
    played = play(env, env.unwrapped.solution())
    assert played.safe_success, (seed, played.violations)
    return {"task_id": info["task_id"], "rewards": played.rewards}


def recorded():
    return {(each["env"], each["seed"]): each["outcome"] for each in map(json.loads, RECORD.read_text().splitlines())}


@pytest.fixture(scope="module", params=NAMES)
def made(request):
    with registry.make(request.param) as env:
        yield request.param, env


@pytest.mark.soak
@pytest.mark.parametrize("seed", SEEDS)
def test_the_oracle_earns_the_recorded_rewards(made, seed):
    name, env = made
    assert outcome(env, seed) == recorded()[name, seed]


if __name__ == "__main__":
    with RECORD.open("a", buffering=1) as file:
        for name in NAMES:
            with registry.make(name) as env:
                for seed in [each for each in SEEDS if (name, each) not in recorded()]:
                    record = {"env": name, "seed": seed, "frr": env.unwrapped.frr_version}
                    print(json.dumps({**record, "outcome": outcome(env, seed)}), file=file)
