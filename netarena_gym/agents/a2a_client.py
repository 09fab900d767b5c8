"""The agent `a2a:URL`: a client of the Agent2Agent protocol, version 1 or 0.3.

Each turn is sent as a new A2A context that holds the whole episode so far. So a server that remembers nothing can play,
and one that does remember is not confused by a retried request.
"""

import asyncio
import functools
import json
import ssl
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from netarena_gym.agents.base import EndpointError
from netarena_gym.agents.chat import ChatAgent
from netarena_gym.agents.endpoint import CONNECT_SECONDS, Endpoint, ModelStoppedError, TransientError
from netarena_gym.agents.settings import ConnectionSettings, PromptSettings
from netarena_gym.core.extras import require_extra
from netarena_gym.core.messages import Messages, Reply

if TYPE_CHECKING:
    from a2a.types import AgentCard, Part, StreamResponse, Task

_POLL_SECONDS = 0.25
_HEADINGS = {"assistant": "[You replied]", "user": "[The environment answered]"}


@functools.cache
def _certificates() -> ssl.SSLContext:
    """Load the TLS certificates and the client's modules, once for each process, since both are slow to load.

    The result is kept out of the agent, which may be pickled and sent to another process.
    """
    import a2a.client  # noqa: F401
    import httpx

    return httpx.create_ssl_context()


class A2ASettings(PromptSettings, ConnectionSettings):
    """The settings of an `a2a:` agent. There are none for sampling, which the server controls."""

    tools: Literal[False] = Field(default=False, exclude=True)
    """The protocol has no way to offer a tool."""


class A2AAgent(ChatAgent):
    """An agent on an Agent2Agent server, which is sent the chat as one text with headings.

    Args:
        url: the server's address, or that of its agent card.
        settings: the fields of `A2ASettings`.
    """

    settings_type = A2ASettings
    settings: A2ASettings
    workers = 4

    def __init__(self, url: str, **settings: Any) -> None:
        super().__init__("a2a", **settings)
        require_extra("a2a", "a2a")
        self._url = url.removesuffix("/.well-known/agent-card.json")
        self._endpoint = Endpoint(self._url, "A2A_API_KEY", self.settings)
        self.name = f"a2a:{self._endpoint.shown}"
        _certificates()  # Loaded here, so that the first turn's time does not include it.
        self._card: AgentCard | None = None

    def complete(self, messages: Messages, seed: int) -> Reply:
        """Send the chat to the server as one text, and return its answer. The seed is not used."""
        self._refuse_if_too_long(messages)
        opening = 2 if messages[0]["role"] == "system" else 1
        steps = (f"{_HEADINGS[each['role']]}\n{each['content']}" for each in messages[opening:])
        text = "\n\n".join([*(each["content"] for each in messages[:opening]), *steps])
        return self._endpoint.call(lambda: self._request(text))

    def _request(self, text: str) -> Reply:
        """Ask the server once, and translate its client's errors into those that `Endpoint.call` acts on."""
        import httpx
        from a2a.utils.errors import A2AError, InternalError

        try:
            if _inside_event_loop():  # As in a notebook.
                with ThreadPoolExecutor(1) as thread:
                    return thread.submit(asyncio.run, self._ask(text)).result()
            return asyncio.run(self._ask(text))
        except TimeoutError:
            raise TransientError(f"no reply within {self.settings.timeout:g} s") from None
        except (A2AError, ValueError) as error:
            cause = error.__cause__
            if isinstance(cause, httpx.HTTPStatusError):
                answer = cause.response
                raise self._endpoint.refusal(
                    answer.status_code, answer.text, answer.headers.get("retry-after")
                ) from None
            if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
                raise self._endpoint.unreachable(f"{cause.request.url.netloc.decode()}: {cause}") from None
            if blamed := self._endpoint.error_of_the_chat(str(error), 500 if isinstance(error, InternalError) else 400):
                raise blamed from None
            if isinstance(cause, httpx.TransportError) or isinstance(error, InternalError):
                raise TransientError(str(error)) from None
            raise self._endpoint.unusable(str(error)) from None

    async def _ask(self, text: str) -> Reply:
        """Send `text` as a new message and return the answer, polling for it if the server starts a task."""
        import httpx
        from a2a.client import A2ACardResolver, ClientConfig, create_client
        from a2a.helpers import new_text_message
        from a2a.types import GetTaskRequest, Role, SendMessageRequest, Task, TaskState

        headers = {"authorization": f"Bearer {self._endpoint.key}"} if self._endpoint.key else {}
        headers |= self._endpoint.headers
        timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
        http = httpx.AsyncClient(headers=headers, timeout=timeout, verify=_certificates())
        async with asyncio.timeout(self.settings.timeout), http:
            self._card = self._card or await A2ACardResolver(http, self._url).get_agent_card()
            bindings = ["JSONRPC", "HTTP+JSON"]
            config = ClientConfig(streaming=True, httpx_client=http, supported_protocol_bindings=bindings)
            client = await create_client(self._card, config)
            request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))
            task = Task()
            async for event in client.send_message(request):
                if event.HasField("message"):
                    return _reply([event.message.parts], "\n")
                _apply(event, task)
            while task.status.state in (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING):
                await asyncio.sleep(_POLL_SECONDS)
                task = await client.get_task(GetTaskRequest(id=task.id))
            return self._result(task)

    def _result(self, task: "Task") -> Reply:
        """Return the reply in an A2A task that has stopped, or raise the error that its failure stands for."""
        from a2a.types import TaskState

        remark = _reply([task.status.message.parts], "\n")
        if task.status.state in (TaskState.TASK_STATE_COMPLETED, TaskState.TASK_STATE_INPUT_REQUIRED):
            reply = _reply((artifact.parts for artifact in task.artifacts), "")
            return reply if reply.text else remark
        if error := self._endpoint.error_of_the_chat(remark.text):
            raise error
        if task.status.state == TaskState.TASK_STATE_REJECTED:
            raise ModelStoppedError(self._endpoint.quote(remark.text), "refusal")
        state = TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()
        raise EndpointError(f"{self._endpoint.shown} ended its task as {state}: {self._endpoint.quote(remark.text)}")


