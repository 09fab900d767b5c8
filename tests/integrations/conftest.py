import asyncio
import socket
import threading

import pytest

from netarena_gym.core.env import NetArenaEnv
from netarena_gym.sandbox.worker import Worker
from tests.integrations.scripted import ScriptedModel, emulators
from tests.support import served
from tests.support.model_servers import scripted_server
from tests.support.processes import descendants, survivors


def pytest_configure():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise pytest.UsageError("these tests must have no route out: run them with `make integrations`")


@pytest.fixture(scope="session")
def endpoint():
    """One address for all tests, since Ray's actors outlive a test."""
    models = []
    with scripted_server(lambda *arguments: models[-1](*arguments)) as (url, requests):
        yield url, requests, models


@pytest.fixture
def model(endpoint):
    model = ScriptedModel()
    model.url, model.requests, models = endpoint
    model.requests.clear()
    models.append(model)
    return model


@pytest.fixture(autouse=True)
def nothing_blocks_or_is_left(monkeypatch, tmp_path):
    """No emulator is started, stepped or ended on an event loop's thread, and none outlives its test.

    Environments are kept from the garbage collector, which would otherwise end those that nobody has closed.
    """
    on_a_loop, kept = [], []

    def watched(method):
        def call(self, *arguments, **settings):
            kept.append(self)
            if asyncio._get_running_loop():
                on_a_loop.append(method.__qualname__)
            return method(self, *arguments, **settings)

        return call

    for owner, name in [(NetArenaEnv, "reset"), (NetArenaEnv, "step"), (Worker, "close")]:
        monkeypatch.setattr(owner, name, watched(getattr(owner, name)))
    monkeypatch.chdir(tmp_path)
    yield
    assert (on_a_loop, emulators()) == ([], [])


@pytest.fixture
def cancel_at_turn(model):
    """Run a coroutine, and cancel it while the model writes the reply of a turn."""
    released = threading.Event()

    async def cancelling(coroutine, turn):
        task, loop, running = asyncio.ensure_future(coroutine), asyncio.get_running_loop(), []

        def hang():
            running.extend(emulators())
            loop.call_soon_threadsafe(task.cancel)
            released.wait()

        model.on_turn[turn] = hang
        await asyncio.wait([task])
        assert running, task.exception()
        return task

    yield lambda coroutine, turn: asyncio.run(cancelling(coroutine, turn))
    released.set()


@pytest.fixture
def server(model, monkeypatch):
    """The address of a `netarena serve`, in which the test's episodes must run. It has a venv of its own too."""
    monkeypatch.setattr(served, "NETARENA", [served.CHECKOUT / ".venvs/server/bin/netarena"])
    running = set()
    with served.served() as (url, process):
        model.on_turn[0] = lambda: running.update((pid, pid in descendants(process.pid)) for pid in emulators())
        yield url
        assert running and all(is_served for _, is_served in running)
        assert not survivors(pid for pid, _ in running), "a session was left open"
