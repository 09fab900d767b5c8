"""What the adapters for other trainers share. `make integrations` tests each against its trainer."""

import importlib
import json
import subprocess
import sys
import zipfile

import pytest

from netarena_gym import SetupError
from netarena_gym.training.dataset import read_row, write_dataset
from netarena_gym.training.tasks import TaskMix
from tests.support.served import CHECKOUT

TRAINERS = {"inspect_ai", "skyrl", "skyrl_gym", "verifiers", "verl"}


@pytest.mark.parametrize(
    ("module", "fix"),
    [
        ("inspect_task", "inspect-ai"),
        ("skyrl_env", "skyrl-gym"),
        ("skyrl_generator", "skyrl"),
        ("verifiers_plugin", "verifiers"),
        ("verl_loop", "verl"),
    ],
)
def test_a_missing_trainer_is_named(module, fix, monkeypatch):
    for trainer in TRAINERS:
        monkeypatch.setitem(sys.modules, trainer, None)
    with pytest.raises(SetupError, match=f"pip install '{fix}"):
        importlib.import_module(f"netarena_gym.training.{module}")


def test_the_wheel_has_what_inspect_and_verifiers_look_for(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        (entry_points,) = [name for name in wheel.namelist() if name.endswith("entry_points.txt")]
        assert b"[inspect_ai]\nnetarena_gym = netarena_gym.training.inspect_task" in wheel.read(entry_points)
        assert b"NetArenaTaskset" in wheel.read("netarena_verifiers.py")


def test_a_datasets_rows_give_their_jobs_back(tmp_path):
    envs = ["routing", {"env": "capacity", "weight": 2, "options": {"reward": {"safety": 2}}}]
    system = "{x} ${y}\u2028é"
    path = write_dataset(tmp_path / "new/rows.jsonl", envs, 6, seed=7, system_prompt=system, level=1)
    with open(path) as file:
        rows = [json.loads(line) for line in file.read().splitlines()]
    mix = TaskMix(envs, level=1)
    assert [read_row(row) for row in rows] == [(mix.job(seed), None) for seed in range(7, 13)]
    assert sorted(row["data_source"] for row in rows) == ["capacity"] * 4 + ["routing"] * 2
    assert {read_row(row)[0].options["split"] for row in rows} == {"train"}
    assert rows[0]["prompt"] == [{"role": "system", "content": system}, {"role": "user", "content": ""}]


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("rows.parquet", {}, "must end in .jsonl"),
        ("rows.jsonl", {"tasks": 0}, "number of tasks"),
        ("rows.jsonl", {"tasks": 10**9}, "number of tasks"),
        ("rows.jsonl", {"tasks": "3"}, "number of tasks"),
        ("rows.jsonl", {"seed": -1}, "seed must be"),
        ("rows.jsonl", {"system_prompt": ["a", "b"]}, "must be text"),
        ("rows.jsonl", {"levle": 1}, "levle"),
    ],
)
def test_bad_settings_are_refused_and_the_file_is_kept(name, settings, cause, tmp_path):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(ValueError, match=cause):
        write_dataset(tmp_path / name, "routing", **settings)
    assert (tmp_path / name).read_text() == "earlier"


def test_another_datasets_row_is_refused():
    with pytest.raises(ValueError, match="write_dataset"):
        read_row({"prompt": [], "netarena_job": None})
