"""The examples in the docs work as printed."""

import re
from pathlib import Path

import pytest

from netarena_gym.core.episode import Episode, Turn
from netarena_gym.evaluation import evaluate

DOCS = Path(__file__).parents[2] / "docs"


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("page", ["agents.md", "evaluation.md", "training-data.md"])
def test_python(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(example(page, "python"), {"__name__": "example"})
    assert list(tmp_path.glob("runs/*/report.html"))


def test_the_suite_runs_and_every_stored_field_is_described(tmp_path):
    (tmp_path / "suite.toml").write_text(example("formats.md", "toml"))
    summary = evaluate(tmp_path / "suite.toml", "oracle", out=tmp_path / "run", episodes=4)
    assert [part["episodes"] for part in summary["by_part"].values()] == [3, 1]
    fields = {name for name in (*Episode.model_fields, *Turn.model_fields, *summary) if not name.endswith("_interval")}
    assert fields <= set(re.findall(r"`(\w+)`", (DOCS / "formats.md").read_text()))
