"""What users copy: the recipes in `training/` and the notebooks, at their smallest."""

import importlib
import json
import tomllib
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from PIL import Image
from typer.testing import CliRunner

from tests.support.soak import soak
from tests.training.stand_ins import vllm_replaced

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
TINY_NETWORK = {"level": 1, "routers": 1, "subnets": 2, "hosts_per_subnet": 1, "max_steps": 4}


@pytest.fixture
def recipe(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "training")
    return importlib.import_module


@pytest.mark.parametrize("is_scratch", [False, True], ids=["adapters", "from scratch"])
def test_sft_then_grpo_then_their_curves(recipe, tiny, tmp_path, is_scratch):
    brief = {"options": json.dumps(TINY_NETWORK), "eval_episodes": 1, "reply_tokens": 3}
    runs = [tmp_path / "sft", tmp_path / "grpo"]
    recipe("sft").main(runs[0], "scratch" if is_scratch else tiny, demonstrations=2, **brief)
    recipe("grpo").main(runs[1], str(runs[0] / "model"), steps=1, group=2, adapter=not is_scratch, **brief)
    assert all((run / "model/model.safetensors").exists() for run in runs)
    assert [[point["step"] for point in recipe("curves").evaluations(run)] for run in runs] == [[0, 2], [0, 1]]
    recipe("curves").main(runs, tmp_path / "curves.png")
    assert Image.open(tmp_path / "curves.png").width > 500


def test_the_suite_that_measures_the_recipes_has_their_tasks(recipe):
    suite = tomllib.loads((ROOT / "training/easy-routing.toml").read_text())
    assert suite["options"] == {**recipe("sft").EASY_ROUTING, "strict": True}


@pytest.mark.soak
def test_the_multi_gpu_recipe_trains_on_its_whole_mix(recipe, tiny, tmp_path, monkeypatch):
    script = recipe("multi_gpu")
    monkeypatch.setattr(script, "OPTIONS", {**script.OPTIONS, "level": 1, "max_steps": 1})
    monkeypatch.setattr(script, "EVAL_EPISODES", 4)
    with vllm_replaced(tiny, script=lambda *_: "true"):
        script.main(tiny, tmp_path, steps=1, group=2, reply_tokens=8)
    best = json.loads((tmp_path / "best/netarena.json").read_text())
    assert (best["episodes"], best["commands"]) == (4, 1) and (tmp_path / "model.safetensors").exists()


def levels(recipe, out, arguments):
    return CliRunner().invoke(recipe("levels").app, [*arguments.split(), "--out", str(out)], catch_exceptions=False)


@pytest.mark.soak
def test_the_level_experiment_with_ppo_keeps_its_rows(recipe, tmp_path):
    small = "ppo --steps 4 --envs 1 --episodes 1"
    levels(recipe, tmp_path, f"{small} --train-on all")
    trained = (tmp_path / "train-all/model.zip").stat().st_mtime_ns
    printed = levels(recipe, tmp_path, f"{small} --train-on all --train-on none").output.splitlines()
    assert [line.split(":")[0].split()[-1] for line in printed[-2:]] == ["none", "all"]
    assert printed[-1].count("correct") == 3 and (tmp_path / "train-all/model.zip").stat().st_mtime_ns == trained
    assert Image.open(tmp_path / "levels.png").width > 500
    refused = levels(recipe, tmp_path, "ppo --steps 8 --envs 1 --episodes 1")
    assert refused.exit_code and "begun" in refused.output
    assert "begun" in levels(recipe, tmp_path, f"{small} --no-strict").output


@pytest.mark.soak
def test_the_level_experiment_with_sft_trains_and_tests_on_each_level(recipe, tiny, tmp_path):
    levels(recipe, tmp_path, f"sft --model {tiny} --train-on all --demonstrations 3 --episodes 1 --reply-tokens 2")
    cells = json.loads((tmp_path / "train-all/figures.json").read_text())
    assert [(list(cell["by_level"]), cell["splits"]) for cell in cells] == [([level], ["test"]) for level in "123"]
    assert [cell["strict_episodes"] for cell in cells] == [1, 1, 1]
    assert len((tmp_path / "train-all/data.jsonl").read_text().splitlines()) == 3


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_valid_and_committed_without_its_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)


@pytest.mark.parametrize(
    "path", [soak(path) if "fine-tune" in path.stem else path for path in NOTEBOOKS], ids=lambda path: path.stem
)
def test_a_notebook_runs(path, tiny, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", ()):
            cell.source += f"\nMODEL, EPISODES, DEMONSTRATIONS, TEST_EPISODES, REPLY_TOKENS = {tiny!r}, 4, 2, 1, 2"
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert any(cell.get("outputs") for cell in notebook.cells)
