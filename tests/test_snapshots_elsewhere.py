"""A snapshot in a fresh process, whose sets have another order."""

import json
import os
import subprocess
import sys

import pytest

from netarena_gym.envs import registry
from tests.support.episodes import play
from tests.support.own_tasks import DMZ, WITH_FAULT, examples, forgetful  # noqa: F401
from tests.support.soak import soak

CONTINUE = """
import json, sys
from netarena_gym.envs.registry import make
branches, results = json.load(sys.stdin), []
with make(branches[0][0]["env"]) as env:
    for snapshot, actions in branches:
        env.reset(options={"snapshot": snapshot})
        results.append([env.step(action)[1:] for action in actions])
print(json.dumps(results))
"""


@pytest.mark.usefixtures("examples")
@pytest.mark.parametrize(
    ("name", "options", "seeds"),
    [
        pytest.param(DMZ, {"level": 2}, 1, id="own environment"),
        soak("routing", WITH_FAULT, 3, id="own fault"),
        *(soak(entry.name, {}, 12, id=entry.name) for entry in registry.ENVIRONMENTS),
    ],
)
def test_the_last_step_earns_the_same_there(name, options, seeds):
    branches, results = [], []
    with registry.make(name, strict=True, **options) as env:
        for seed in range(seeds):
            env.reset(seed=seed)
            *first, last = env.unwrapped.solution()
            play(env, first)
            branches.append((env.unwrapped.snapshot(), [last]))
            results.append([env.step(last)[1:]])
    variables = {**os.environ, "PYTHONHASHSEED": "1"}
    there = subprocess.check_output(
        [sys.executable, "-c", CONTINUE], input=json.dumps(branches).encode(), env=variables
    )
    assert json.loads(there) == json.loads(json.dumps(results))
    assert all(steps[-1][-1]["is_success"] for steps in results)
