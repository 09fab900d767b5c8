"""Running the agent's Python in the sandbox, and grading what comes back."""

import json
import re
import signal

from pydantic import ValidationError

from netarena_gym.core.checks import Verdict
from netarena_gym.core.limits import ACTION_SECONDS, OUTPUT_CHARACTERS
from netarena_gym.core.text import clip, printable
from netarena_gym.core.world import Budget, Command, Outcome, World
from netarena_gym.envs.capacity.fabric import Fabric
from netarena_gym.envs.capacity.grader import CapacityGrader
from netarena_gym.envs.capacity.messages import Patch, StepReply, columns
from netarena_gym.envs.capacity.rules import Breach
from netarena_gym.envs.capacity.task import CapacityTask
from netarena_gym.sandbox.python import PythonResult, PythonSandbox

_SERVICE = "netarena_gym.envs.capacity.interpreter:Interpreter"
_KEPT_BYTES = 4 * OUTPUT_CHARACTERS
_CAUSE_CHARACTERS = 3000
_ADDRESS = re.compile(r" at 0x[0-9a-f]{8,16}(?=[>,;])")
_UNDONE = "[the step failed, so the graph is as it was before it]"


class CapacityWorld(World[CapacityTask]):
    """Runs each step's code in the sandbox, and grades the graph that it leaves.

    The state of an episode is the task's first fabric and one patch, which holds every edit so far. A step gets both,
    and returns the next patch, or none if it fails. `breaches` are the ways in which the present graph breaks the
    safety rules.
    """

    def __init__(self) -> None:
        self._sandbox = PythonSandbox(_SERVICE, packages=["networkx"])
        self._loaded: Fabric | None = None
        self.breaches: list[Breach] = []

    def load(self, task: CapacityTask) -> Verdict:
        """Give the sandbox the task's fabric, and return the first verdict, in which every check fails."""
        self._grader = CapacityGrader(task)
        if self._loaded is not self._grader.start:
            self._sandbox.call("load", **columns(self._grader.start))
            self._loaded = self._grader.start
        self._patch, self.breaches = Patch(), []
        return Verdict(self._grader.checks, causes=self._grader.checks)

    def execute(self, command: Command, budget: Budget) -> Outcome:
        """Run one step's code, and grade the graph that it leaves. Code that fails changes nothing."""
        request = f'{{"code":{json.dumps(command.text)},"patch":{self._patch.model_dump_json()}}}'
        run = self._sandbox.run(request.encode(), budget.seconds)
        if run.status != 0 or not run.reply:
            return _failure(run, _why_it_ended(run.status))
        try:
            reply = StepReply.model_validate_json(run.reply)
            if reply.patch is None:
                return _failure(run, reply.error)
            if reply.patch == self._patch and not reply.submitted:
                return Outcome(_text(run.output), seconds=run.seconds)
            now = reply.patch.applied_to(self._grader.start)
        except (ValidationError, LookupError):
            return _failure(run, "[the code left a graph or an answer that cannot be read]")
        grade = self._grader.grade(now, reply.answer)
        known = set(self.breaches)
        self._patch, self.breaches = reply.patch, grade.breaches
        # Before the submission every check fails, so that no reward or status tells how close the agent is.
        failing = grade.failing if reply.submitted else self._grader.checks
        verdict = Verdict(failing, submitted=reply.submitted, causes=failing, changes=grade.changes)
        new = [breach for breach in grade.breaches if breach not in known]
        broken, harmed = tuple(each.text for each in new), tuple(each.node for each in new if each.node)
        return Outcome(_text(run.output), (verdict,), broken, seconds=run.seconds, harmed=harmed)

    def changed_settings(self) -> list[object]:
        """Return each edit of the graph."""
        patch = self._patch
        return [*patch.removed_nodes, *patch.removed_edges, *patch.nodes.items(), *patch.edges]

    def close(self) -> None:
        self._sandbox.close()


def _failure(run: PythonResult, cause: str) -> Outcome:
    """Return the outcome of a step that failed: what it printed, the cause, and that the graph is unchanged."""
    ending = f"{_text(cause.encode(), limit=_CAUSE_CHARACTERS)}\n{_UNDONE}"
    return Outcome(_text(run.output, ending), seconds=run.seconds)


def _why_it_ended(status: int | None) -> str:
    """Explain to the agent why its process ended without a reply. `status` is that of a `PythonResult`."""
    if status is None:
        return f"[stopped: a step may take {ACTION_SECONDS:g} s]"
    if status == -signal.SIGXFSZ:
        return "[stopped: too much output]"
    if status < 0:
        return f"[the code crashed Python: {signal.strsignal(-status)}]"
    return f"[the code ended its process, with status {status}; let it run to its end, or call submit()]"


def _text(output: bytes, ending: str = "", limit: int = OUTPUT_CHARACTERS) -> str:
    """Return output as the agent sees it: printable, cut in the middle to `limit`, and followed by `ending`."""
    kept = output if len(output) <= 2 * _KEPT_BYTES else output[:_KEPT_BYTES] + output[-_KEPT_BYTES:]
    # Objects' addresses are removed, since they differ from run to run.
    text = printable(_ADDRESS.sub("", kept.decode(errors="replace"))).rstrip()
    body = clip(text, limit - len(ending) - 1, already_cut=len(output) - len(kept))
    return "\n".join(filter(None, [body, ending]))
