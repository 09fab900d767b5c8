"""The module `netarena_verifiers`, as which this file is installed: verifiers finds plugins only at the top level."""

from netarena_gym.training.verifiers_env import ChatHarness, NetArenaTaskset, VerifiersEnv

__all__ = ["ChatHarness", "NetArenaTaskset", "VerifiersEnv"]
