"""A worker's first moments, run as a script by `Worker`.

This process enters new namespaces and forks. It stays behind as the supervisor, which ends the worker when the parent
dies or asks. The child is PID 1 of the new namespace, so when it ends the kernel takes all that it started.
"""

import contextlib
import importlib
import os
import resource
import select
import signal
import socket
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any, NoReturn

if __name__ == "__main__":
    # Stand in for the package's __init__: Gymnasium and NumPy cost memory, and their threads forbid unshare().
    sys.modules["netarena_gym"] = types.ModuleType("netarena_gym")
    sys.modules["netarena_gym"].__path__ = [os.path.dirname(os.path.dirname(os.path.abspath(__file__)))]

from netarena_gym.core.errors import EmulatorError, SetupError
from netarena_gym.sandbox import linux
from netarena_gym.sandbox.channel import Channel
from netarena_gym.sandbox.root import Root

_NAMESPACES = (
    linux.CLONE_NEWUSER
    | linux.CLONE_NEWNS
    | linux.CLONE_NEWNET
    | linux.CLONE_NEWPID
    | linux.CLONE_NEWIPC
    | linux.CLONE_NEWUTS
    | linux.CLONE_NEWCGROUP
)
_IDLE_AFTER_MILLISECONDS = 2  # The commands of one action follow each other sooner.


def _boot(channel: Channel, parent: int) -> Any:
    """Returns the service, in the worker. The supervisor never returns."""
    plan = channel.receive()
    sys.path[:] = plan["path"]
    module, _, name = plan["service"].partition(":")
    service = getattr(importlib.import_module(module), name)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    if plan["root"] is None:
        _fork_supervisor(parent)
        return service(**plan["arguments"])
    root = Root(**plan["root"])
    try:
        if os.geteuid() == 0:
            with contextlib.suppress(PermissionError):
                os.setgroups([])
        linux.unshare(_NAMESPACES)
        channel.send({"result": "unshared"})
        channel.receive()  # The parent has written our user and group maps.
        sources = root.open_sources()
        os.setresgid(0, 0, 0)
        os.setresuid(0, 0, 0)
        linux.prctl(linux.PR_SET_DUMPABLE, 1)  # Changing user closed /proc/PID to us.
        _fork_supervisor(parent)
        root.enter(sources)
    except FileNotFoundError as error:
        raise SetupError(f"The sandbox cannot be built: {error}") from None
    except OSError as error:
        channel.send({"refused": error.strerror})
        os._exit(1)
    return service(**plan["arguments"])


def _fork_supervisor(parent: int) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    if worker := os.fork():
        _supervise(worker, parent)
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    os.close(parent)


def _supervise(worker: int, parent: int) -> NoReturn:
    # Watching the socket would not do: the parent's forked children hold it open too.
    watched = select.poll()
    ending = os.pidfd_open(worker)
    for process in (parent, ending):
        watched.register(process, select.POLLIN)
    signal.signal(signal.SIGTERM, lambda *_: signal.pidfd_send_signal(ending, signal.SIGKILL))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    watched.poll()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.kill(worker, signal.SIGKILL)
    os.waitpid(worker, 0)
    os._exit(0)


def _attempt(channel: Channel, action: Callable[[], Any]) -> Any:
    """Run `action`. If it fails, tell the parent why and end: a worker's state is never half known."""
    try:
        return action()
    except (SetupError, EmulatorError) as error:
        report = {"setup" if isinstance(error, SetupError) else "died": str(error)}
    except Exception:
        report = {"died": traceback.format_exc()}
    with contextlib.suppress(OSError):
        channel.send(report)
    os._exit(1)


def _serve(channel: Channel, service: Any) -> None:
    channel.send({"result": "ready"})
    requests = select.poll()
    requests.register(channel.socket, select.POLLIN)
    while True:
        if hasattr(service, "idle") and not requests.poll(_IDLE_AFTER_MILLISECONDS):
            while service.idle() and not requests.poll(0):
                pass
        method, arguments = channel.receive()
        channel.send({"result": getattr(service, method)(**arguments)})


def _main(connection: int, parent: int) -> None:
    os.set_inheritable(connection, False)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If the parent ignores it, no child could be waited for.
    channel = Channel(socket.socket(fileno=connection))
    _attempt(channel, lambda: _serve(channel, _boot(channel, parent)))


if __name__ == "__main__":
    _main(int(sys.argv[1]), int(sys.argv[2]))
