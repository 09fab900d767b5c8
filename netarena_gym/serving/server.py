"""Building the server: an OpenEnv application for each environment, all behind one `Gate`."""

import functools
from collections.abc import Sequence

import uvicorn
from fastapi import FastAPI
from openenv.core.env_server import HTTPEnvServer
from starlette.routing import Mount, Router

from netarena_gym.envs.registry import Entry
from netarena_gym.remote.processes import Processes
from netarena_gym.remote.protocol import PING_SECONDS, PONG_SECONDS
from netarena_gym.serving.gate import Gate
from netarena_gym.serving.session import ServerSession, TextAction, TextObservation
from netarena_gym.serving.settings import ServerSettings

_SHUTDOWN_SECONDS = 15  # Longer than the 10 s that an action in progress may take.


def make_server(entries: Sequence[Entry], settings: ServerSettings, token: str) -> uvicorn.Server:
    """Return a uvicorn server, not yet running, that offers each environment under its name and its ID."""
    mounts, processes = [], Processes()
    for entry in entries:
        app = FastAPI(openapi_url=None)
        sessions = functools.partial(ServerSession, entry, settings.max_bytes, processes)
        HTTPEnvServer(sessions, TextAction, TextObservation, settings.max_sessions).register_routes(app)
        mounts += [Mount(f"/{name}", app) for name in dict.fromkeys([entry.name, entry.id])]
    gate = Gate(Router(mounts), {entry.id: entry.name for entry in entries}, settings, token)
    return uvicorn.Server(
        uvicorn.Config(
            gate,
            lifespan="off",
            log_level="warning",
            proxy_headers=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            ws_max_size=settings.max_bytes,
            ws_per_message_deflate=False,
            ws_ping_interval=PING_SECONDS,
            ws_ping_timeout=PONG_SECONDS,
        )
    )
