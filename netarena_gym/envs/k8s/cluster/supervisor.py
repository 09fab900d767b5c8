"""The process that owns a control plane: it starts etcd and kube-apiserver, and ends them when its last user leaves.

It is run as a script, with the standard library alone. Users hold a connection to its socket, and are sent one line
of JSON: how to reach the API server, or why it could not start. If a server dies the supervisor ends, which they see.

A "user" here is one environment's connection. This process is not the sandbox's supervisor.
"""

import base64
import contextlib
import ctypes
import fcntl
import http.client
import json
import os
import resource
import secrets
import selectors
import shutil
import signal
import socket
import ssl
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_FOLDER_PREFIX = "netarena-k8s-"
_START_SECONDS = 120
_PR_SET_PDEATHSIG = 1
_SYS_PIDFD_OPEN = 434
_IDLE_SECONDS = 10
_MAX_LOG_BYTES = 1024 * 1024
_ENVIRONMENT = {"ETCD_UNSUPPORTED_ARCH": "arm64"} if os.uname().machine == "aarch64" else {}  # Or etcd 3.4 refuses.
_ETCD = "unix://localhost:2379"  # A socket file of this name in the private folder: etcd has no access control.
# Admission plugins that are turned off. They need controllers, or they would add random names and times to objects.
_ADMISSION_OFF = (
    "ServiceAccount,DefaultTolerationSeconds,LimitRanger,ResourceQuota,PodSecurity,Priority,RuntimeClass,"
    "NamespaceLifecycle,MutatingAdmissionWebhook,ValidatingAdmissionWebhook,ValidatingAdmissionPolicy"
)


def peer_of(connection: socket.socket) -> tuple[int, int]:
    """Return the process ID and user ID at the other end of a Unix socket."""
    pid, uid, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, uid


