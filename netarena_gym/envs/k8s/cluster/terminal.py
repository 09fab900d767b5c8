"""The caller's end of the agent's workstation, whose kubectl it answers."""

import json
import socket
from collections.abc import Callable
from typing import Any

from netarena_gym.core.world import Budget
from netarena_gym.envs.k8s.cluster.api import HttpResponse
from netarena_gym.envs.k8s.cluster.lease import Lease
from netarena_gym.envs.k8s.cluster.listener import HttpRequest, serving
from netarena_gym.envs.k8s.cluster.normaliser import AGENT
from netarena_gym.envs.k8s.cluster.workstation import API_ADDRESS
from netarena_gym.sandbox.host import find_programs
from netarena_gym.sandbox.toolbox import shell_root
from netarena_gym.sandbox.worker import Worker


class Terminal:
    """A sandboxed worker with the agent's shell, and the listening socket that its kubectl takes for the API server.

    Args:
        service: the worker's class, which is a `Workstation`, as `"module:Class"`.
        kubectl: the program's path.
        descriptors: further file descriptors for the class, by the names of its arguments.
    """

    def __init__(self, service: str, kubectl: str, **descriptors: int) -> None:
        root = shell_root({"kubectl": kubectl, **find_programs({"jq": "jq"})})
        self._lease = Lease()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            shared = {"parent_socket": theirs.fileno(), "lease": self._lease.descriptor, **descriptors}
            self.worker = Worker(service, root, shared, pass_fds=list(shared.values()))
            self._api_socket = socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])
        self._api_socket.set_inheritable(False)
        self._api_socket.setblocking(False)

    def reset(self, namespace: str) -> None:
        """Empty the shell's home folder, and make `namespace` kubectl's default."""
        self.worker.call("reset_shell", kubeconfig=_kubeconfig(namespace))

    def run(self, script: str, budget: Budget, answer: Callable[[HttpRequest], HttpResponse]) -> Any:
        """Run a script, whose requests go to `answer`. Return its `output`, `seconds` and count of `commands`."""
        with serving(self._api_socket, answer, self._lease):
            return self.worker.call("run", script=script, seconds=budget.seconds, commands=budget.commands)

    def close(self) -> None:
        """End the worker."""
        self.worker.close()
        self._api_socket.close()
        self._lease.close()


def _kubeconfig(namespace: str) -> str:
    """Return the agent's kubeconfig. It holds no credentials: the gateway adds them, outside the sandbox."""
    context = {"cluster": "cluster", "user": AGENT, "namespace": namespace}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "cluster", "cluster": {"server": "http://{}:{}".format(*API_ADDRESS)}}],
        "users": [{"name": AGENT, "user": {}}],
        "contexts": [{"name": AGENT, "context": context}],
        "current-context": AGENT,
    }
    return json.dumps(config)
