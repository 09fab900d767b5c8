"""The program of a host process, which runs environments for its parent, each in a thread of its own."""

import contextlib
import os
import pickle
import select
import socket
import sys
import threading
import traceback
from multiprocessing.connection import Connection

from netarena_gym.envs import registry


def _serve(connection: Connection) -> None:
    """Make the environment that the first message names, and answer calls to it until the connection ends."""
    with connection, contextlib.ExitStack() as stack, contextlib.suppress(EOFError, ConnectionError):
        env = None
        while True:
            method, arguments, options = connection.recv()
            try:
                if env is None:
                    env = stack.enter_context(registry.make(*arguments, **options)).unwrapped
                    answer = pickle.dumps((None, None))
                else:
                    answer = pickle.dumps((getattr(env, method)(*arguments, **options), None))
            except Exception as error:
                answer = _packed(error)
            connection.send_bytes(answer)


def _packed(error: Exception) -> bytes:
    """Return the answer that has the parent raise an error, with its traceback as a note."""
    error.add_note(f"In a host process:\n{traceback.format_exc()}")
    try:
        pickle.loads(answer := pickle.dumps((None, error)))
    except Exception:  # Its class takes other arguments than those that it stores.
        base = next(each for each in type(error).__mro__ if each.__module__ == "builtins")
        return pickle.dumps((None, base(str(error))))
    return answer


def _main(control: socket.socket, parent: int) -> None:
    """Serve each connection that arrives on `control`, until that ends. `parent` is a pidfd of the parent."""
    events = select.poll()
    events.register(control, select.POLLIN)
    events.register(parent, select.POLLIN)
    while parent not in dict(events.poll()) and (message := socket.recv_fds(control, 1, 1))[0]:
        for descriptor in message[1]:  # There is none if this process is out of them, and the parent then sees an end.
            os.set_inheritable(descriptor, False)
            threading.Thread(target=_serve, args=(Connection(descriptor),), daemon=True).start()


if __name__ == "__main__":
    _main(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]))