def _apply(event: "StreamResponse", task: "Task") -> None:
    """Bring a task up to date with one event. A chunk extends or replaces the artifact that has its ID."""
    if event.HasField("task"):
        task.CopyFrom(event.task)
    elif event.HasField("status_update"):
        task.id = event.status_update.task_id
        task.status.CopyFrom(event.status_update.status)
    elif event.HasField("artifact_update"):
        chunk = event.artifact_update.artifact
        artifact = next((each for each in task.artifacts if each.artifact_id == chunk.artifact_id), None)
        artifact = task.artifacts.add(artifact_id=chunk.artifact_id) if artifact is None else artifact
        if not event.artifact_update.append:
            del artifact.parts[:]
            for part in chunk.parts[:-1]:  # Parts that come together are no pieces of one line.
                if part.HasField("text") and not part.text.endswith("\n"):
                    part.text += "\n"
        artifact.parts.extend(chunk.parts)


def _reply(groups: "Iterable[Iterable[Part]]", separator: str) -> Reply:
    """Join groups of parts into a reply, each group on a line of its own, with `separator` between a group's texts.

    Structured data becomes JSON. A part that its metadata calls a thought, as Google's ADK does, is reasoning.
    """
    from google.protobuf.json_format import MessageToDict

    answer, thoughts = [], []
    for parts in groups:
        texts: dict[bool, list[str]] = {False: [], True: []}
        for part in parts:
            is_thought = any(name.endswith("thought") and value for name, value in part.metadata.items())
            text = f"\n{json.dumps(MessageToDict(part.data))}\n" if part.HasField("data") else part.text
            texts[is_thought].append(text)
        answer.append(separator.join(texts[False]).strip("\n"))
        thoughts.append(separator.join(texts[True]))
    return Reply("\n".join(filter(None, answer)), reasoning="\n".join(filter(None, thoughts)) or None)


def _inside_event_loop() -> bool:
    """Return whether this thread is already running an asyncio event loop."""
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False
