"""Fixtures for the tests of the report."""

import shutil
import tempfile
from pathlib import Path

import pytest

from netarena_gym.evaluation import evaluate
from tests.support.browser import offline_page
from tests.support.report_page import LAPTOP
from tests.support.vandal import HARMS, Vandal


@pytest.fixture(scope="session")
def unsafe_run(tmp_path_factory):
    """An unsafe episode of each real environment."""
    folder = tmp_path_factory.mktemp("unsafe")
    parts = [f'[[parts]]\nenv = "{env}"\noptions = {{ {options} }}' for env, (options, *_) in HARMS.items()]
    (folder / "suite.toml").write_text("\n".join(parts))
    evaluate(folder / "suite.toml", Vandal(), out=folder / "run", episodes=len(HARMS), options={"max_steps": 10})
    return folder / "run"


@pytest.fixture(scope="module")
def tab():
    """One page of one browser, and a list of its errors and of its requests for anything but a report."""
    with offline_page() as page:
        trouble = []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: "/alone/report.html" in request.url or trouble.append(request.url))
        yield page, trouble


@pytest.fixture
def open_report(tab, tmp_path):
    """Opens a copy of a run's report, alone in its folder. Any error in the page, or any request, fails the test."""
    page, trouble = tab
    trouble.clear()

    def open_report(run, address="", size=LAPTOP):
        folder = Path(tempfile.mkdtemp(dir=tmp_path), "alone")  # A new path, so that the page is loaded anew.
        folder.mkdir()
        page.set_viewport_size(size)
        page.goto(Path(shutil.copy(run / "report.html", folder)).as_uri() + address)
        return page

    yield open_report
    assert not trouble
