"""`netarena serve`: offer the environments over the OpenEnv protocol."""

import sys
from typing import Annotated

import typer

from netarena_gym.core.options import unknown_name, validated
from netarena_gym.envs import registry
from netarena_gym.serving.settings import ServerSettings

_DEFAULT = ServerSettings()


def command(
    envs: Annotated[list[str] | None, typer.Argument(help="Which to offer.", show_default="all")] = None,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token in NETARENA_TOKEN.")] = _DEFAULT.host,
    port: Annotated[int, typer.Option(help="0 picks a free one.")] = _DEFAULT.port,
    max_sessions: Annotated[int, typer.Option(help="The most clients at once.")] = _DEFAULT.max_sessions,
    max_message_mib: Annotated[int, typer.Option(help="The largest message, in MiB.")] = _DEFAULT.max_message_mib,
    idle_seconds: Annotated[float, typer.Option(help="A silent session ends after this.")] = _DEFAULT.idle_seconds,
) -> None:
    """Offer the environments to other hosts and programs, over the OpenEnv protocol.

    Example: netarena serve routing k8s --port 8000
    """
    from netarena_gym.core.extras import require_extra
    from netarena_gym.remote.protocol import read_token
    from netarena_gym.serving.listener import listen, url_of

    limits = {"max_sessions": max_sessions, "max_message_mib": max_message_mib, "idle_seconds": idle_seconds}
    settings, token = validated(ServerSettings, {"host": host, "port": port, **limits}), read_token()
    entries = _offered(envs or [])
    require_extra("openenv", "openenv")
    with listen(settings, token) as listener:
        # OpenEnv goes without its web interface if this is missing, and then starts three times as fast.
        sys.modules.setdefault("gradio", None)  # type: ignore[arg-type]
        from netarena_gym.serving.server import make_server

        server = make_server(entries, settings, token)
        print(f"Serving {', '.join(entry.name for entry in entries)} at {url_of(listener)}", flush=True)
        server.run([listener])


def _offered(names: list[str]) -> list[registry.Entry]:
    """Return the registry's entries for the names or IDs given, each once, or all entries if none is given."""
    entries = registry.environments()
    known = {name: entry for entry in entries for name in (entry.name, entry.id)}
    for name in names:
        if name not in known:
            raise unknown_name("environment", name, [entry.name for entry in entries])
    return list(dict.fromkeys(known[name] for name in names)) or entries
