"""The service that runs the agent's Python inside the sandbox. It never learns the request or its answer."""

import __future__

import ast
import contextlib
import functools
import importlib
import json
import linecache
import signal
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeGuard

import networkx as nx

from netarena_gym.core.limits import ACTION_SECONDS
from netarena_gym.envs.capacity.workspace import Workspace, plain
from netarena_gym.sandbox.confinement import FILE_MIB, MEMORY_MIB
from netarena_gym.sandbox.fork_server import ForkServer

# Loaded once, so that no step pays for them. Some need a shared library, which a step cannot open.
for _module in ("copy", "decimal", "fractions", "hashlib", "pprint", "random", "statistics", "unicodedata"):
    importlib.import_module(_module)

_FILE = "<step>"
_PAPER_FUNCTION = "process_graph"  # What the agents of the NetArena paper define, in place of calling submit().
_MAX_FRAMES = 8
_MAX_MESSAGE = 1000
_RESERVE_BYTES = 4 * 2**20


class Interpreter(ForkServer):
    """A fork server that holds the task's first graph, and runs each step's code in a child."""

    _workspace: Workspace

    def load(self, **columns: Any) -> None:
        """Build the graph of a new task, from the result of `messages.columns`."""
        self.__dict__.pop("_workspace", None)  # Two graphs at once would double the memory.
        self._workspace = Workspace(**columns)

    def handle(self, request: bytes) -> NoReturn:
        """Apply the earlier steps' edits (the patch) to the graph, and run this step's code."""
        message = json.loads(request)
        self._workspace.apply(message["patch"])
        _StepRunner(self._workspace, self.reply).run(message["code"])


class _OutOfTimeError(BaseException):
    """Raised in the agent's code when its time is up. `except Exception` does not catch it, so such a loop ends."""


