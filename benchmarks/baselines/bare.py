"""A routing lab's worker that can also spawn a command on a node with no sandbox, shell or monitor."""

import subprocess
import time

from netarena_gym.emulator.review.service import ReviewedService


class Service(ReviewedService):
    def time_bare(self, node, command):
        """The seconds of one spawn, measured here, so with no message to or from the caller."""
        self._network.namespaces[node].enter()
        start = time.perf_counter()
        subprocess.run(f"/bin/{command}".split(), capture_output=True, check=True)
        return time.perf_counter() - start
