"""Every released name, parameter, option and flag is still there. More may be added, if they are optional."""

import json

import pytest

from tests.release.surface import surface
from tests.release.transcripts import RELEASES


@pytest.fixture(scope="module")
def now():
    return json.loads(json.dumps(surface()))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def released(request):
    return json.loads((request.param / "surface.json").read_bytes())


def test_calls_keep_working(now, released):
    assert released["names"].keys() - now["names"].keys() == set()
    for name, before in released["names"].items():
        if before is not None:
            after = now["names"][name]
            positional = [each for each in before if each[1].startswith("positional")]
            assert after[: len(positional)] == positional, name
            # No caller can tell what `*args` and `**kwargs` are called.
            lost = [each for each in before if each not in after]
            assert [each for each in lost if each[1] not in {kind for _, kind, _ in after if "var" in kind}] == [], name
            added = [each for each in after if each not in before and not each[1].startswith("var")]
            assert [each for each in added if each[2] == "required"] == [], name


def test_names_keep_their_ids_options_and_kinds(now, released):
    for name, before in released["environments"].items():
        after = now["environments"][name]
        assert after["id"] == before["id"]
        assert {option: after["options"][option] for option in before["options"]} == before["options"]
        assert set(before["kinds"]) <= set(after["kinds"])


def test_command_lines_keep_working(now, released):
    for name, before in released["commands"].items():
        after = now["commands"][name]
        assert before.items() <= after.items(), name
        assert [flag for flag in after.keys() - before.keys() if after[flag] == "required"] == [], name
