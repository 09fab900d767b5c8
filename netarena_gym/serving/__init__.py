"""`netarena serve`: the environments over the OpenEnv protocol."""
