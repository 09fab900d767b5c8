"""The `netarena` command: one module per subcommand."""
