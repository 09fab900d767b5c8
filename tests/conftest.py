import gc
import os

import pytest
from hypothesis import settings

from tests.support.host_parts import missing_part

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


# Workers take whole files in this order. A long file that came last would leave the other workers idle.
LONG_FILES = (
    "tests/release/test_transcripts.py",
    "tests/agents/test_real_model.py",
    "tests/training/test_recipes.py",
    "tests/evaluation/test_ray.py",
)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.nodeid.partition("::")[0] not in LONG_FILES)


def pytest_collection_finish():
    """Collecting imports torch and much else, which every full garbage collection would go through again."""
    gc.freeze()


def judged(node, report):
    """A failure for want of a part of the host is a skip. CI has every part, so there a skip is a failure."""
    if os.environ.get("CI"):
        if report.skipped:
            report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    elif report.failed and (reason := missing_part(node, report.longreprtext + report.capstderr)):
        report.outcome, report.longrepr = "skipped", (str(node.path), 1, reason)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return judged(item, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return judged(collector, (yield))


@pytest.fixture(scope="session")
def shared_server():
    """One `netarena serve` with its default settings."""
    from tests.support.served import served

    with served() as server:
        yield server


@pytest.fixture(scope="session")
def data_runs(tmp_path_factory):
    """A folder with runs of one task by a plain oracle, by one with reasons and mistakes, and by a vandal."""
    from tests.support.demonstrations import make_runs

    return make_runs(tmp_path_factory.mktemp("data"))
