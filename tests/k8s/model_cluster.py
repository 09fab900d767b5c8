"""The environment with the real graders, loop and reward, but with a cluster that is only data, for long sweeps."""

import yaml

from netarena_gym.core.world import Outcome, World
from netarena_gym.envs.k8s.env import K8sEnv
from netarena_gym.envs.k8s.grader import K8sGrader
from netarena_gym.envs.k8s.model.application import Service
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s.oracle import repair
from netarena_gym.envs.k8s.strict.grader import StrictGrader

KINDS = {"NetworkPolicy": NetworkPolicy, "Service": Service}


class ModelCluster(World):
    """Runs one command an action: a read, which prints nothing, a write of whole objects, or an oracle's repair."""

    def load(self, task):
        self.grader = K8sGrader(task.app, task.faults)
        self.strict = StrictGrader(task, self.grader)
        self.app = task.broken
        self._repairs = {repair(fault, task.app.home): fault for fault in task.faults if fault.wrong}
        return self._grade()

    def execute(self, command, budget):
        text = command.text.strip()
        if text.startswith("kubectl get"):
            return Outcome("")
        if fault := self._repairs.get(text):
            self.app = self.app.replacing(fault.wrong, fault.right)
        elif text.startswith("kubectl delete netpol -n"):
            (deleted,) = (each for each in self.app.policies if [each.namespace, each.name] == text.split()[-2:])
            self.app = self.app.replacing(deleted, None)
        else:
            for document in yaml.load_all(text.split("\n", 1)[1].removesuffix("EOF"), yaml.CSafeLoader):
                for each in document.get("items", [document]):
                    new = KINDS[each["kind"]].read(
                        each["metadata"]["namespace"], each["metadata"]["name"], each["spec"]
                    )
                    self.app = self.app.replacing(new, new)
        return Outcome("", (self._grade(),))

    def close(self):
        pass

    def _grade(self):
        now = self.grader.assess(self.app.policies, self.app.services)
        return self.strict.completed(self.grader.verdict(now), now, self.app.services)


class ModelEnv(K8sEnv):
    def _make_world(self):
        self._cluster = ModelCluster()
        return self._cluster