def _pidfd_open(pid: int) -> int:
    """Return a descriptor of a process. conda's Pythons lack `os.pidfd_open`, and this script cannot import ours."""
    if (descriptor := ctypes.CDLL(None, use_errno=True).syscall(*map(ctypes.c_long, (_SYS_PIDFD_OPEN, pid, 0)))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(descriptor)


class _Servers:
    """The etcd and kube-apiserver processes, which keep their files in one private folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.processes: list[subprocess.Popen[bytes]] = []

    def start(self, etcd: str, api_server: str) -> dict[str, object]:
        """Start both servers and wait until they are ready. Return the API server's port, token and certificate."""
        token = secrets.token_hex(24)
        (self._folder / "tokens.csv").write_text(f"{token},netarena,netarena,system:masters\n")
        (self._folder / "accounts.key").write_text(_signing_key())
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        self._spawn(
            etcd,
            *("--data-dir=etcd", "--unsafe-no-fsync", "--heartbeat-interval=20", "--election-timeout=100"),
            *(f"--listen-client-urls={_ETCD}", f"--advertise-client-urls={_ETCD}"),
            "--listen-peer-urls=unix://localhost:2380",
            "--snapshot-count=5000",  # It keeps this many writes in memory.
        )
        while not (self._folder / _ETCD.removeprefix("unix://")).exists():
            self._pause()
        self._spawn(
            api_server,
            *(f"--etcd-servers={_ETCD}", "--etcd-compaction-interval=1m", "--watch-cache=false"),
            *("--delete-collection-workers=4", "--event-ttl=1m"),
            *("--bind-address=127.0.0.1", f"--secure-port={port}", "--cert-dir=."),
            *("--advertise-address=192.0.2.1", "--endpoint-reconciler-type=none"),  # There may be no default route.
            *("--token-auth-file=tokens.csv", "--anonymous-auth=false", "--authorization-mode=RBAC"),
            *("--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key"),
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/12",
            f"--disable-admission-plugins={_ADMISSION_OFF}",
            *("--enable-garbage-collector=false", "--enable-priority-and-fairness=false", "--profiling=false"),
        )
        deadline = time.monotonic() + _START_SECONDS
        while not self._ready(port, token):
            self._pause()
            if time.monotonic() > deadline:
                raise RuntimeError(f"kube-apiserver was not ready after {_START_SECONDS} s")
        return {"port": port, "token": token, "certificate": str(self._folder / "apiserver.crt")}

    def stop(self) -> None:
        """Kill each server's process, and wait for it to end."""
        for process in self.processes:
            process.kill()
            process.wait()

    def _spawn(self, *command: str) -> None:
        """Start a server, which the kernel kills if the supervisor dies."""
        with open(self._folder / "log", "ab") as log:
            process = subprocess.Popen(
                command,
                cwd=self._folder,
                env=_ENVIRONMENT,
                stdout=log,
                stderr=log,
                preexec_fn=lambda: ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        self.processes.append(process)

    def _pause(self) -> None:
        """Sleep briefly during start-up, and raise if a server has ended."""
        time.sleep(0.02)
        for process in self.processes:
            if process.poll() is not None:
                ending = (self._folder / "log").read_text(errors="replace").strip()[-400:]
                raise RuntimeError(f"{process.args[0]!s} ended with status {process.returncode}: {ending}")  # type: ignore[index]

    def _ready(self, port: int, token: str) -> bool:
        """Return whether the API server answers that it is ready."""
        try:
            trust = ssl.create_default_context(cafile=self._folder / "apiserver.crt")
            with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", port, timeout=5, context=trust)) as server:
                server.request("GET", "/readyz", headers={"Authorization": f"Bearer {token}"})
                return server.getresponse().status == http.HTTPStatus.OK
        except (OSError, http.client.HTTPException):
            return False


def _signing_key() -> str:
    """Return a random P-256 key in SEC 1 form. The server needs one, though no ServiceAccount token is issued."""
    header, curve = bytes.fromhex("30310201010420"), bytes.fromhex("a00a06082a8648ce3d030107")
    der = header + b"\x7f" + secrets.token_bytes(31) + curve
    return f"-----BEGIN EC PRIVATE KEY-----\n{base64.encodebytes(der).decode()}-----END EC PRIVATE KEY-----\n"


def _remove_abandoned_folders() -> None:
    """Remove the folders of supervisors that were killed outright, which are those whose lock is free."""
    for lock in Path(tempfile.gettempdir()).glob(f"{_FOLDER_PREFIX}*/locked"):
        with contextlib.suppress(OSError), open(lock) as held:
            if lock.parent.lstat().st_uid == os.geteuid():
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(lock.parent)


def _readable(watched: list[socket.socket | int]) -> set[object]:
    """Return the sockets and descriptors that are readable, waiting up to `_IDLE_SECONDS` for one."""
    with selectors.PollSelector() as selector:
        for each in watched:
            selector.register(each, selectors.EVENT_READ)
        return {key.fileobj for key, _ in selector.select(_IDLE_SECONDS)}


def _serve(listener: socket.socket, greeting: dict[str, object], servers: list[int], log: Path) -> list[socket.socket]:
    """Greet each user who connects, until the last has left or a server has died. `servers` are their pidfds.

    Returns the connections that are still open. Closing them tells those users that the servers have ended.
    """
    users: dict[socket.socket, int] = {}
    slots: dict[socket.socket, int] = {}
    salt = secrets.token_hex(4)
    while (ready := _readable([listener, *servers, *users, *users.values()])) or users:
        with contextlib.suppress(OSError):
            if log.stat().st_size > _MAX_LOG_BYTES:
                os.truncate(log, 0)
        if ready.intersection(servers):
            break
        if listener in ready:
            user = listener.accept()[0]
            with contextlib.suppress(OSError):
                pid, uid = peer_of(user)
                if uid == os.geteuid():
                    # Tenants' names are reused, so the next user empties the namespaces that a killed one left.
                    slots[user] = min(set(range(len(users) + 1)) - {slots[other] for other in users})
                    user.sendall(json.dumps({**greeting, "tenant": f"t{salt}-{slots[user]}"}).encode() + b"\n")
                    # The socket alone would not show a user's death: its forked children hold it open too.
                    users[user] = _pidfd_open(pid)
            if user not in users:
                user.close()
        leaving = [user for user, process in users.items() if user in ready or process in ready]
        if leaving and len(leaving) == len(users):
            break
        for user in leaving:
            os.close(users.pop(user))
            del slots[user]
            user.close()
    return list(users)


def _main(name: str, etcd: str, api_server: str) -> None:
    """Claim the abstract socket `name`, detach, run the servers for as long as they are used, and clean up."""
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind("\0" + name)
    except OSError:  # Another supervisor was quicker.
        return
    listener.listen(1024)
    if os.fork():
        return
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    resource.setrlimit(resource.RLIMIT_NOFILE, 2 * resource.getrlimit(resource.RLIMIT_NOFILE)[1:])
    _remove_abandoned_folders()
    folder = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX))
    servers = _Servers(folder)
    with open(folder / "lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.rename(lock.name, folder / "locked")
            try:
                greeting = servers.start(etcd, api_server)
                watched = [_pidfd_open(process.pid) for process in servers.processes]
            except (OSError, RuntimeError) as error:
                greeting, watched = {"error": str(error)}, []
            greeting["pids"] = [os.getpid(), *(process.pid for process in servers.processes)]
            waiting = _serve(listener, greeting, watched, folder / "log")
        finally:
            listener.close()
            servers.stop()
            shutil.rmtree(folder, ignore_errors=True)
    for user in waiting:
        user.close()


if __name__ == "__main__":
    _main(*sys.argv[1:])
