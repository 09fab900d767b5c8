"""`netarena mcp`: offer one episode to a client of the Model Context Protocol."""

import contextlib
import signal

from netarena_gym.cli.agent_options import Level, env_options
from netarena_gym.cli.common import EnvArgument, EnvOptions, ServerUrl
from netarena_gym.cli.outside_options import AgentLabel, IdleSeconds, Out, Seed
from netarena_gym.core.extras import require_extra
from netarena_gym.serving.outside.client import LaunchedEpisode
from netarena_gym.serving.outside.protocol import IDLE_SECONDS, EpisodeSettings


def command(
    env: EnvArgument,
    out: Out,
    seed: Seed = None,
    level: Level = None,
    options: EnvOptions = None,
    agent: AgentLabel = None,
    idle_seconds: IdleSeconds = IDLE_SECONDS,
    server: ServerUrl = None,
) -> None:
    """Offer one episode of the test split to an MCP client, over standard input and output.

    Example: netarena mcp routing --level 2 --agent my-agent --out runs/mine
    """
    settings = EpisodeSettings(env, str(out), seed, env_options(options, level, None), agent, server, idle_seconds)
    with contextlib.closing(LaunchedEpisode(settings)) as episode:
        require_extra("mcp", "mcp")
        from netarena_gym.serving.outside.mcp_server import serve  # This runs while the host starts.

        episode.wait_until_ready()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # The SDK would wait for more input. The host records the end.
        serve(episode)
