"""The smallest service that runs a shell, for testing the sandbox apart from any environment."""

import os

from netarena_gym.sandbox.jail import Limits
from netarena_gym.sandbox.monitor import SyscallMonitor
from netarena_gym.sandbox.shell import Shell


class ShellService:
    def __init__(self, hold_writes=False):
        self.shell = Shell(Limits(hold_writes=hold_writes))
        self.network = os.open("/proc/self/ns/net", os.O_RDONLY)

    def run(self, script, node="n1", seconds=10):
        monitor = SyscallMonitor(allowance=16)
        result = self.shell.run(script, node=node, network=self.network, seconds=seconds, monitor=monitor)
        return {"output": result.output, "commands": monitor.commands}

    def fail(self):
        raise ZeroDivisionError("a bug in the service")
