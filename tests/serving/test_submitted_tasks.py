"""A task from a client is data: no text in it is opened, imported, compiled or run outside the sandbox."""

import contextlib
import json
import sys

import gymnasium as gym
import pytest

from netarena_gym import EmulatorError
from tests.support.served import entries

MARK = "bait7f3"
USES = (
    "open",
    "import",
    "compile",
    "exec",
    "subprocess.Popen",
    "socket.connect",
    "socket.getaddrinfo",
    "ctypes.dlopen",
)
_watches = []


def _note(event, arguments):
    if _watches and (event in USES or event.startswith(("os.", "shutil.", "glob."))) and MARK in repr(arguments):
        _watches[-1].append((event, arguments))


sys.addaudithook(_note)


@contextlib.contextmanager
def watching():
    _watches.append([])
    try:
        yield _watches[-1]
    finally:
        _watches.pop()


def texts(data, place=""):
    """Each text, keys too, with the field that it stands in."""
    if isinstance(data, str):
        yield place, data
    elif isinstance(data, list):
        for item in data:
            yield from texts(item, place)
    elif isinstance(data, dict):
        for key, value in data.items():
            yield f"{place}/keys", key
            yield from texts(value, place if key.isupper() else key)  # Environment variables are all one field.


def test_the_watch_sees_a_use(tmp_path):
    (tmp_path / MARK).write_text("not a model")
    with watching() as uses, pytest.raises(ValueError, match=MARK):
        gym.make("NetArena/CapacityPlanning-v0", model=tmp_path / MARK)
    assert uses


@pytest.mark.parametrize("seeds", [[0], pytest.param(range(1, 7), marks=pytest.mark.soak)], ids=["one", "more"])
@pytest.mark.parametrize("entry", entries("routing", "capacity", "buildout", "dynamic-routing"))
def test_no_text_of_a_task_is_used_on_the_host(entry, seeds, tmp_path):
    """A text is replaced wherever it stands, so that names still match. Whatever then runs sees only the sandbox."""
    trace = tmp_path / "ran"
    bait = f"/{MARK}\n\"'); open('{trace}', 'w') #\n$(touch {trace})\ninclude \"{trace}\""
    with gym.make(entry.id) as env, watching() as uses:
        for seed in seeds:
            task = env.unwrapped.generate(seed, {"level": 1 + seed % 3}).model_dump(mode="json")
            for text in set(dict(texts(task)).values()):
                forged = json.dumps(task).replace(json.dumps(text), json.dumps(bait))
                with contextlib.suppress(ValueError, LookupError, EmulatorError):
                    env.reset(options={"task": forged})
                    env.unwrapped.diagram()
                    env.unwrapped.solution()
                    env.step(env.unwrapped.idle_action)
        assert env.reset(options={"task": task})[1]["task_id"] == env.unwrapped.task.id
    assert not uses and not trace.exists()
