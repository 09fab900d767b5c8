"""10,000 mixed episodes under fire: no wrong score, and nothing grows."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from netarena_gym.envs.registry import ENVIRONMENTS
from tests.soak.endurance import FEWEST_SLOPPY, is_even
from tests.support.isolation import isolated
from tests.support.served import CHECKOUT

EPISODES = 10_000


def growth(samples):
    """What is higher in all of the last three samples than in any of the three after the first, beyond a margin."""
    for group, holdings in samples[0].items():
        for name in holdings:
            series = [sample[group][name] for sample in samples]
            early, late = max(series[1:4]), min(series[-3:])
            if late > (early * 1.15 if name == "memory" else early * 1.02 + 2):
                yield f"{group}: {name} {series}"


@pytest.mark.parametrize(("name", "step", "found"), [("descriptors", 1, 1), ("memory", 5, 1), ("memory", 0.5, 0)])
def test_a_leak_would_be_seen(name, step, found):
    assert len(list(growth([{"spared": {name: 50 + step * number}} for number in range(10)]))) == found


@pytest.mark.soak
def test_ten_thousand_episodes_with_workers_killed_at_random(tmp_path):
    command = isolated([sys.executable, Path(__file__).with_name("endurance.py"), EPISODES, tmp_path / "report.json"])
    subprocess.run(command, env={**os.environ, "PYTHONPATH": str(CHECKOUT)}, check=True)
    report = json.loads((tmp_path / "report.json").read_text())
    print({name: value for name, value in report.items() if name != "samples"})
    assert sum(report["played"].values()) >= EPISODES and set(report["played"]) == {each.name for each in ENVIRONMENTS}
    assert report["failed_attempts"] >= 100 and {"supervisor", "worker", "control plane"} <= set(report["kills"])
    assert is_even(report["seconds"])
    assert min(report["sloppy"][each.name] for each in ENVIRONMENTS) >= FEWEST_SLOPPY
    assert not report["wrong"]
    assert not list(growth(report["samples"]))
    assert not report["left"]
