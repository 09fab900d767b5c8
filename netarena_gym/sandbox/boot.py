"""The script that `Worker` runs to start a worker process.

This process enters new namespaces and forks. It stays behind as the supervisor, which ends the worker when the parent
(the user's process) dies or asks for that. The child is the worker. It is PID 1 of the new PID namespace, so when it
ends, the kernel kills all that it started.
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
from typing import Any, NoReturn

if __name__ == "__main__":
    # Stand in for the package's __init__: Gymnasium and NumPy cost memory, and their threads forbid unshare().
    sys.modules["netarena_gym"] = types.ModuleType("netarena_gym")
    sys.modules["netarena_gym"].__path__ = [os.path.dirname(os.path.dirname(os.path.abspath(__file__)))]

from netarena_gym.core.errors import EmulatorError, SetupError
from netarena_gym.core.shortages import descriptor_shortage
from netarena_gym.sandbox import linux
from netarena_gym.sandbox.channel import Channel
from netarena_gym.sandbox.root import Root

_IDLE_AFTER_MILLISECONDS = 2  # Longer than the pause between two commands of one action.


def _boot(channel: Channel, parent: int) -> Any:
    """Enter the namespaces and fork. In the worker, return the service: the object whose methods the parent calls.

    In the supervisor, it never returns. `parent` is a pidfd of the user's process.
    """
    config = channel.receive()
    sys.path[:] = config["path"]
    module, _, name = config["service"].partition(":")
    service = getattr(importlib.import_module(module), name)
    for late in ("array", "unicodedata"):  # `socket` and `traceback` import these at first use, with no files in sight.
        importlib.import_module(late)
    max_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))
    if config["root"] is None:
        _fork_supervisor(parent)
        return service(**config["arguments"])
    root = Root(**config["root"])
    try:
        if os.geteuid() == 0:
            with contextlib.suppress(PermissionError):
                os.setgroups([])
        linux.unshare(linux.WORKER_NAMESPACES)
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
    return service(**config["arguments"])


def _fork_supervisor(parent: int) -> None:
    """Fork, and return in the child, which is the worker. The calling process becomes its supervisor."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    if worker := os.fork():
        _supervise(worker, parent)
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    os.close(parent)


def _supervise(worker: int, parent: int) -> NoReturn:
    """Wait until the worker or the parent ends, or SIGTERM arrives. Then kill the worker and exit."""
    # Watching the socket would not do: the parent's forked children hold it open too.
    watched = select.poll()
    pidfd = linux.pidfd_open(worker)
    for process in (parent, pidfd):
        watched.register(process, select.POLLIN)
    signal.signal(signal.SIGTERM, lambda *_: linux.pidfd_send_signal(pidfd, signal.SIGKILL))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    watched.poll()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.kill(worker, signal.SIGKILL)
    os.waitpid(worker, 0)
    os._exit(0)


def _serve(channel: Channel, service: Any) -> NoReturn:
    """Answer the parent's method calls, and call the service's `idle()`, if it has one, between them."""
    channel.send({"result": "ready"})
    requests = select.poll()
    requests.register(channel.socket, select.POLLIN)
    while True:
        if hasattr(service, "idle") and not requests.poll(_IDLE_AFTER_MILLISECONDS):
            while service.idle() and not requests.poll(0):
                pass
        method, arguments = channel.receive()
        channel.send({"result": getattr(service, method)(**arguments)})


def _main(connection: int, parent: int) -> NoReturn:
    """Start the service and serve it. On any failure, report the cause and exit, since its state is then unknown."""
    os.set_inheritable(connection, False)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If the parent ignores it, no child could be waited for.
    channel = Channel(socket.socket(fileno=connection))
    try:
        _serve(channel, _boot(channel, parent))
    except Exception as error:
        cause = descriptor_shortage(error) or error
        if isinstance(cause, SetupError):
            report = {"setup": str(cause)}
        else:
            report = {"died": str(error) if isinstance(error, EmulatorError) else traceback.format_exc()}
    with contextlib.suppress(OSError):
        channel.send(report)
    os._exit(1)


if __name__ == "__main__":
    _main(int(sys.argv[1]), int(sys.argv[2]))
