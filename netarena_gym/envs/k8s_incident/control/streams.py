"""The two requests that outlast their response's head: `kubectl exec`, which is a WebSocket, and a watch."""

import json
from collections.abc import Callable, Iterator

from websockets.frames import Frame, Opcode
from websockets.protocol import Protocol, Side
from websockets.utils import accept_key

from netarena_gym.envs.k8s.cluster.api import Takeover
from netarena_gym.envs.k8s_incident.backends import ExecResult
from netarena_gym.envs.k8s_incident.dataplane.shell import MAX_INPUT_BYTES

EXEC_PROTOCOL = "v5.channel.k8s.io"

_INPUT, _OUTPUT, _ERRORS, _STATUS, _CLOSE = (bytes([channel]) for channel in (0, 1, 2, 3, 255))
_FRAME_BYTES = 16 * 1024  # kubectl refuses a message of more than 33 KiB.


def hold_watch(stream: Takeover) -> None:
    """Answer a watch with no event, until the client leaves. `rollout status` and `wait` open one, and need none."""
    stream.connection.sendall(
        b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    stream.reader.read(1)


def serve_exec(stream: Takeover, key: str, has_input: bool, run: Callable[[bytes], ExecResult]) -> None:
    """Accept the WebSocket of a `kubectl exec`, read all of its input, run its program, and send the result.

    Each message starts with a byte that names its channel. `key` is the request's `Sec-WebSocket-Key`.
    """
    headers = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": accept_key(key)}
    lines = (f"{name}: {value}\r\n" for name, value in {**headers, "Sec-WebSocket-Protocol": EXEC_PROTOCOL}.items())
    stream.connection.sendall(f"HTTP/1.1 101 Switching Protocols\r\n{''.join(lines)}\r\n".encode())
    socket = Protocol(Side.SERVER)
    given = _read_input(stream, socket) if has_input else b""
    if given is None:
        return
    too_much = f"standard input may hold at most {MAX_INPUT_BYTES // 1024} KiB\n".encode()
    is_too_much = len(given) > MAX_INPUT_BYTES
    result = ExecResult(b"", too_much, 1, 0, 0) if is_too_much else stream.exclusively(lambda: run(given))
    if isinstance(result, ExecResult):
        for message in _messages(result):
            socket.send_binary(message)
        socket.send_close(1000)
        stream.connection.sendall(b"".join(socket.data_to_send()))
        while stream.reader.read1(_FRAME_BYTES):  # Closing first could reset the connection before all is read.
            pass


def _read_input(stream: Takeover, socket: Protocol) -> bytes | None:
    """Return all that kubectl sends as standard input, or a little more than the limit, or None if it has gone."""
    given = b""
    while len(given) <= MAX_INPUT_BYTES:
        socket.receive_data(data := stream.reader.read1(_FRAME_BYTES))
        frames = [event for event in socket.events_received() if isinstance(event, Frame)]
        if not data or socket.parser_exc or socket.close_rcvd:
            return None
        for frame in (each for each in frames if each.opcode in (Opcode.BINARY, Opcode.CONT)):
            if frame.opcode == Opcode.BINARY and frame.data == _CLOSE + _INPUT:
                return given
            given += bytes(frame.data[frame.opcode == Opcode.BINARY :])
    return given


def _messages(result: ExecResult) -> Iterator[bytes]:
    """Yield the messages that carry a program's output and its exit status."""
    for channel, data in ((_OUTPUT, result.output), (_ERRORS, result.errors)):
        yield from (channel + data[start : start + _FRAME_BYTES] for start in range(0, len(data), _FRAME_BYTES))
    causes = [{"reason": "ExitCode", "message": str(result.status)}]
    failure = {"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": causes}}
    yield _STATUS + json.dumps(failure if result.status else {"status": "Success"}).encode()