class _StepRunner:
    """Runs one step's code in the confined child, and replies with the graph's changes or with the error.

    Args:
        workspace: The agent's graph, with the record of its first state.
        reply: Sends the step's result to the parent, and ends this process.
    """

    def __init__(self, workspace: Workspace, reply: Callable[[bytes], NoReturn]) -> None:
        self._workspace, self._reply = workspace, reply
        self._output = open(1, "w", encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
        self._results: list[Any] = []

        def submit(answer: object = None) -> NoReturn:
            """End the episode, with `answer` if the request asks a question."""
            self._finish(self._graph, submitted=True, answer=None if answer is self._graph else answer)

        self._scope: dict[str, Any] = {"__name__": "__main__", "graph": workspace.graph, "nx": nx, "submit": submit}

    def run(self, code: str) -> NoReturn:
        """Run `code`, and send the reply."""
        sys.stdout = sys.stderr = self._output
        linecache.cache[_FILE] = (len(code), None, [line + "\n" for line in code.split("\n")], _FILE)
        reserve = bytes(_RESERVE_BYTES)  # Freed on failure, so that a MemoryError can still be reported.
        try:
            signal.signal(signal.SIGALRM, _run_out_of_time)
            self._execute(ast.parse(code, _FILE))
        except BaseException as error:
            del reserve
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            self._send({"error": _explain(error)})

    def _execute(self, module: ast.Module) -> NoReturn:
        """Run the code, and then `process_graph` if the code defines it.

        Statements run one by one, so that a last expression's value is shown as in a notebook, and so that
        `process_graph` is wrapped before the code can call it.
        """
        whole = compile(module, _FILE, "exec")  # This raises the errors that parsing misses, before any code runs.
        flags = whole.co_flags & __future__.annotations.compiler_flag
        for statement in module.body:
            if statement is module.body[-1] and isinstance(statement, ast.Expr):
                value = eval(compile(ast.Expression(statement.value), _FILE, "eval"), self._scope)
                if value is not None and not self._results:
                    print(repr(value))
            else:
                exec(compile(ast.Module([statement], []), _FILE, "exec", flags), self._scope)
            if isinstance(statement, ast.FunctionDef) and statement.name == _PAPER_FUNCTION:
                self._scope[_PAPER_FUNCTION] = self._recording_results(self._scope[_PAPER_FUNCTION])
        if callable(self._scope.get(_PAPER_FUNCTION)):
            self._submit_result(self._results[-1] if self._results else self._scope[_PAPER_FUNCTION](self._graph))
        self._finish(self._graph, submitted=False, answer=None)

    @property
    def _graph(self) -> Any:
        """Whatever the name `graph` refers to at present in the agent's code."""
        return self._scope.get("graph")

    def _recording_results(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap `process_graph` so that its results on `graph` are recorded.

        If the code calls the function itself, that result is submitted. A second call would make its changes twice.
        """

        @functools.wraps(function)
        def watched(*arguments: Any, **named: Any) -> Any:
            """Call the function, and record its result if it was given the graph."""
            result = function(*arguments, **named)
            if any(argument is self._graph for argument in (*arguments, *named.values())):
                self._results.append(result)
            return result

        return watched

    def _submit_result(self, result: Any) -> NoReturn:
        """Submit the answer and the graph in what `process_graph` returned."""
        if isinstance(result, str):
            with contextlib.suppress(ValueError):
                result = json.loads(result)
        if not isinstance(result, Mapping) or not result.keys() & {"data", "updated_graph"}:
            raise TypeError(f"{_PAPER_FUNCTION} must return a dict with the keys type, data and updated_graph")
        data, graph = result.get("data"), result.get("updated_graph")
        if isinstance(data, nx.Graph) or (result.get("type") == "graph" and _is_node_link_data(data)):
            data, graph = None, data if graph is None else graph
        if _is_node_link_data(graph):
            graph = nx.node_link_graph(graph, True, False, edges="links" if "links" in graph else "edges")
        self._finish(self._graph if graph is None else graph, submitted=True, answer=data)

    def _finish(self, graph: Any, submitted: bool, answer: object) -> NoReturn:
        """End the step by sending the patch for `graph`, and the answer."""
        answer = plain(answer, "the answer")  # Before the patch, since a generator may still edit the graph.
        self._send({"patch": self._workspace.patch_for(graph), "submitted": submitted, "answer": answer})

    def _send(self, reply: Mapping[str, Any]) -> NoReturn:
        """Flush what the code printed, send `reply` as JSON, and exit."""
        message = json.dumps(reply, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        if len(message) > FILE_MIB * 2**20:
            raise ValueError(f"the answer and the changes to the graph take more than {FILE_MIB} MiB")
        with contextlib.suppress(ValueError, OSError):  # The code may have closed it.
            self._output.flush()
        self._reply(message)


def _is_node_link_data(value: object) -> TypeGuard[Mapping[str, Any]]:
    """Return whether `value` looks like a graph in networkx's node-link format."""
    return isinstance(value, Mapping) and "nodes" in value and ("links" in value or "edges" in value)


def _run_out_of_time(*_: object) -> None:
    """Interrupt the agent's code before it would be killed, to show where it was. This is the handler of SIGALRM."""
    raise _OutOfTimeError


def _explain(error: BaseException) -> str:
    """Describe an error with a traceback of the agent's own lines alone, which reads the same on every machine."""
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == _FILE]
    frames = [f"  line {line}: {linecache.getline(_FILE, line or 0).strip()[:200]}\n" for line in lines[-_MAX_FRAMES:]]
    if len(lines) > _MAX_FRAMES:
        frames = ["  ...\n", *dict.fromkeys(frames)]
    if isinstance(error, _OutOfTimeError):
        cause = f"TimeoutError: a step may take {ACTION_SECONDS:g} s"
    elif isinstance(error, MemoryError):
        cause = f"MemoryError: a step may use {MEMORY_MIB} MiB"
    elif isinstance(error, SystemExit):
        cause = "SystemExit: the code exited; let it run to its end, or call submit()"
    else:
        cause = "".join(traceback.format_exception_only(error)).rstrip()[:_MAX_MESSAGE]
    return "".join(["Traceback (most recent call last):\n", *frames, cause]) if frames else cause
